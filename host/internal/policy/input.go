package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	schema "github.com/cedar-policy/cedar-go/x/exp/schema/resolved"

	"github.com/toolgate/toolgate/host/internal/registry"
)

// reads is the part of the context that rules look at, as a tree. A node that
// is not whole is only passed through, or tested for presence.
type reads struct {
	whole    bool
	children map[string]*reads
}

func (r *reads) at(path ...string) *reads {
	for _, key := range path {
		if r.children == nil {
			r.children = map[string]*reads{}
		}
		if r.children[key] == nil {
			r.children[key] = &reads{}
		}
		r = r.children[key]
	}
	return r
}

func (r *reads) merge(other *reads) {
	r.whole = r.whole || other.whole
	for key, child := range other.children {
		r.at(key).merge(child)
	}
}

// child returns what is read of one attribute, or nil.
func (r *reads) child(key string) *reads {
	if r.whole {
		return r
	}
	return r.children[key]
}

// readsAt reports whether a rule names this very attribute of a member of the context.
func (r *reads) readsAt(member, name string) bool {
	return r.children[member] != nil && r.children[member].children[name] != nil
}

// note records n, and reports true, if it is a path into the context.
func (r *reads) note(n ast.IsNode) bool {
	if has, ok := n.(ast.NodeTypeHas); ok {
		path, ok := contextPath(has.Arg)
		if ok {
			r.at(append(path, string(has.Value))...)
		}
		return ok
	}
	path, ok := contextPath(n)
	if ok {
		r.at(path...).whole = true
	}
	return ok
}

func contextPath(n ast.IsNode) ([]string, bool) {
	switch n := n.(type) {
	case ast.NodeTypeVariable:
		return nil, n.Name == "context"
	case ast.NodeTypeAccess:
		path, ok := contextPath(n.Arg)
		return append(path, string(n.Value)), ok
	}
	return nil, false
}

// inputType returns the Cedar type of a shape, or nil if it has none.
func inputType(shape *registry.Shape, within []*registry.Shape) schema.IsType {
	if shape == nil || slices.Contains(within, shape) {
		return nil
	}
	within = append(within, shape)
	switch shape.Type {
	case "string":
		return schema.StringType{}
	case "boolean":
		return schema.BoolType{}
	case "integer":
		return schema.LongType{}
	case "number":
		return schema.ExtensionType("decimal")
	case "array":
		if item := inputType(shape.Items, within); item != nil {
			return schema.SetType{Element: item}
		}
	case "object":
		record := schema.RecordType{}
		for name, property := range shape.Properties {
			if t := inputType(property, within); t != nil {
				record[types.String(name)] = schema.Attribute{Type: t, Optional: !shape.Required[name]}
			}
		}
		return record
	}
	return nil
}

// An InputError is an argument that a rule reads and Cedar cannot hold exactly.
type InputError struct {
	path []string
	need string
}

func (e *InputError) Error() string {
	return fmt.Sprintf("argument %.200q %s, since policy reads it", strings.Join(e.path, "."), e.need)
}

// convert makes Cedar's value of what rules read of an argument. It goes by the
// schema, never by the value, so that {"__entity": ...} stays a record.
func convert(value any, shape *registry.Shape, read *reads, path []string) (types.Value, error) {
	if !read.whole && len(read.children) == 0 {
		return types.Record{}, nil // Only its presence is tested.
	}
	kind := ""
	if shape != nil {
		kind = shape.Type
	}
	switch value := value.(type) {
	case registry.Hidden:
		return unknown, nil
	case string:
		if kind == "string" {
			return types.String(value), nil
		}
	case bool:
		if kind == "boolean" {
			return types.Boolean(value), nil
		}
	case json.Number:
		if kind == "integer" || kind == "number" {
			return convertNumber(value, kind, path)
		}
	case []any:
		if kind == "array" {
			return convertList(value, shape, read, path)
		}
	case map[string]any:
		if kind == "object" {
			return convertObject(value, shape, read, path)
		}
	}
	return nil, &InputError{path, "must have one declared type"}
}

func convertNumber(number json.Number, kind string, path []string) (types.Value, error) {
	if kind == "integer" {
		n, err := number.Int64()
		if err != nil {
			return nil, &InputError{path, "must fit in 64 bits"}
		}
		return types.Long(n), nil
	}
	text := string(number)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	decimal, err := types.ParseDecimal(text)
	if err != nil {
		return nil, &InputError{path, "must have at most 4 decimal places and be within ±922337203685477"}
	}
	return decimal, nil
}

func convertList(list []any, shape *registry.Shape, read *reads, path []string) (_ types.Value, err error) {
	items := make([]types.Value, len(list))
	for i, item := range list {
		if items[i], err = convert(item, shape.Items, read, path); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(items, isUnknown) {
		return unknown, nil
	}
	return types.NewSet(items...), nil
}

// convertObject leaves out what is null, as Cedar has no such value.
func convertObject(object map[string]any, shape *registry.Shape, read *reads, path []string) (_ types.Value, err error) {
	record := types.RecordMap{}
	for key, value := range object {
		if child := read.child(key); child != nil && value != nil {
			if record[types.String(key)], err = convert(value, shape.Child(key), child, append(slices.Clip(path), key)); err != nil {
				return nil, err
			}
		}
	}
	// Cedar would compare a record that holds an unknown as if that were a value.
	if read.whole && some(maps.Values(record), isUnknown) {
		return unknown, nil
	}
	return types.NewRecord(record), nil
}
