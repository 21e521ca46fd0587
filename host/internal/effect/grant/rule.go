package grant

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// Uses of a grant per call, unless it says otherwise.
const (
	DefaultMaxWrites = 1
	DefaultMaxReads  = 100
)

// Reach is the most that a rule lets a call do.
type Reach int

// The reaches, least first.
const (
	// Reads only brings data in.
	Reads Reach = iota
	// Keeps changes what the host keeps for the plugin.
	Keeps
	// LetsOut puts data where others can see it.
	LetsOut
)

// A Rule is a grant from the settings, checked and waiting for a call's values.
type Rule interface {
	// For returns the rule as it applies to a tool, or nil if it gives that tool nothing.
	For(*registry.Tool) Rule
	Reach() Reach
	Templates() []config.Template
	// Grant fills in the templates, and adds the result to a call's grants.
	Grant(Values, *capabilities.Grants) error
}

// Covers reports whether a grant's list of tools includes one. No list stands for all.
func Covers(tools []string, tool *registry.Tool) bool {
	return tools == nil || slices.Contains(tools, tool.Name)
}

// Values gives a call's value for a name in a template, or nil for an absent argument.
type Values func(name string) (any, error)

// Misfit is the error for a value that does not fit its place in a grant.
func Misfit(name, need string) error { return fmt.Errorf("%q must be %s", name, need) }

// ErrAbsent is the error for a template that names an absent argument.
var ErrAbsent = errors.New("an argument is absent")

// Fill fills in a template. fit checks and spells the value of its i-th name.
func (values Values) Fill(template config.Template, fit func(i int, text string) (string, error)) (string, error) {
	texts := make([]string, len(template.Names))
	for i, name := range template.Names {
		value, err := values(name)
		if err != nil || value == nil {
			return "", cmp.Or(err, ErrAbsent)
		}
		text, ok := registry.Text(value)
		if !ok {
			return "", Misfit(name, "text or a number")
		}
		if texts[i], err = fit(i, text); err != nil {
			return "", err
		}
	}
	return template.Join(texts), nil
}

// Bind returns the JSON that a template stands for, or nil if an argument is
// absent. A name that stands alone keeps its value's type.
func (values Values) Bind(template config.Template) ([]byte, error) {
	var value any
	var err error
	if template.Whole() {
		value, err = values(template.Names[0])
	} else {
		value, err = values.Fill(template, func(_ int, text string) (string, error) { return text, nil })
	}
	switch {
	case errors.Is(err, ErrAbsent):
		return nil, nil
	case err != nil || value == nil:
		return nil, err
	}
	return registry.Canonical(value), nil
}
