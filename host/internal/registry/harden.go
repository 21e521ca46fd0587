package registry

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// harden keeps the meaning of a compiled schema, and removes two costs that the
// library has on ordinary ones. always and never are compiled {} and false.
func harden(schema, always, never *jsonschema.Schema) {
	if schema.UniqueItems {
		schema.UniqueItems, schema.Extensions = false, append(schema.Extensions, distinct{})
	}
	// The library checks all of an alternative although its tag is wrong, which
	// in a recursive union is exponential. This has it look at the tag first.
	for _, branches := range [][]*jsonschema.Schema{schema.AnyOf, schema.OneOf} {
		for i, branch := range branches {
			if tags := tagsOf(branch); len(tags) > 0 {
				test, guarded := *always, *always
				test.Bool, test.Properties = nil, tags
				guarded.Bool, guarded.If, guarded.Then, guarded.Else = nil, &test, branch, never
				branches[i] = &guarded
			}
		}
	}
}

// tagsOf returns the properties that an alternative fixes to one value or a few.
func tagsOf(branch *jsonschema.Schema) map[string]*jsonschema.Schema {
	if branch.Ref != nil {
		branch = branch.Ref
	}
	tags := maps.Clone(branch.Properties)
	maps.DeleteFunc(tags, func(_ string, property *jsonschema.Schema) bool {
		return property.Ref != nil || property.Const == nil && property.Enum == nil
	})
	return tags
}

// excludes reports whether a schema's const or enum leaves out a text.
func excludes(schema *jsonschema.Schema, value any) bool {
	text, isText := value.(string)
	return isText && (schema.Const != nil && *schema.Const != any(text) || schema.Enum != nil && !slices.Contains(schema.Enum.Values, any(text)))
}

// distinct stands in for the library's uniqueItems, which is quadratic on items made to collide in its hash.
type distinct struct{}

func (distinct) Validate(ctx *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	seen := make(map[string]bool, len(items))
	for _, item := range items {
		text := string(Canonical(item))
		if seen[text] {
			ctx.AddError(&kind.UniqueItems{})
			return
		}
		seen[text] = true
	}
}
