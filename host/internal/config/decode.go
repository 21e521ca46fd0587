package config

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json/jsontext"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Decode reads YAML into a struct, by these field tags: yaml names the key,
// enum lists the allowed words, and required:"true" refuses its absence. A field
// of type Place receives the struct's position.
func Decode(file string, content []byte, into any, report *Report) {
	before := len(report.errors)
	root, err := parseYAML(file, content)
	if report.Add(err); err == nil {
		root.key = "the file"
		decode(root, reflect.ValueOf(into).Elem(), "", report)
	}
	if at := bytes.IndexRune(content, '\u00a0'); at >= 0 && len(report.errors) > before {
		report.Errorf(PlaceAt(file, content, at), "this no-break space may be the cause; type a plain one")
	}
}

func decode(n *node, v reflect.Value, tag reflect.StructTag, report *Report) {
	isScalar := n.kind == text || n.kind == literal
	parser, parsesText := v.Addr().Interface().(encoding.TextUnmarshaler)
	document, isDocument := v.Addr().Interface().(*JSON)
	switch {
	case isDocument:
		*document = JSON{Place: n.place, Value: n.appendJSON(nil, report)}
	case isScalar && parsesText:
		if err := parser.UnmarshalText([]byte(n.text)); err != nil {
			report.Errorf(n.place, "%v", err)
		}
		if param, ok := parser.(*Param); ok && n.kind == literal {
			param.Literal = n.appendJSON(nil, report)
		}
		setPlace(v, n)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		decode(n, v.Elem(), tag, report)
	case v.Kind() == reflect.Slice:
		decodeList(n, v, tag, report)
	case v.Kind() == reflect.Map || len(keysOf(v.Type())) > 0:
		decodeMapping(n, v, parsesText, report)
	case isScalar:
		decodeScalar(n, v, tag, report)
	case n.kind == null:
		report.Errorf(n.place, "%s has no value; give it one, or remove it", n.label())
	default:
		report.Errorf(n.place, "%s takes a single value; put text that starts with { or [ in quotes", n.label())
	}
}

func (n *node) label() string {
	if _, err := strconv.Atoi(n.key); err == nil {
		return "this item"
	}
	return n.key
}

// decodeList takes a lone value as a list of one. A key with nothing after it
// is an empty list, not an absent one, so that it never stands for "all".
func decodeList(n *node, v reflect.Value, tag reflect.StructTag, report *Report) {
	items := n.children
	if n.kind != list && n.kind != null {
		items = []*node{n}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		decode(item, v.Index(i), tag, report)
	}
}

func decodeMapping(n *node, v reflect.Value, orText bool, report *Report) {
	switch {
	case orText && (n.kind == null || len(n.children) == 1 && n.children[0].kind == null):
		report.Errorf(n.place, "%s has no value; put text that starts with { in quotes", n.label())
	case n.kind != mapping && n.kind != null:
		report.Errorf(n.place, "%s takes keys with values, as in {key: value}", n.label())
	case v.Kind() == reflect.Struct:
		decodeStruct(n, v, report)
	default:
		v.Set(reflect.MakeMap(v.Type()))
		for _, child := range n.children {
			value := reflect.New(v.Type().Elem()).Elem()
			decode(child, value, "", report)
			v.SetMapIndex(reflect.ValueOf(child.key), value)
		}
	}
}

// keysOf lists a struct's keys by field, with "" for a field that has none. It
// is empty for any type that is not written as a mapping.
func keysOf(t reflect.Type) []string {
	var keys []string
	if t.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(t) {
			keys = append(keys, field.Tag.Get("yaml"))
		}
	}
	if cmp.Or(keys...) == "" {
		return nil
	}
	return keys
}

func decodeStruct(n *node, v reflect.Value, report *Report) {
	setPlace(v, n)
	fields := reflect.VisibleFields(v.Type())
	keys, given, misspelt := keysOf(v.Type()), map[string]bool{}, false
	for _, child := range n.children {
		i := slices.Index(keys, child.key)
		if i < 0 || child.key == "" {
			valid := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key == "" })
			report.Errorf(child.place, "unknown key %q%s", child.key, Choices(child.key, valid))
			misspelt = true
			continue
		}
		given[child.key] = true
		decode(child, v.FieldByIndex(fields[i].Index), fields[i].Tag, report)
	}
	for i, key := range keys {
		if fields[i].Tag.Get("required") != "" && !given[key] && !misspelt {
			report.Errorf(n.place, "%s has no %q; add it", n.label(), key)
		}
	}
}

func setPlace(v reflect.Value, n *node) {
	if v.Kind() == reflect.Struct {
		if field := v.FieldByName("Place"); field.IsValid() {
			field.Set(reflect.ValueOf(n.place))
		}
	}
}

func decodeScalar(n *node, v reflect.Value, tag reflect.StructTag, report *Report) {
	switch v.Kind() {
	case reflect.Bool:
		word := strings.ToLower(n.text)
		if word != "true" && word != "false" {
			report.Errorf(n.place, "%s is %q; write true or false", n.label(), n.text)
		}
		v.SetBool(word == "true")
	case reflect.Int:
		number, err := strconv.ParseUint(n.text, 10, 31)
		if err != nil {
			report.Errorf(n.place, "%s is %q; write a whole number, such as 10", n.label(), n.text)
		}
		v.SetInt(int64(number))
	default:
		if allowed := strings.Split(tag.Get("enum"), ","); allowed[0] != "" && !slices.Contains(allowed, n.text) {
			report.Errorf(n.place, "%s cannot be %q%s", n.label(), n.text, Choices(n.text, allowed))
		}
		v.SetString(n.text)
	}
}

// JSON is a part of a YAML file that is kept as a JSON document.
type JSON struct {
	Place Place
	Value jsontext.Value
}

// JSON returns what is at p, or under some keys from there, or nil.
func (p Place) JSON(path ...string) jsontext.Value {
	n := p.node
	for _, key := range path {
		n = n.child(key)
	}
	if n == nil || n.kind == null {
		return nil
	}
	return n.appendJSON(nil, &Report{})
}

func (n *node) appendJSON(out []byte, report *Report) []byte {
	switch n.kind {
	case null:
		return append(out, "null"...)
	case text:
		out, _ = jsontext.AppendQuote(out, n.text)
		return out
	case literal:
		word := strings.ToLower(n.text)
		if !jsontext.Value(word).IsValid() {
			report.Errorf(n.place, "%s is not a JSON number; write it in plain decimal digits, or quote it", n.text)
		}
		return append(out, word...)
	}
	brackets := "[]"
	if n.kind == mapping {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, child := range n.children {
		if i > 0 {
			out = append(out, ',')
		}
		if n.kind == mapping {
			out, _ = jsontext.AppendQuote(out, child.key)
			out = append(out, ':')
		}
		out = child.appendJSON(out, report)
	}
	return append(out, brackets[1])
}
