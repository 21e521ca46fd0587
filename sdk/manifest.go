package sdk

import (
	"fmt"
	"reflect"
)

// Info is what a plugin says about itself in plugin.yaml.
type Info struct {
	// Version is 0.1.0 unless set.
	Version string
	// HTTP shows the operator which requests the plugin wants. It grants nothing.
	HTTP []Need
}

// A Need has the form of an http grant in toolgate.yaml.
type Need struct {
	URL     string   `json:"url"`
	Methods []string `json:"methods,omitempty"`
	Secret  string   `json:"secret,omitempty"`
}

var info Info

// Plugin sets the plugin's Info. Call it in an init function.
func Plugin(i Info) { info = i }

// manifest returns the content of plugin.yaml, less the name and the exports.
func manifest() (object, error) {
	described := []object{}
	for _, t := range tools {
		entry, err := t.describe()
		if err != nil {
			return nil, fmt.Errorf("tool %s: %w", t.Name, err)
		}
		described = append(described, entry)
	}
	version := info.Version
	if version == "" {
		version = "0.1.0"
	}
	m := object{{"version", version}, {"tools", described}}
	if len(info.HTTP) > 0 {
		m.set("needs", object{{"http", info.HTTP}})
	}
	return m, nil
}

func (t tool) describe() (object, error) {
	if !isObject(t.input) {
		return nil, fmt.Errorf("its input is a %v; make it a struct", t.input)
	}
	input, err := (&schemas{}).of(t.input)
	if err != nil {
		return nil, err
	}
	entry := object{{"name", t.Name}, {"description", t.Description}, {"effect", t.Effect}, {"input", input}}
	if t.output.Kind() == reflect.Struct && isObject(t.output) {
		output, err := (&schemas{output: true}).of(t.output)
		if err != nil {
			return nil, err
		}
		entry.set("output", output)
	}
	return entry, nil
}

// An object is a JSON object that keeps its order, for people to read.
type object []member

type member struct {
	name  string
	value any
}

func (o *object) set(name string, value any) {
	for i := range *o {
		if (*o)[i].name == name {
			(*o)[i].value = value
			return
		}
	}
	*o = append(*o, member{name, value})
}

func (o object) get(name string) any {
	for _, m := range o {
		if m.name == name {
			return m.value
		}
	}
	return nil
}

func (o object) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for i, m := range o {
		entry, err := encode(map[string]any{m.name: m.value})
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, entry[1:len(entry)-1]...)
	}
	return append(out, '}'), nil
}
