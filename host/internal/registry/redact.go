package registry

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Redacted returns the arguments with each writeOnly value, and each text of
// more than longest bytes, as {"digest": ...}.
func (a *Arguments) Redacted(longest int, digest func([]byte) string) json.RawMessage {
	var redact func(value any, shape *Shape) any
	redact = func(value any, shape *Shape) any {
		if shape == nil {
			shape = &Shape{}
		}
		if text, _ := value.(string); shape.WriteOnly || len(text) > longest {
			return map[string]any{"digest": digest(Canonical(value))}
		}
		switch value := value.(type) {
		case []any:
			items := make([]any, len(value))
			for i, item := range value {
				items[i] = redact(item, shape.Items)
			}
			return items
		case map[string]any:
			object := make(map[string]any, len(value))
			for key, item := range value {
				object[key] = redact(item, shape.Child(key))
			}
			return object
		}
		return value
	}
	return Canonical(redact(a.Values, a.shape))
}

// Hidden stands for a value of which only the digest is known.
type Hidden struct{}

var keyedDigest = regexp.MustCompile(`^hmac:[0-9a-f]{64}$`)

// Recorded reads what Redacted wrote, and returns the paths of what is Hidden in it. If
// that is everything, as for no input, the one path is "". With nothing hidden, use Arguments.
func Recorded(input []byte) (_ *Arguments, hidden []string) {
	var mark func(value any, path []string) any
	mark = func(value any, path []string) any {
		switch value := value.(type) {
		case []any:
			for i, item := range value {
				value[i] = mark(item, path)
			}
		case map[string]any:
			if digest, _ := value["digest"].(string); len(value) == 1 && keyedDigest.MatchString(digest) {
				hidden = append(hidden, strings.Join(path, "."))
				return Hidden{}
			}
			for _, key := range slices.Sorted(maps.Keys(value)) {
				value[key] = mark(value[key], append(path, key))
			}
		}
		return value
	}
	if len(input) > 0 && !bytes.Contains(input, []byte(`"digest":"hmac:`)) {
		return nil, nil
	}
	parsed, _ := Parse(input)
	values, ok := mark(parsed, nil).(map[string]any)
	if !ok {
		return &Arguments{}, []string{""}
	}
	return &Arguments{Values: values}, slices.Compact(hidden)
}
