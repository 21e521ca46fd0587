package registry

import (
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/host/internal/config"
)

// JSON Schema ignores a keyword that it does not know, so a misspelling of one
// of these would drop a guard in silence.
var guards = []string{
	"type", "enum", "const", "format", "pattern", "required", "properties", "additionalProperties", "items", "uniqueItems", "writeOnly",
	"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems",
}

// These are keywords and formats in their own right, although they are near others.
var (
	ownKeyword = regexp.MustCompile(`^(x-.*|minProperties|maxProperties|additionalItems)$`)
	ownFormat  = regexp.MustCompile(`^(url|iri|iri-reference|.uid|ulid|uuid\d)$`)
)

var checkedFormats = []string{"date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "regex", "time", "uri", "uri-reference", "uuid"}

// lintInput refuses an input schema that does not mean what it seems to, or
// that model providers refuse: one such tool makes a client drop all the others.
func lintInput(tool string, s *schema, at config.Place, report *config.Report) error {
	root, _ := s.document.(map[string]any)
	if root["type"] != "object" {
		return withheld(at, tool, `its input must have "type: object"`)
	}
	for _, keyword := range []string{"oneOf", "anyOf", "allOf"} {
		if root[keyword] != nil {
			return withheld(at.At(keyword), tool, fmt.Sprintf("model providers refuse %s at the top of an input; move it into a property", keyword))
		}
	}
	for _, name := range s.validator.Required {
		if !s.shape.Allows(name) {
			return withheld(at.At("required"), tool, fmt.Sprintf("it requires %q, which is not among its properties%s", name, config.Suggest(name, s.shape.Names())))
		}
	}
	for at, part := range partsOf(root, at) {
		for _, keyword := range slices.Sorted(maps.Keys(part)) {
			if meant := misspelling(keyword, guards, ownKeyword); meant != "" {
				return withheld(at.At(keyword), tool, fmt.Sprintf("%q means nothing in a schema; did you mean %q?", keyword, meant))
			}
		}
		if part["items"] == nil && hasType(part, "array") {
			return withheld(at, tool, `model providers refuse an array without items; add them, as in "items: {type: string}"`)
		}
		// Schemas may have formats of their own, so this only warns.
		format, _ := part["format"].(string)
		if meant := misspelling(format, checkedFormats, ownFormat); meant != "" {
			report.Warnf(at.At("format"), "the format %q may not be checked; did you mean %q?", format, meant)
		}
	}
	return nil
}

func hasType(part map[string]any, name string) bool {
	types, _ := part["type"].([]any)
	return part["type"] == name || slices.Contains(types, any(name))
}

// misspelling returns the known word that word was probably meant to be, or "".
func misspelling(word string, known []string, own *regexp.Regexp) string {
	if slices.Contains(known, word) || own.MatchString(word) {
		return ""
	}
	return config.Nearest(word, slices.Values(known))
}

// partsOf yields a schema and the schemas within it, each with its place.
func partsOf(document any, at config.Place) iter.Seq2[config.Place, map[string]any] {
	return func(yield func(config.Place, map[string]any) bool) { walk(document, at, yield) }
}

func walk(document any, at config.Place, yield func(config.Place, map[string]any) bool) bool {
	part, ok := document.(map[string]any)
	if !ok {
		return true
	}
	if !yield(at, part) {
		return false
	}
	for _, keyword := range slices.Sorted(maps.Keys(part)) {
		children, within := map[string]any{}, at.At(keyword)
		switch keyword {
		case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
			children, _ = part[keyword].(map[string]any)
		case "oneOf", "anyOf", "allOf", "prefixItems":
			listed, _ := part[keyword].([]any)
			for i, item := range listed {
				children[strconv.Itoa(i)] = item
			}
		case "items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames":
			children[keyword], within = part[keyword], at
		}
		for _, name := range slices.Sorted(maps.Keys(children)) {
			if !walk(children[name], within.At(name), yield) {
				return false
			}
		}
	}
	return true
}
