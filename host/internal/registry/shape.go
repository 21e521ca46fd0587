package registry

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxShapes bounds a schema with its references expanded.
const maxShapes = 20_000

// A Shape is what a schema says about the structure of a value, with its
// references and alternatives merged. A recursive schema gives a cycle.
type Shape struct {
	// Type is a JSON Schema type, or "" if several or any are allowed. Null does not count.
	Type       string
	Properties map[string]*Shape
	// Required holds the properties that are always there and never null.
	Required  map[string]bool
	Items     *Shape
	WriteOnly bool
	// Enum, unless nil, has every value that is allowed.
	Enum []any

	nullable bool
	// closed is set for a value that the schema describes as an object. It may
	// then have only its Properties, keys that match patterns, and any if open.
	closed, open bool
	patterns     []jsonschema.Regexp
	// other is the shape of those further keys.
	other *Shape
}

type shaper struct {
	budget int
	// within holds the shapes under construction, by the schemas that they merge.
	within  map[string]*Shape
	reached map[*jsonschema.Schema]bool
}

// shapeOf also returns every schema that root leads to.
func shapeOf(root *jsonschema.Schema) (*Shape, map[*jsonschema.Schema]bool, error) {
	s := shaper{maxShapes, map[string]*Shape{}, map[*jsonschema.Schema]bool{}}
	shape := s.merge([]*jsonschema.Schema{root})
	if s.budget < 0 {
		return nil, nil, fmt.Errorf("its schema expands to more than %d parts; make it simpler", maxShapes)
	}
	return shape, s.reached, nil
}

// parts are the schemas that apply to the children of one value.
type parts struct {
	types        []string
	properties   map[string][]*jsonschema.Schema
	items, other []*jsonschema.Schema
}

func (s *shaper) merge(schemas []*jsonschema.Schema) *Shape {
	if len(schemas) == 0 {
		return nil
	}
	slices.SortFunc(schemas, func(a, b *jsonschema.Schema) int { return strings.Compare(a.Location, b.Location) })
	schemas = slices.Compact(schemas)
	var key strings.Builder
	for _, schema := range schemas {
		key.WriteString(schema.Location + "\n")
	}
	if cycle, ok := s.within[key.String()]; ok {
		return cycle
	}
	shape := &Shape{Properties: map[string]*Shape{}, Required: map[string]bool{}}
	s.within[key.String()] = shape
	defer delete(s.within, key.String())

	p := parts{properties: map[string][]*jsonschema.Schema{}}
	for _, schema := range schemas {
		s.expand(schema, len(schemas) == 1, nil, func(part *jsonschema.Schema, always bool) { p.add(shape, part, always) })
	}
	if s.budget < 0 {
		return shape
	}
	for name, schemas := range p.properties {
		shape.Properties[name] = s.merge(schemas)
	}
	maps.DeleteFunc(shape.Required, func(name string, _ bool) bool {
		return shape.Properties[name] == nil || shape.Properties[name].nullable
	})
	shape.Items, shape.other = s.merge(p.items), s.merge(p.other)
	return shape
}

// expand visits a schema and all that may apply to the same value. always is
// false for those that are one alternative among several.
func (s *shaper) expand(schema *jsonschema.Schema, always bool, path []*jsonschema.Schema, visit func(*jsonschema.Schema, bool)) {
	if schema == nil || slices.Contains(path, schema) {
		return
	}
	if s.budget--; s.budget < 0 {
		return
	}
	visit(schema, always)
	path = append(path, schema)
	s.reached[schema] = true
	for _, part := range conjuncts(schema) {
		s.expand(part, always, path, visit)
	}
	for _, part := range alternatives(schema) {
		s.expand(part, false, path, visit)
	}
	// These declare nothing, but their size counts too.
	for _, part := range []*jsonschema.Schema{schema.Not, schema.If, schema.Contains, schema.PropertyNames} {
		if part != nil {
			s.merge([]*jsonschema.Schema{part})
		}
	}
}

