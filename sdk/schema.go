package sdk

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"
)

// schemas derives JSON Schemas for what encoding/json reads and writes.
type schemas struct {
	// output allows the null that a nil pointer, slice or map is written as.
	output bool
	within []reflect.Type
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func ownJSON(t reflect.Type) bool {
	return implements[json.Marshaler](t) || implements[json.Unmarshaler](t)
}

func ownText(t reflect.Type) bool {
	return implements[encoding.TextMarshaler](t) || implements[encoding.TextUnmarshaler](t)
}

func isObject(t reflect.Type) bool {
	return (t.Kind() == reflect.Struct || t.Kind() == reflect.Map) && !ownJSON(t) && !ownText(t)
}

func typed(name string, more ...member) object { return append(object{{"type", name}}, more...) }

func (s *schemas) of(t reflect.Type) (object, error) {
	if slices.Contains(s.within, t) {
		return nil, fmt.Errorf("%v contains itself, which a schema for a model cannot say", t)
	}
	s.within = append(s.within, t)
	defer func() { s.within = s.within[:len(s.within)-1] }()

	schema, err := s.nonNull(t)
	kind := t.Kind()
	if name, ok := schema.get("type").(string); ok && s.output && (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) {
		schema.set("type", []string{name, "null"})
	}
	return schema, err
}

func (s *schemas) nonNull(t reflect.Type) (object, error) {
	zero, kind := reflect.Zero(t), t.Kind()
	switch {
	case t == reflect.TypeFor[time.Time]():
		return typed("string", member{"format", "date-time"}), nil
	case t == reflect.TypeFor[json.Number]():
		return typed("number"), nil
	case kind == reflect.Pointer:
		return s.of(t.Elem())
	case kind == reflect.Interface, ownJSON(t):
		return object{}, nil
	case kind == reflect.String, ownText(t):
		return typed("string"), nil
	case kind == reflect.Bool:
		return typed("boolean"), nil
	case zero.CanFloat():
		return typed("number"), nil
	case zero.CanInt() && t.Bits() < 64:
		limit := int64(1) << (t.Bits() - 1)
		return typed("integer", member{"minimum", -limit}, member{"maximum", limit - 1}), nil
	case zero.CanInt():
		return typed("integer"), nil
	case zero.CanUint() && t.Bits() < 64:
		return typed("integer", member{"minimum", 0}, member{"maximum", uint64(math.MaxUint64) >> (64 - t.Bits())}), nil
	case zero.CanUint():
		return typed("integer", member{"minimum", 0}), nil
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return typed("string", member{"contentEncoding", "base64"}), nil
	case kind == reflect.Slice:
		items, err := s.of(t.Elem())
		return typed("array", member{"items", items}), err
	case kind == reflect.Array:
		items, err := s.of(t.Elem())
		return typed("array", member{"items", items}, member{"minItems", t.Len()}, member{"maxItems", t.Len()}), err
	case kind == reflect.Map:
		values, err := s.of(t.Elem())
		return typed("object", member{"additionalProperties", values}), err
	case kind == reflect.Struct:
		return s.structure(t)
	}
	return nil, fmt.Errorf("a %v has no JSON form", t)
}

func (s *schemas) structure(t reflect.Type) (object, error) {
	properties, required := object{}, []string{}
	if err := s.fields(t, &properties, &required); err != nil {
		return nil, err
	}
	schema := typed("object")
	if len(required) > 0 {
		schema.set("required", required)
	}
	return append(schema, member{"properties", properties}, member{"additionalProperties", false}), nil
}

func (s *schemas) fields(t reflect.Type, properties *object, required *[]string) error {
	for field := range t.Fields() {
		tag := field.Tag.Get("json")
		name, rest, _ := strings.Cut(tag, ",")
		options := strings.Split(rest, ",")
		embedded := field.Anonymous && name == ""
		switch {
		case tag == "-":
			continue
		case embedded && field.Type.Kind() == reflect.Pointer:
			return fmt.Errorf("field %s: embed the struct itself, not a pointer to it", field.Name)
		case embedded && field.Type.Kind() == reflect.Struct:
			if err := s.fields(field.Type, properties, required); err != nil {
				return err
			}
			continue
		case !field.IsExported():
			continue
		case name == "":
			name = field.Name
		}
		if properties.get(name) != nil {
			return fmt.Errorf("two fields of %v are called %q in JSON; rename one", t, name)
		}
		schema, err := s.field(field, slices.Contains(options, "string"))
		if err != nil {
			return fmt.Errorf("field %s: %w", field.Name, err)
		}
		properties.set(name, schema)
		if field.Type.Kind() != reflect.Pointer && !slices.Contains(options, "omitempty") && !slices.Contains(options, "omitzero") {
			*required = append(*required, name)
		}
	}
	return nil
}

// field returns the schema of a field's type, with what its tags add.
func (s *schemas) field(field reflect.StructField, quoted bool) (object, error) {
	t := field.Type
	if quoted {
		t = reflect.TypeFor[*string]()
	}
	schema, err := s.of(t)
	if err != nil {
		return nil, err
	}
	// On a list, a tag that is about one value describes the items.
	value := &schema
	items, isList := schema.get("items").(object)
	if isList {
		value = &items
	}
	for _, keyword := range keywords {
		text, ok := field.Tag.Lookup(keyword.name)
		if !ok && strings.Contains(strings.ToLower(" "+string(field.Tag)), strings.ToLower(" "+keyword.name+`:"`)) {
			return nil, fmt.Errorf("write its tag as %s", keyword.name)
		} else if !ok {
			continue
		}
		parsed, err := keyword.parse(text, *value)
		if err != nil {
			return nil, fmt.Errorf("its %s tag: %w", keyword.name, err)
		}
		if keyword.ofItems {
			value.set(keyword.name, parsed)
		} else {
			schema.set(keyword.name, parsed)
		}
	}
	if isList {
		schema.set("items", items)
	}
	return schema, nil
}

var keywords = []struct {
	name    string
	ofItems bool
	parse   func(text string, schema object) (any, error)
}{
	{"description", false, asText}, {"writeOnly", false, asJSON},
	{"minItems", false, asJSON}, {"maxItems", false, asJSON},
	{"format", true, asText}, {"pattern", true, asText}, {"enum", true, asChoices},
	{"minimum", true, asJSON}, {"maximum", true, asJSON},
	{"minLength", true, asJSON}, {"maxLength", true, asJSON},
}

func asText(text string, _ object) (any, error) { return text, nil }

func asJSON(text string, _ object) (any, error) {
	if !json.Valid([]byte(text)) {
		return nil, fmt.Errorf("%q is not a number, true or false", text)
	}
	return json.RawMessage(text), nil
}

func asChoices(text string, schema object) (any, error) {
	name, _ := schema.get("type").(string)
	nullable, isNullable := schema.get("type").([]string)
	if isNullable {
		name = nullable[0]
	}
	parse := asJSON
	if name == "string" {
		parse = asText
	}
	var choices []any
	for choice := range strings.SplitSeq(text, ",") {
		value, err := parse(strings.TrimSpace(choice), schema)
		if err != nil {
			return nil, err
		}
		choices = append(choices, value)
	}
	if isNullable {
		choices = append(choices, nil)
	}
	return choices, nil
}
