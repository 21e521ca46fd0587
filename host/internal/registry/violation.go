package registry

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// validate words the faults itself, because the library's messages repeat the values.
func (s *schema) validate(value any, bytes int, noun string) error {
	work := budgetFor(bytes)
	if work.spend(s.validator, value, 0); work < 0 {
		return errTooCostly
	}
	err := s.validator.Validate(value)
	violation, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	const mostGathered, mostShown = 100, 5
	var faults []string
	var gather func(*jsonschema.ValidationError)
	gather = func(v *jsonschema.ValidationError) {
		_, anyOf := v.ErrorKind.(*kind.AnyOf)
		_, oneOf := v.ErrorKind.(*kind.OneOf)
		_, names := v.ErrorKind.(*kind.PropertyNames)
		if len(v.Causes) == 0 || anyOf || oneOf || names {
			faults = append(faults, describe(v, noun))
			return
		}
		for _, cause := range v.Causes {
			if len(faults) < mostGathered {
				gather(cause)
			}
		}
	}
	gather(violation)
	slices.Sort(faults)
	return errors.New(strings.Join(faults[:min(len(faults), mostShown)], "; "))
}

func describe(v *jsonschema.ValidationError, noun string) string {
	each := func(keys []string, fault string) string {
		faults := make([]string, min(len(keys), 10))
		for i := range faults {
			faults[i] = fmt.Sprintf("%s %s %s", noun, quotePath(append(slices.Clip(v.InstanceLocation), keys[i])), fault)
		}
		return strings.Join(faults, "; ")
	}
	switch k := v.ErrorKind.(type) {
	case *kind.Required:
		return each(k.Missing, "is missing")
	case *kind.DependentRequired:
		return each(k.Missing, fmt.Sprintf("must be given with %q", k.Prop))
	case *kind.AdditionalProperties:
		return each(k.Properties, "is not declared")
	}
	if len(v.InstanceLocation) == 0 {
		return "the whole " + requirement(v.ErrorKind)
	}
	return fmt.Sprintf("%s %s %s", noun, quotePath(v.InstanceLocation), requirement(v.ErrorKind))
}

func requirement(violated jsonschema.ErrorKind) string {
	switch k := violated.(type) {
	case *kind.Type:
		return fmt.Sprintf("must be of type %s, not %s", strings.Join(k.Want, " or "), k.Got)
	case *kind.Enum:
		return fmt.Sprintf("must be one of %s", Canonical(k.Want))
	case *kind.Const:
		return fmt.Sprintf("must be %s", Canonical(k.Want))
	case *kind.Format:
		return "must be a valid " + k.Want
	case *kind.Pattern:
		return "must match " + k.Want
	case *kind.MinLength:
		return fmt.Sprintf("must have at least %d characters", k.Want)
	case *kind.MaxLength:
		return fmt.Sprintf("must have at most %d characters", k.Want)
	case *kind.MinItems:
		return fmt.Sprintf("must have at least %d items", k.Want)
	case *kind.MaxItems:
		return fmt.Sprintf("must have at most %d items", k.Want)
	case *kind.Minimum:
		return "must be at least " + decimal(k.Want)
	case *kind.Maximum:
		return "must be at most " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be more than " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + decimal(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + decimal(k.Want)
	case *kind.UniqueItems:
		return "must have no item twice"
	case *kind.FalseSchema, *kind.Not:
		return "is not allowed"
	}
	return "does not satisfy the schema's " + strings.Join(violated.KeywordPath(), " ")
}

func decimal(r *big.Rat) string {
	places, _ := r.FloatPrec()
	return r.FloatString(places)
}

// quotePath names a place in a value. Keys are the caller's, so it may be cut.
func quotePath(path []string) string { return fmt.Sprintf("%.200q", strings.Join(path, ".")) }
