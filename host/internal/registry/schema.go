package registry

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgate/toolgate/host/internal/config"
)

// A schema is a compiled JSON Schema.
type schema struct {
	validator *jsonschema.Schema
	shape     *Shape
	document  any
}

func withheld(at config.Place, tool string, fault string) error {
	return at.Errorf("tool %s is left out: %s", tool, fault)
}

func compileSchema(tool string, source *config.JSON) (*schema, error) {
	// The strict parser bounds the numbers, which the library would expand in full.
	document, err := parse(source.Value, maxValues)
	if err != nil {
		return nil, withheld(source.Place, tool, "in its schema, "+err.Error())
	}
	const location = "toolgate:///schema"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	compiler.AssertFormat()
	if err := compiler.AddResource(location, document); err != nil {
		return nil, withheld(source.Place, tool, err.Error())
	}
	s := &schema{document: document}
	s.validator, err = compiler.Compile(location)
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if violation, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			for len(violation.Causes) > 0 {
				violation = violation.Causes[0]
			}
			return nil, withheld(source.Place.At(violation.InstanceLocation...), tool, "in its schema, "+describe(violation, "keyword"))
		}
	}
	if err == nil {
		s.shape, err = shapeOf(s.validator)
	}
	if err != nil {
		return nil, withheld(source.Place, tool, err.Error())
	}
	return s, nil
}

// noLoader keeps a plugin's schema from reading the host's files.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema may refer only to its own parts; move this one into $defs")
}

// compileInput also refuses what model providers refuse, since one such tool
// makes a client drop all the others.
func compileInput(tool string, source *config.JSON) (*schema, error) {
	s, err := compileSchema(tool, source)
	if err != nil {
		return nil, err
	}
	root, _ := s.document.(map[string]any)
	if root["type"] != "object" {
		return nil, withheld(source.Place, tool, `its input must have "type: object"`)
	}
	for _, keyword := range []string{"oneOf", "anyOf", "allOf"} {
		if root[keyword] != nil {
			return nil, withheld(source.Place.At(keyword), tool, fmt.Sprintf("model providers refuse %s at the top of an input; move it into a property", keyword))
		}
	}
	if path, found := arrayWithoutItems(root); found {
		return nil, withheld(source.Place.At(path...), tool, `model providers refuse an array without items; add them, as in "items: {type: string}"`)
	}
	return s, nil
}

func arrayWithoutItems(part any) (path []string, found bool) {
	children, _ := part.(map[string]any)
	if types, _ := children["type"].([]any); children["items"] == nil && (children["type"] == "array" || slices.Contains(types, "array")) {
		return nil, true
	}
	for _, keyword := range []string{"properties", "$defs", "definitions", "oneOf", "anyOf", "allOf"} {
		named, _ := children[keyword].(map[string]any)
		if listed, ok := children[keyword].([]any); ok {
			named = map[string]any{}
			for i, item := range listed {
				named[strconv.Itoa(i)] = item
			}
		}
		for _, name := range slices.Sorted(maps.Keys(named)) {
			if path, found := arrayWithoutItems(named[name]); found {
				return append([]string{keyword, name}, path...), true
			}
		}
	}
	for _, keyword := range []string{"items", "additionalProperties"} {
		if child, ok := children[keyword]; ok {
			if path, found := arrayWithoutItems(child); found {
				return append([]string{keyword}, path...), true
			}
		}
	}
	return nil, false
}
