package config

import (
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
)

// SchemasDir is where a workspace has them.
const SchemasDir = "schemas"

// Schemas returns a JSON Schema for each kind of YAML file, by the schema's file name.
func Schemas() map[string][]byte {
	all := map[string][]byte{}
	for name, kind := range map[string]struct {
		title string
		of    any
	}{"toolgate.json": {SettingsFile, Settings{}}, "plugin.json": {ManifestFile, Manifest{}}, "policy_test.json": {"A test of Toolgate's policies", Suite{}}} {
		schema := schemaOf(reflect.TypeOf(kind.of), "")
		schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", kind.title
		encoded, _ := json.MarshalIndent(schema, "", " ") // It has only maps, lists and text.
		all[name] = append(encoded, '\n')
	}
	return all
}

type object = map[string]any

var examples = map[reflect.Type][]any{
	reflect.TypeFor[Duration](): {"10s", "24h", "30d"}, reflect.TypeFor[Size](): {"512KiB", "128MiB"}, reflect.TypeFor[Rate](): {"60/min"},
	reflect.TypeFor[Zone](): {"Europe/Berlin"}, reflect.TypeFor[Moment](): {"2030-01-07T09:30:00Z"},
}

// schemaOf follows decode, case by case.
func schemaOf(t reflect.Type, tag reflect.StructTag) object {
	scalar := object{"type": []string{"string", "number", "boolean"}}
	if examples[t] != nil {
		scalar["examples"] = examples[t]
	}
	_, parsesText := reflect.New(t).Interface().(encoding.TextUnmarshaler)
	switch {
	case t == reflect.TypeFor[JSON]():
		return object{}
	case parsesText && keysOf(t) != nil:
		return object{"anyOf": []any{scalar, structSchema(t)}}
	case parsesText:
		return scalar
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem(), tag)
	case t.Kind() == reflect.Slice:
		// One schema for the list and for a lone item keeps an editor's messages short.
		item := schemaOf(t.Elem(), tag)
		return object{"if": object{"type": []string{"array", "null"}}, "then": object{"items": item}, "else": item}
	case t.Kind() == reflect.Map:
		return object{"type": []string{"object", "null"}, "additionalProperties": schemaOf(t.Elem(), "")}
	case t.Kind() == reflect.Struct:
		return structSchema(t)
	case t.Kind() == reflect.Bool:
		return object{"type": "boolean"}
	case t.Kind() == reflect.Int:
		return object{"type": "integer", "minimum": 0}
	case tag.Get("enum") != "":
		return object{"enum": strings.Split(tag.Get("enum"), ",")}
	}
	return scalar
}

func structSchema(t reflect.Type) object {
	properties, required := object{}, []string(nil)
	for _, field := range reflect.VisibleFields(t) {
		if key := field.Tag.Get("yaml"); key != "" {
			schema := schemaOf(field.Type, field.Tag)
			if doc := field.Tag.Get("doc"); doc != "" {
				schema["description"] = doc
			}
			if properties[key] = schema; field.Tag.Get("required") != "" {
				required = append(required, key)
			}
		}
	}
	schema := object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	if required != nil {
		schema["type"], schema["required"] = "object", required
	}
	return schema
}
