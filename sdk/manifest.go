package sdk

import (
	"errors"
	"fmt"
	"reflect"
)

// Info is what a plugin says about itself in plugin.yaml.
type Info struct {
	// Version is 0.1.0 unless set.
	Version string
	// These show the operator what the plugin wants, and grant nothing.
	HTTP  []Need
	Files []Mount
	// SQL has a suggestion for each statement, by database and name.
	SQL   map[string]map[string]string
	State bool
}

// A Mount is a path at which the plugin expects a folder.
type Mount struct {
	Path  string `json:"mount"`
	Write bool   `json:"write,omitempty"`
}

// A Need has the form of an http grant in toolgate.yaml.
type Need struct {
	URL     string   `json:"url"`
	Methods []string `json:"methods,omitempty"`
	Secret  string   `json:"secret,omitempty"`
	// Tools are those that make the request; by default, all.
	Tools []string `json:"tools,omitempty"`
	// Read marks a POST that only reads, so that a Read tool may send it.
	Read bool `json:"read,omitempty"`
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
	if needs := info.needs(); needs != nil {
		m.set("needs", needs)
	}
	return m, nil
}

func (i Info) needs() (needs object) {
	if len(i.HTTP) > 0 {
		needs.set("http", i.HTTP)
	}
	if len(i.Files) > 0 {
		needs.set("files", i.Files)
	}
	databases := map[string]object{}
	for name, statements := range i.SQL {
		databases[name] = object{{"statements", statements}}
	}
	if len(databases) > 0 {
		needs.set("sql", databases)
	}
	if i.State {
		needs.set("state", true)
	}
	return needs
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
	switch t.output {
	case reflect.TypeFor[Result](), reflect.TypeFor[*Result]():
		return append(entry, member{"result", "content"}), nil
	case reflect.TypeFor[Content](), reflect.TypeFor[[]Content]():
		return nil, errors.New("it returns bare blocks; make its result an sdk.Result, with sdk.Reply")
	}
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
