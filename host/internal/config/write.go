package config

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"regexp"
)

var (
	plainYAML   = regexp.MustCompile(`^[a-zA-Z]([\w ,./-]*[\w.])?$`)
	keywordYAML = regexp.MustCompile(`(?i)^(null|true|false|yes|no|on|off|y|n)$`)
)

// Write returns a YAML file that has a comment, and a value as package json would write it.
func Write(comment string, value any) ([]byte, error) {
	encoded, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	return append(appendYAML([]byte("# "+comment), jsontext.NewDecoder(bytes.NewReader(encoded)), "\n", "\n"), '\n'), nil
}

// appendYAML writes the next value of valid JSON in block style. first goes
// before its first entry, and indent before the others. YAML encoders pass
// numbers through float64; this keeps every digit.
func appendYAML(out []byte, decoder *jsontext.Decoder, first, indent string) []byte {
	kind := decoder.PeekKind()
	if kind != '{' && kind != '[' {
		return appendScalar(append(out, ' '), decoder)
	}
	_, _ = decoder.ReadToken()
	entries := 0
	for ; decoder.PeekKind() != '}' && decoder.PeekKind() != ']'; entries++ {
		out = append(out, first...)
		if first = indent; kind == '[' {
			out = appendYAML(append(out, '-'), decoder, " ", indent+"  ")
		} else {
			out = appendYAML(append(appendScalar(out, decoder), ':'), decoder, indent+"  ", indent+"  ")
		}
	}
	if closing, _ := decoder.ReadToken(); entries == 0 {
		out = append(out, ' ', byte(kind), byte(closing.Kind()))
	}
	return out
}

func appendScalar(out []byte, decoder *jsontext.Decoder) []byte {
	value, _ := decoder.ReadValue()
	if inner := bytes.Trim(value, `"`); plainYAML.Match(inner) && !keywordYAML.Match(inner) {
		value = inner
	}
	return append(out, value...)
}
