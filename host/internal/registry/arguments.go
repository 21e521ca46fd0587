package registry

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
)

// Arguments are a proposal's input, parsed once and found valid.
type Arguments struct {
	Values    map[string]any
	Canonical []byte
	Digest    string
	shape     *Shape
}

// Arguments checks input against the tool's schema. An error names the
// argument, and never repeats its value.
func (t *Tool) Arguments(input []byte) (*Arguments, error) {
	if len(input) > MaxInputBytes {
		return nil, fmt.Errorf("the input is %d bytes; the limit is %d", len(input), MaxInputBytes)
	}
	if len(bytes.TrimSpace(input)) == 0 {
		input = []byte("{}")
	}
	parsed, err := Parse(input)
	if err != nil {
		return nil, err
	}
	values, ok := parsed.(map[string]any)
	if !ok && parsed != nil {
		return nil, errors.New(`the input must be a JSON object, such as {"name": "value"}`)
	}
	if err := undeclared(values, t.Shape, nil); err != nil {
		return nil, err
	}
	if err := t.input.validate(values, len(input), "argument"); err != nil {
		return nil, err
	}
	canonical := appendCanonical(make([]byte, 0, len(input)), values)
	return &Arguments{values, canonical, capabilities.Digest(canonical), t.Shape}, nil
}

func undeclared(value any, shape *Shape, path []string) error {
	if shape == nil {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if err := undeclared(item, shape.Items, append(path, strconv.Itoa(i))); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if !shape.Allows(key) {
				advice := cmp.Or(config.Suggest(key, shape.Names()), "; leave it out")
				return fmt.Errorf("argument %s is not declared%s", quotePath(append(path, key)), advice)
			}
			if err := undeclared(value[key], shape.Child(key), append(path, key)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Lookup returns the argument at a dotted path, or nil if it is absent or null.
func (a *Arguments) Lookup(path string) any {
	var value any = a.Values
	for key := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

// Argument returns the shape of the argument that a template names.
func (t *Tool) Argument(path string) (*Shape, error) {
	shape := t.Shape
	for key := range strings.SplitSeq(path, ".") {
		child, ok := shape.Properties[key]
		if !ok {
			return nil, fmt.Errorf("tool %s has no argument %q%s", t.Name, path, config.Choices(key, slices.Sorted(shape.Names())))
		}
		if shape = child; shape.WriteOnly {
			break
		}
	}
	if shape.HoldsWriteOnly() {
		return nil, fmt.Errorf("argument %q is writeOnly, and this would put it in the ledger; use another", path)
	}
	return shape, nil
}