func (p *parts) add(shape *Shape, schema *jsonschema.Schema, always bool) {
	for _, name := range typesOf(schema) {
		shape.nullable = shape.nullable || name == "null"
		shape.closed = shape.closed || name == "object"
		if name != "null" && !slices.Contains(p.types, name) {
			p.types = append(p.types, name)
		}
	}
	switch slices.Sort(p.types); {
	case len(p.types) == 1:
		shape.Type = p.types[0]
	case slices.Equal(p.types, []string{"integer", "number"}):
		shape.Type = "number"
	default:
		shape.Type = ""
	}
	shape.WriteOnly = shape.WriteOnly || schema.WriteOnly
	if always && schema.Enum != nil {
		shape.Enum = schema.Enum.Values
	}
	for _, name := range schema.Required {
		if always {
			shape.Required[name] = true
		}
	}
	for name, property := range schema.Properties {
		shape.closed = true
		p.properties[name] = append(p.properties[name], property)
	}
	for pattern, property := range schema.PatternProperties {
		shape.patterns, p.other = append(shape.patterns, pattern), append(p.other, property)
	}
	others := subschemas(schema.AdditionalProperties, schema.UnevaluatedProperties)
	shape.open = shape.open || len(others) > 0 || schema.AdditionalProperties == true
	p.other = append(p.other, others...)
	p.items = append(p.items, subschemas(schema.Items, schema.AdditionalItems, schema.PrefixItems, schema.Items2020, schema.UnevaluatedItems)...)
}

// subschemas gathers the schemas among keyword values, leaving out false.
func subschemas(keywords ...any) (found []*jsonschema.Schema) {
	for _, keyword := range keywords {
		switch keyword := keyword.(type) {
		case *jsonschema.Schema:
			if keyword != nil {
				found = append(found, keyword)
			}
		case []*jsonschema.Schema:
			found = append(found, keyword...)
		}
	}
	return slices.DeleteFunc(found, func(s *jsonschema.Schema) bool { return s.Bool != nil && !*s.Bool })
}

func typesOf(schema *jsonschema.Schema) (types []string) {
	var values []any
	switch {
	case schema.Types != nil:
		return schema.Types.ToStrings()
	case schema.Enum != nil:
		values = schema.Enum.Values
	case schema.Const != nil:
		values = []any{*schema.Const}
	}
	for _, value := range values {
		switch value := value.(type) {
		case nil:
			types = append(types, "null")
		case bool:
			types = append(types, "boolean")
		case string:
			types = append(types, "string")
		case json.Number:
			types = append(types, map[bool]string{false: "integer", true: "number"}[strings.ContainsAny(string(value), ".e")])
		default:
			types = append(types, "structure")
		}
	}
	return types
}

// Names lists the declared properties.
func (s *Shape) Names() iter.Seq[string] { return maps.Keys(s.Properties) }

// Child returns the shape of a key's value, or nil if the schema leaves it free.
func (s *Shape) Child(key string) *Shape {
	if declared, ok := s.Properties[key]; ok {
		return declared
	}
	return s.other
}

// Allows reports whether an object of this shape may have the key. One that
// differs from a property only in letter case never may, since many guests
// would read it as that property, and policy would not.
func (s *Shape) Allows(key string) bool {
	if _, declared := s.Properties[key]; declared || !s.closed {
		return true
	}
	for name := range s.Properties {
		if strings.EqualFold(name, key) {
			return false
		}
	}
	return s.open || slices.ContainsFunc(s.patterns, func(p jsonschema.Regexp) bool { return p.MatchString(key) })
}

// HoldsWriteOnly reports whether any part of the value is writeOnly.
func (s *Shape) HoldsWriteOnly() bool { return s.holdsWriteOnly(map[*Shape]bool{nil: true}) }

func (s *Shape) holdsWriteOnly(seen map[*Shape]bool) bool {
	if seen[s] {
		return false
	}
	seen[s] = true
	children := slices.AppendSeq([]*Shape{s.Items, s.other}, maps.Values(s.Properties))
	return s.WriteOnly || slices.ContainsFunc(children, func(child *Shape) bool { return child.holdsWriteOnly(seen) })
}
