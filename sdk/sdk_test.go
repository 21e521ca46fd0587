package sdk

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestARegisteredTool(t *testing.T) {
	t.Cleanup(func() { tools, info = nil, Info{} })
	type pair struct {
		A int `json:"a"`
		B int `json:"b"`
	}
	Plugin(Info{Version: "2.0.0", HTTP: []Need{{URL: "https://a.example/"}}})
	Tool(Spec{Name: "divide"}, func(_ context.Context, in pair) (string, error) {
		if in.A < 0 {
			return "", errors.New("it is negative")
		}
		return fmt.Sprint("<", in.A/in.B, ">"), nil
	})
	for input, want := range map[string]string{
		`{"a":6,"b":3}`: `"<2>"`, `{"a":-1}`: "it is negative", `{"a":1}`: "panic: runtime error: integer divide by zero (sdk_test.go:", `{"a":"x"}`: "read the arguments",
	} {
		if output, err := call("divide", []byte(input)); !strings.Contains(fmt.Sprint(string(output), err), want) {
			t.Errorf("%s: got %s, %v", input, output, err)
		}
	}

	const want = `{"version":"2.0.0","tools":[{"name":"divide","description":"","effect":"write","input":{"type":"object","required":["a","b"],` +
		`"properties":{"a":{"type":"integer"},"b":{"type":"integer"}},"additionalProperties":false}}],"needs":{"http":[{"url":"https://a.example/"}]}}`
	m, err := manifest()
	if got, _ := encode(m); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	Tool(Spec{Name: "bare"}, func(_ context.Context, in string) (string, error) { return in, nil })
	if _, err := manifest(); err == nil || !strings.Contains(err.Error(), "make it a struct") {
		t.Errorf("got %v", err)
	}
}
