package registry

import (
	"maps"
	"regexp"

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
	if root["type"] == nil {
		root["type"] = "object"
	}
	if root["properties"] == nil {
		root["properties"] = map[string]any{}
	}
	for _, part := range partsOf(root, config.Place{}) {
		mend(part)
	}
	return Canonical(root)
}

func mend(part map[string]any) {
	maps.DeleteFunc(part, func(keyword string, value any) bool {
		switch value := value.(type) {
		case nil:
			return keyword != "const" && keyword != "default"
		case bool:
			return keyword == "required"
		case string:
			_, unknownSyntax := regexp.Compile(value)
			return keyword == "pattern" && unknownSyntax != nil
		}
		return false
	})
	if part["items"] == nil && hasType(part, "array") {
		part["items"] = map[string]any{}
	}
	properties, declares := part["properties"].(map[string]any)
	if !declares && part["additionalProperties"] == nil && hasType(part, "object") {
		part["additionalProperties"] = true
	}
	required, _ := part["required"].([]any)
	for _, name := range required {
		if name, ok := name.(string); ok && declares && properties[name] == nil {
			properties[name] = map[string]any{}
		}
	}
}
