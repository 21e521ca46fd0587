package sandbox_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	reference "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"

	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// underReference makes one call on a new instance in extism/go-sdk.
func underReference(t *testing.T, module []byte, config map[string]string, export, input string) (output string, failed bool) {
	t.Helper()
	plugin, err := reference.NewPlugin(t.Context(),
		reference.Manifest{Wasm: []reference.Wasm{reference.WasmData{Data: module}}, Config: config, AllowedHosts: []string{"127.0.0.1"}},
		reference.PluginConfig{EnableWasi: true, RuntimeConfig: wazero.NewRuntimeConfigInterpreter()}, nil)
	testkit.Must(t, err)
	defer plugin.Close(t.Context())
	status, answer, err := plugin.Call(export, []byte(input))
	if status != 0 || err != nil {
		return "", true
	}
	return string(answer), false
}

// These plugins come with extism/go-sdk, and are written in Rust, TinyGo, Go, C and Haskell.
func TestExtismPluginsRunUnchanged(t *testing.T) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/extism/go-sdk").Output()
	testkit.Must(t, err)
	for _, c := range []struct {
		file, export, input string
		config              map[string]string
		fails               bool
	}{
		{file: "count_vowels", export: "count_vowels", input: "a quick brown fox, at some length"},
		{file: "count_vowels_std", export: "_start", input: "a quick brown fox"},
		{file: "hello", export: "run_test"},
		{file: "hello_haskell", export: "testing", input: "world", config: map[string]string{"greeting": "Howdy"}},
		{file: "alloc", export: "run_test"},
		{file: "config", export: "run_test", config: map[string]string{"thing": "set"}},
		{file: "config", export: "run_test"},
		{file: "var", export: "run_test"},
		{file: "log", export: "run_test"},
		{file: "input_offset", export: "input_offset_length", input: "twelve bytes"},
		{file: "fail", export: "run_test", fails: true},
		{file: "exit", export: "_start", config: map[string]string{"code": "0"}},
		{file: "exit", export: "_start", config: map[string]string{"code": "2"}, fails: true},
	} {
		t.Run(c.file, func(t *testing.T) {
			module, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "wasm", c.file+".wasm"))
			testkit.Must(t, err)
			want, failed := underReference(t, module, c.config, c.export, c.input)
			if failed != c.fails {
				t.Fatalf("under the reference, failed is %t", failed)
			}
			s := loadIn(t, testkit.CacheDir(t), module)
			s.plugin.Config = c.config
			for range 3 {
				if got, err := s.run(t.Context(), c.export, c.input); got != want || (err != nil) != failed {
					t.Errorf("got %q, %v; want %q", got, err, want)
				}
			}
		})
	}
}

func TestAnSDKPluginRunsInAStockExtismHost(t *testing.T) {
	bodies := make(chan string, 2)
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- fmt.Sprint(r.Method, string(body))
	}))
	defer service.Close()
	s := loadBuilt(t, "notify")
	s.plugin.Config = map[string]string{"url": service.URL, "sender": "desk@corp.example"}
	s.http = func(_ context.Context, r sandbox.Request) (sandbox.Response, error) {
		bodies <- fmt.Sprint(r.Method, string(r.Body))
		return sandbox.Response{Status: http.StatusOK}, nil
	}
	const input = `{"recipient":"a@corp.example","template":"welcome"}`
	want, failed := underReference(t, s.module, s.plugin.Config, "notification_send", input)
	got, err := s.run(t.Context(), "notification_send", input)
	if err != nil || failed || got != want {
		t.Fatalf("got %q, %v; the reference gave %q", got, err, want)
	}
	if there, here := <-bodies, <-bodies; there != here {
		t.Errorf("it sent %s there, and %s here", there, here)
	}
}
