package registry

import (
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/toolgate/toolgate/host/internal/config"
)

// Mend returns a schema that was written for a host which checks none, in a form that
// allows the same calls here. What it cannot read, it leaves for the load to explain.
func Mend(schema []byte) []byte {
	document, err := parse(schema, maxValues)
	root, ok := document.(map[string]any)
	if len(schema) == 0 || err == nil && document == nil {
		root = map[string]any{}
	} else if !ok {
		return schema
	}
	if name, _ := root["type"].(string); !slices.Contains(typeNames, name) {
		root["type"] = "object"
	}
	if root["properties"] == nil {
		root["properties"] = map[string]any{}
	}
	flatten(root)
	closed := root["additionalProperties"] == nil
	for _, part := range partsOf(root, config.Place{}) {
		mend(part)
	}
	// At the top, no properties means no arguments.
	if closed {
		delete(root, "additionalProperties")
	}
	return Canonical(root)
}

// flatten gives a schema the properties of its alternatives, since model providers refuse those at the top.
func flatten(root map[string]any) {
	for _, keyword := range []string{"oneOf", "anyOf", "allOf"} {
		branches, _ := root[keyword].([]any)
		for _, branch := range branches {
			if branch, ok := branch.(map[string]any); ok {
				flatten(branch)
				merge(root, branch, keyword == "allOf")
			}
		}
		delete(root, keyword)
	}
}

// merge takes over a branch's properties. Its other demands hold only if the branch always does.
func merge(root, branch map[string]any, always bool) {
	if extra := branch["additionalProperties"]; extra != nil && extra != false || branch["patternProperties"] != nil || branch["$ref"] != nil {
		root["additionalProperties"] = true
	}
	if required, ok := branch["required"].([]any); ok && always {
		others, _ := root["required"].([]any)
		root["required"] = append(others, required...)
	}
	properties, ok := root["properties"].(map[string]any)
	if !ok {
		properties = map[string]any{}
		root["properties"] = properties
	}
	more, _ := branch["properties"].(map[string]any)
	for name, property := range more {
		if other := properties[name]; other != nil && !reflect.DeepEqual(other, property) {
			property = map[string]any{map[bool]string{false: "anyOf", true: "allOf"}[always]: []any{other, property}}
		}
		properties[name] = property
	}
}

var typeNames = []string{"object", "array", "string", "number", "integer", "boolean", "null"}

func mend(part map[string]any) {
	if tuple, ok := part["items"].([]any); ok && len(tuple) > 0 {
		part["items"] = map[string]any{"anyOf": tuple}
	}
	maps.DeleteFunc(part, func(keyword string, value any) bool {
		switch value := value.(type) {
		case nil:
			return keyword != "const" && keyword != "default"
		case bool:
			return keyword == "required" || keyword == "exclusiveMinimum" || keyword == "exclusiveMaximum"
		case string:
			_, unknownSyntax := regexp.Compile(value)
			return keyword == "pattern" && unknownSyntax != nil || keyword == "type" && !slices.Contains(typeNames, value)
		}
		return false
	})
	if part["items"] == nil && hasType(part, "array") {
		part["items"] = map[string]any{}
	}
	properties, declares := part["properties"].(map[string]any)
	required, _ := part["required"].([]any)
	seen := map[string]bool{}
	required = slices.DeleteFunc(required, func(item any) bool {
		name, _ := item.(string)
		repeated := seen[name]
		if seen[name] = true; declares && properties[name] == nil {
			properties[name] = map[string]any{}
		}
		return repeated
	})
	if required != nil {
		part["required"] = required
	}
	if len(properties) == 0 && part["additionalProperties"] == nil && hasType(part, "object") {
		part["additionalProperties"] = true
	}
}
