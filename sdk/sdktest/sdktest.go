//go:build !wasip1

// Package sdktest tests a plugin with "go test", in the plugin's own folder: its handlers
// as native code, or its built module in the real host. Neither reaches the network.
package sdktest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/sdk"
	"github.com/toolgate/toolgate/sdk/internal/native"
)

// Options are a plugin's surroundings.
type Options struct {
	// User and Agent are "tester" and "test" unless set.
	User, Agent string
	Config      map[string]string
	// Upstream answers each request, whatever its host.
	Upstream http.Handler

	// SQL answers a statement under Native, with its rows, or with the number of rows that it changed as an int.
	SQL func(database, statement string, params []any) (any, error)

	// The rest are for Built, which grants all that the plugin asks for with sdk.Plugin.

	// HTTP, if given, is granted in place of the requests that it asks for.
	HTTP    []sdk.Need
	Secrets map[string]string
	// Files has a folder for each mount, and Databases a DSN for each name, such as sqlite:/tmp/test.db.
	Files, Databases map[string]string
}

// A Host runs the plugin's tools, and keeps its state, until the test ends.
type Host struct {
	t       testing.TB
	options Options
	tools   map[string]tool
	call    func(tool string, input []byte) result
	log     strings.Builder
}

// A description is the part of plugin.yaml that a test needs.
type description struct {
	Tools []tool
	Needs struct {
		HTTP  []sdk.Need
		Files []sdk.Mount
		SQL   map[string]map[string]any
		State bool
	}
}

type tool struct{ Name, Effect, Result string }

type result struct {
	Code, Message string
	Kind          sdk.Kind
	Output        json.RawMessage
	Content       []sdk.Content
}

func newHost(t testing.TB, options Options) (*Host, description) {
	t.Helper()
	options.User, options.Agent = cmp.Or(options.User, "tester"), cmp.Or(options.Agent, "test")
	if options.Upstream == nil {
		options.Upstream = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			t.Errorf("the plugin sent %s %s, and the test has no Upstream", r.Method, r.URL)
			w.WriteHeader(http.StatusNotImplemented)
		})
	}
	h, d := &Host{t: t, options: options, tools: map[string]tool{}}, description{}
	manifest, err := native.Manifest()
	h.must(err)
	h.must(json.Unmarshal(manifest, &d))
	for _, tool := range d.Tools {
		h.tools[tool.Name] = tool
	}
	return h, d
}

func (h *Host) must(err error) {
	if h.t.Helper(); err != nil {
		h.t.Fatal(err)
	}
}

// Log returns the operator's log under Built, and the reports of progress under Native.
func (h *Host) Log() string { return h.log.String() }

// An Error is a call that did not succeed. errors.Is finds its Kind.
type Error struct {
	// Code is the host's, such as tool.failed or egress.denied.
	Code, Message string
	Kind          sdk.Kind
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }
func (e *Error) Unwrap() error { return e.Kind }

// Call runs a tool on an input, as JSON, and decodes what it returns into an Out.
func Call[Out any](h *Host, tool string, input any) (out Out, _ error) {
	h.t.Helper()
	if _, ok := h.tools[tool]; !ok {
		h.t.Fatalf("the plugin has no tool %s", tool)
	}
	encoded, err := json.Marshal(input)
	if h.must(err); input == nil {
		encoded = []byte("{}")
	}
	r := h.call(tool, encoded)
	if r.Code != "" {
		return out, &Error{r.Code, r.Message, r.Kind}
	}
	h.must(json.Unmarshal(r.Output, &out))
	return out, nil
}
