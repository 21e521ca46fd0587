package registry

import (
	"errors"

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
