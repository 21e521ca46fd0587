//go:build !wasip1

package sdktest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/sdk"
	"github.com/toolgate/toolgate/sdk/internal/native"
	"github.com/toolgate/toolgate/sdk/sdkhttp"
)

// The SDK's functions take no context, so there is one host at a time.
var oneCall sync.Mutex

// Native runs the handlers in the test's own process, for a debugger and for coverage. It checks no schema
// and no grant, package os reaches the real disk, and variables last from one call to the next.
func Native(t testing.TB, options Options) *Host {
	t.Helper()
	h, _ := newHost(t, options)
	state := map[string][]byte{}
	h.call = func(tool string, input []byte) result {
		oneCall.Lock()
		defer oneCall.Unlock()
		transport := http.DefaultTransport
		native.Host, http.DefaultTransport = fake{h, h.tools[tool], state}, sdkhttp.Transport{}
		defer func() { native.Host, http.DefaultTransport = nil, transport }()
		output, err := native.Call(tool, input)
		if err != nil {
			kind, _ := errors.AsType[sdk.Kind](err)
			return result{Code: "tool.failed", Kind: kind, Message: err.Error()}
		}
		return result{Output: output}
	}
	return h
}

// A fake is the host of one native call.
type fake struct {
	*Host
	tool  tool
	state map[string][]byte
}

func (f fake) Config(key string) string { return f.options.Config[key] }

func (f fake) Fetch(r sdk.Request) (sdk.Response, error) {
	request, err := http.NewRequestWithContext(f.t.Context(), cmp.Or(r.Method, http.MethodGet), r.URL, bytes.NewReader(r.Body))
	if err != nil {
		return sdk.Response{}, sdk.Errorf(sdk.Denied, "%w", err)
	}
	for name, value := range r.Headers {
		request.Header.Set(name, value)
	}
	answer := httptest.NewRecorder()
	f.options.Upstream.ServeHTTP(answer, request)
	response := sdk.Response{Status: answer.Code, Headers: map[string]string{}, Body: answer.Body.Bytes()}
	for name, values := range answer.Header() {
		response.Headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	return response, nil
}

func (f fake) SQL(database, statement string, encoded []byte) ([]byte, error) {
	var params []any
	if err := json.Unmarshal(encoded, &params); err != nil || f.options.SQL == nil {
		return nil, sdk.Errorf(sdk.Denied, "%s.%s is refused: the test has no SQL", database, statement)
	}
	answer, err := f.options.SQL(database, statement, params)
	if changed, ok := answer.(int); err != nil || ok {
		return fmt.Appendf(nil, `{"changed":%d}`, changed), err
	}
	return json.Marshal(map[string]any{"rows": answer})
}

func (f fake) StateGet(key string) ([]byte, error) { return bytes.Clone(f.state[key]), nil }

func (f fake) StateKeys(prefix string) ([]byte, error) {
	return json.Marshal(slices.DeleteFunc(slices.Sorted(maps.Keys(f.state)), func(key string) bool { return !strings.HasPrefix(key, prefix) }))
}

func (f fake) StateSet(key string, value []byte) error {
	if f.tool.Effect == string(sdk.Read) {
		return sdk.Errorf(sdk.Denied, "%s is a read tool, so it cannot change state", f.tool.Name)
	}
	if f.state[key] = bytes.Clone(value); len(value) == 0 {
		delete(f.state, key)
	}
	return nil
}

func (f fake) Capability() []byte {
	claims := sdk.Claims{User: f.options.User, Tool: f.tool.Name, Outcome: "allow", Resources: []string{fmt.Sprintf("Tool::%q", f.tool.Name)}}
	claims.Actor.Agent = f.options.Agent
	encoded, err := json.Marshal(claims)
	f.must(err)
	return encoded
}

func (f fake) Progress(report []byte) { fmt.Fprintf(&f.log, "%s\n", report) }
