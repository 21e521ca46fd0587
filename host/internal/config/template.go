package config

import (
	"fmt"
	"regexp"
	"strings"
)

// A Template is text with {names} that one call fills in. {{ and }} are plain braces.
type Template struct {
	Place Place
	// Texts has one more entry than Names: each name stands between two texts.
	Texts, Names []string
}

var templateToken = regexp.MustCompile(`\{\{|\}\}|\{[\pL_$@][\pL\pN_.$@-]*\}|[{}]|[^{}]+`)

// UnmarshalText parses a template.
func (t *Template) UnmarshalText(source []byte) error {
	var current strings.Builder
	t.Texts, t.Names = nil, nil
	for _, token := range templateToken.FindAllString(string(source), -1) {
		switch {
		case token == "{" || token == "}":
			return fmt.Errorf("%q has a stray %s; write {name} for a value, or double the brace to keep it", source, token)
		case token == "{{" || token == "}}":
			current.WriteByte(token[0])
		case token[0] == '{':
			t.Texts, t.Names = append(t.Texts, current.String()), append(t.Names, token[1:len(token)-1])
			current.Reset()
		default:
			current.WriteString(token)
		}
	}
	t.Texts = append(t.Texts, current.String())
	return nil
}

// Whole reports whether the template is one name and nothing else.
func (t Template) Whole() bool { return len(t.Names) == 1 && t.Texts[0] == "" && t.Texts[1] == "" }

// Join returns the text with a value in place of each name.
func (t Template) Join(values []string) string {
	var out strings.Builder
	for i, text := range t.Texts {
		out.WriteString(text)
		if i < len(values) {
			out.WriteString(values[i])
		}
	}
	return out.String()
}

func (t Template) String() string {
	names := make([]string, len(t.Names))
	for i, name := range t.Names {
		names[i] = "{" + name + "}"
	}
	return t.Join(names)
}
