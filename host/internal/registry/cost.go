package registry

import (
	"errors"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

var errTooCostly = errors.New("it would take too long to check against the schema; send less, or nest it less deeply")

// A budget counts the work of validating a value before any is done. A schema
// that reaches one child by two routes doubles that work at each level of the
// value, and the library cannot be interrupted.
type budget int

func budgetFor(bytes int) budget { return budget(1_000_000 + 4*bytes) }

// spend visits every pair of a schema and a value that validation could. same
// counts the schemas that have led here without going deeper into the value.
func (b *budget) spend(schema *jsonschema.Schema, value any, same int) {
	if schema == nil || *b < 0 {
		return
	}
	if *b--; same > maxDepth {
		*b = -1
	}
	if failsTest(schema, value) {
		b.spend(schema.If, value, same+1)
		return
	}
	for _, parts := range [][]*jsonschema.Schema{conjuncts(schema), alternatives(schema), {schema.Not, schema.If}} {
		for _, part := range parts {
			b.spend(part, value, same+1)
		}
	}
	switch value := value.(type) {
	case string:
		*b -= budget(len(value) / 16)
	case []any:
		b.spendOnItems(schema, value)
	case map[string]any:
		b.spendOnMembers(schema, value)
	}
}

func (b *budget) spendOnItems(schema *jsonschema.Schema, items []any) {
	*b -= budget(len(items) / 4)
	tuple, _ := schema.Items.([]*jsonschema.Schema)
	tuple = slices.Concat(tuple, schema.PrefixItems)
	rest := subschemas(schema.AdditionalItems, schema.Items2020, schema.UnevaluatedItems)
	if each, ok := schema.Items.(*jsonschema.Schema); ok {
		rest = append(rest, each)
	}
	for i, item := range items {
		parts := rest
		if i < len(tuple) {
			parts = tuple[i : i+1]
		}
		b.spend(schema.Contains, item, 0)
		for _, part := range parts {
			b.spend(part, item, 0)
		}
	}
}

func (b *budget) spendOnMembers(schema *jsonschema.Schema, object map[string]any) {
	others := subschemas(schema.AdditionalProperties, schema.UnevaluatedProperties)
	for key, member := range object {
		*b -= budget(len(schema.PatternProperties))
		b.spend(schema.PropertyNames, key, 0)
		for pattern, part := range schema.PatternProperties {
			if *b >= 0 && pattern.MatchString(key) {
				b.spend(part, member, 0)
			}
		}
		if declared := schema.Properties[key]; declared != nil {
			b.spend(declared, member, 0)
			continue
		}
		for _, part := range others {
			b.spend(part, member, 0)
		}
	}
}

// conjuncts are the schemas that always apply to the same value as this one.
func conjuncts(schema *jsonschema.Schema) []*jsonschema.Schema {
	found := subschemas(schema.Ref, schema.RecursiveRef, schema.AllOf)
	if schema.DynamicRef != nil {
		found = append(found, schema.DynamicRef.Ref)
	}
	return found
}

// alternatives are those that may.
func alternatives(schema *jsonschema.Schema) []*jsonschema.Schema {
	found := subschemas(schema.AnyOf, schema.OneOf, schema.Then, schema.Else)
	for _, part := range schema.DependentSchemas {
		found = append(found, part)
	}
	for _, part := range schema.Dependencies {
		found = append(found, subschemas(part)...)
	}
	return found
}

// failsTest reports whether schema is a guard that harden made, and value has another tag.
func failsTest(schema *jsonschema.Schema, value any) bool {
	object, _ := value.(map[string]any)
	if schema.If == nil || schema.Location != alwaysLocation+"#" {
		return false
	}
	for name, tag := range schema.If.Properties {
		if excludes(tag, object[name]) {
			return true
		}
	}
	return false
}
