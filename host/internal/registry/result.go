package registry

import (
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	strict "encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
)

// Request returns the export that runs the tool, and its input for some canonical arguments.
func (t *Tool) Request(arguments []byte) (export string, input []byte) {
	switch t.abi {
	case config.MCPv1:
		return "call", fmt.Appendf(nil, `{"params":{"name":%s,"arguments":%s}}`, Canonical(t.export), arguments)
	case config.MCPv2:
		return "call_tool", fmt.Appendf(nil, `{"context":{"id":"1","_meta":{}},"request":{"name":%s,"arguments":%s}}`, Canonical(t.export), arguments)
	}
	return t.export, arguments
}

// A Failure is a result in which the tool says that it failed.
type Failure string

func (f Failure) Error() string { return string(f) }

// Result checks what the guest returned. The output is JSON, in which a text is a string.
func (t *Tool) Result(returned []byte) (output json.RawMessage, content []api.Content, err error) {
	if !t.inBlocks {
		output, err = t.checked(returned)
		return output, nil, err
	}
	var result struct {
		Content    []api.Content  `json:"content"`
		Structured jsontext.Value `json:"structuredContent"`
		IsError    bool           `json:"isError"`
	}
	if err := strict.Unmarshal(returned, &result); err != nil {
		return nil, nil, fmt.Errorf("the tool's output is not an MCP result: %s", where(err))
	}
	var texts []string
	for _, block := range result.Content {
		if block.Type == "text" {
			texts = append(texts, block.Text)
		}
	}
	text, structured := strings.Join(texts, "\n"), len(result.Structured) > 0 && result.Structured.Kind() != 'n'
	switch {
	case result.IsError:
		return nil, nil, Failure(cmp.Or(text, "the tool failed, and did not say why"))
	case result.Content == nil && !structured:
		return nil, nil, errors.New("the tool's output is not an MCP result: it has no content")
	case structured:
		output, err = t.checked(result.Structured)
	case t.output != nil:
		output, err = t.checked([]byte(text))
	default:
		output = Canonical(text)
	}
	if i := slices.IndexFunc(result.Content, malformed); i >= 0 {
		err = fmt.Errorf("block %d of the tool's content is not a whole text, image, audio, resource or resource_link", i+1)
	}
	if err != nil || !structured && len(texts) == 1 && len(result.Content) == 1 {
		return output, nil, err
	}
	return output, result.Content, nil
}

// where names the place of a fault, and not the value, which may be long.
func where(err error) string {
	if mismatch, ok := errors.AsType[*strict.SemanticError](err); ok {
		return fmt.Sprintf("the value at %.100q has the wrong form", mismatch.JSONPointer)
	}
	return "it is not valid JSON"
}

func malformed(block api.Content) bool {
	switch block.Type {
	case "image", "audio":
		return len(block.Data) == 0 || block.MIMEType == ""
	case "resource":
		return block.Resource == nil || block.Resource.URI == ""
	case "resource_link":
		return block.URI == ""
	}
	return block.Type != "text"
}

func (t *Tool) checked(output []byte) (json.RawMessage, error) {
	switch {
	case t.output != nil:
		value, err := parse(output, math.MaxInt)
		if err == nil {
			err = t.output.validate(value, len(output), "field")
		}
		if err != nil {
			return nil, fmt.Errorf("the tool's output does not match its schema: %w", err)
		}
		return output, nil
	case isJSON(output):
		return output, nil
	case utf8.Valid(output):
		return Canonical(string(output)), nil
	}
	return nil, errors.New("the tool's output is neither JSON nor UTF-8 text")
}
