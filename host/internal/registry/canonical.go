package registry

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Limits on the JSON that the host reads.
const (
	MaxInputBytes = 4 << 20
	maxValues     = 250_000
	maxDepth      = 64
	maxDigits     = 100
	maxExponent   = 400
)

// Parse reads exactly one JSON value, and refuses whatever two parsers could
// read differently. A number becomes a json.Number in its one canonical form.
func Parse(text []byte) (any, error) { return parse(text, maxValues) }

func parse(text []byte, values int) (any, error) {
	p := parser{decoder: jsontext.NewDecoder(bytes.NewBuffer(text)), values: values}
	value, err := p.value()
	if err == nil {
		if _, err = p.decoder.ReadToken(); errors.Is(err, io.EOF) {
			return value, nil
		}
		return nil, errors.New("more text follows the JSON value")
	}
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case isSyntax && errors.Is(err, jsontext.ErrDuplicateName):
		return nil, fmt.Errorf("%s is given twice", quotePath(slices.Collect(syntax.JSONPointer.Tokens())))
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the JSON is cut short")
	case isSyntax:
		return nil, fmt.Errorf("the JSON is not valid at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
	}
	return nil, err
}

// isJSON reports whether text is one JSON value within the limit of depth.
func isJSON(text []byte) bool {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text))
	for {
		if _, err := decoder.ReadToken(); err != nil || decoder.StackDepth() > maxDepth {
			return false
		}
		if decoder.StackDepth() == 0 {
			_, err := decoder.ReadToken()
			return errors.Is(err, io.EOF)
		}
	}
}

type parser struct {
	decoder *jsontext.Decoder
	values  int
}

func (p *parser) value() (any, error) {
	if p.values--; p.values < 0 {
		return nil, errors.New("the JSON has too many values")
	}
	token, err := p.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	if p.decoder.StackDepth() > maxDepth {
		return nil, fmt.Errorf("the JSON is nested more than %d deep", maxDepth)
	}
	switch token.Kind() {
	case '{':
		return p.object()
	case '[':
		return p.array()
	case '"':
		return token.String(), nil
	case '0':
		number, ok := canonicalNumber(token.String())
		if !ok {
			return nil, fmt.Errorf("%s has over %d digits or an exponent beyond %d",
				quotePath(slices.Collect(p.decoder.StackPointer().Tokens())), maxDigits, maxExponent)
		}
		return number, nil
	case 'n':
		return nil, nil
	default:
		return token.Bool(), nil
	}
}

func (p *parser) object() (any, error) {
	object := map[string]any{}
	for {
		token, err := p.decoder.ReadToken()
		if err != nil || token.Kind() == '}' {
			return object, err
		}
		key := token.String()
		if object[key], err = p.value(); err != nil {
			return nil, err
		}
	}
}

func (p *parser) array() (any, error) {
	array := []any{}
	for p.decoder.PeekKind() != ']' {
		item, err := p.value()
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	_, err := p.decoder.ReadToken()
	return array, err
}

// canonicalNumber spells a JSON number one way, without rounding it: 1.0 and
// 1e0 become 1. Only a number that needs over 30 zeros keeps an exponent.
func canonicalNumber(text string) (json.Number, bool) {
	mantissa, exponent := text, 0
	if e := strings.IndexAny(text, "eE"); e >= 0 {
		var err error
		if exponent, err = strconv.Atoi(text[e+1:]); err != nil || exponent > maxExponent || exponent < -maxExponent {
			return "", false
		}
		mantissa = text[:e]
	}
	unsigned := strings.TrimPrefix(mantissa, "-")
	sign := mantissa[:len(mantissa)-len(unsigned)]
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	// The value is 0.digits times ten to the power of point.
	point := len(digits) - len(fraction) + exponent
	digits = strings.TrimRight(digits, "0")

	const maxZeros = 30
	switch zeros := point - len(digits); {
	case digits == "":
		return "0", true
	case len(digits) > maxDigits || zeros > maxExponent || zeros < -maxExponent:
		return "", false
	case zeros > maxZeros || point < -maxZeros:
		return json.Number(sign + digits + "e" + strconv.Itoa(zeros)), true
	case zeros >= 0:
		return json.Number(sign + digits + strings.Repeat("0", zeros)), true
	case point > 0:
		return json.Number(sign + digits[:point] + "." + digits[point:]), true
	default:
		return json.Number(sign + "0." + strings.Repeat("0", -point) + digits), true
	}
}

// Canonical writes a parsed value with sorted keys and no spaces.
func Canonical(value any) []byte { return appendCanonical(nil, value) }

func appendCanonical(out []byte, value any) []byte {
	switch value := value.(type) {
	case string:
		out, _ = jsontext.AppendQuote(out, value)
		return out
	case json.Number:
		return append(out, value...)
	case bool:
		return strconv.AppendBool(out, value)
	case []any:
		out = append(out, '[')
		for i, item := range value {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendCanonical(out, item)
		}
		return append(out, ']')
	case map[string]any:
		out = append(out, '{')
		for i, key := range slices.Sorted(maps.Keys(value)) {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendCanonical(append(appendCanonical(out, key), ':'), value[key])
		}
		return append(out, '}')
	default:
		return append(out, "null"...)
	}
}

// Text returns a string, number or boolean as text.
func Text(value any) (text string, ok bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case json.Number, bool:
		return string(Canonical(value)), true
	}
	return "", false
}
