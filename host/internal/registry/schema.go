package registry

import (
	"errors"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgate/toolgate/host/internal/config"
)

// The names under which schemas are compiled.
const (
	location       = "toolgate:///schema"
	alwaysLocation = "toolgate:///always"
	neverLocation  = "toolgate:///never"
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
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	compiler.AssertFormat()
	if err := errors.Join(compiler.AddResource(location, document), compiler.AddResource(alwaysLocation, true), compiler.AddResource(neverLocation, false)); err != nil {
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
	var parts map[*jsonschema.Schema]bool
	if err == nil {
		s.shape, parts, err = shapeOf(s.validator)
	}
	if err != nil {
		return nil, withheld(source.Place, tool, err.Error())
	}
	always, never := compiler.MustCompile(alwaysLocation), compiler.MustCompile(neverLocation)
	for part := range parts {
		harden(part, always, never)
	}
	return s, nil
}

// noLoader keeps a plugin's schema from reading the host's files.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema may refer only to its own parts; move this one into $defs")
}
