package sandbox_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	reference "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/effect/files"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// A trial is one call of a plugin.
type trial struct {
	export, input string
	config        map[string]string
	// writable is for the folder at /mnt.
	writable bool
	// has is part of what the reference gives, so that both cannot be wrong in the same empty way.
	has string
}

// An observation is all that a caller, the log and the folder show of a trial.
type observation struct {
	output, log, file string
	failed            bool
}

// service stands in for every host, and opens no socket.
type service struct{}

func (service) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: 200, Header: http.Header{"X-Seen": {r.Host}}, Body: io.NopCloser(strings.NewReader(r.Method + " " + r.URL.String()))}, nil
}

func folder(t *testing.T) (dir string, read func() string) {
	dir = t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "test.txt"), []byte("hello world!"), 0o600))
	return dir, func() string { return testkit.ReadFile(t, filepath.Join(dir, "test.txt")) }
}

// underReference makes one call on a new instance in extism/go-sdk.
func underReference(t *testing.T, module []byte, c trial) (seen observation) {
	t.Helper()
	http.DefaultClient.Transport = service{}
	defer func() { http.DefaultClient.Transport = nil }()
	dir, read := folder(t)
	if !c.writable {
		dir = "ro:" + dir
	}
	var log strings.Builder
	reference.SetLogLevel(reference.LogLevelInfo)
	plugin, err := reference.NewPlugin(t.Context(),
		reference.Manifest{Wasm: []reference.Wasm{reference.WasmData{Data: module}}, Config: c.config, AllowedHosts: []string{"*"}, AllowedPaths: map[string]string{dir: "/mnt"}},
		reference.PluginConfig{
			EnableWasi: true, EnableHttpResponseHeaders: true, RuntimeConfig: wazero.NewRuntimeConfigInterpreter(),
			ModuleConfig: wazero.NewModuleConfig().WithSysWalltime().WithSysNanotime().WithSysNanosleep().WithStdout(&log).WithStderr(&log),
		}, nil)
	testkit.Must(t, err)
	defer plugin.Close(t.Context())
	plugin.SetLogger(func(_ reference.LogLevel, text string) { log.WriteString(text) })
	status, answer, err := plugin.Call(c.export, []byte(c.input))
	if seen.failed = status != 0 || err != nil; !seen.failed {
		seen.output, seen.log = string(answer), log.String()
	}
	seen.file = read()
	return seen
}

// observed gives a guest the host's real file functions, and the same service.
type observed struct {
	sandbox.Inert
	files *files.Session
	log   strings.Builder
}

func (o *observed) Log(level slog.Level, text string) {
	if level >= slog.LevelInfo {
		o.log.WriteString(text)
	}
}

func (o *observed) File(ctx context.Context, r sandbox.FileRequest) (sandbox.FileReply, error) {
	reply, _ := o.files.Do(ctx, r)
	return reply, nil
}

func (*observed) HTTP(_ context.Context, r sandbox.Request) (sandbox.Response, error) {
	u, err := url.Parse(r.URL)
	return sandbox.Response{Status: 200, Headers: map[string]string{"x-seen": u.Host}, Body: []byte(cmp.Or(r.Method, "GET") + " " + r.URL)}, err
}

func (s *subject) observe(t *testing.T, c trial) (seen observation) {
	dir, read := folder(t)
	o := &observed{Inert: s.module, files: &files.Session{
		Guard: files.NewGuard(dir), Secrets: secret.New(secret.Sources{}), Grants: []capabilities.FileGrant{{Mount: "/mnt", Folder: dir, Write: c.writable}},
		MaxOpen: 8, Written: &grant.Allowance{Limit: 1 << 20}, Announce: func(*grant.Act, []byte) error { return nil },
	}}
	s.plugin.Config, s.plugin.Mounts = c.config, []string{"/mnt"}
	output, err := s.Run(t.Context(), sandbox.Job{Plugin: s.plugin, Export: c.export, Input: []byte(c.input)}, o)
	o.files.Close()
	if seen.failed = err != nil; !seen.failed {
		seen.output, seen.log = string(output), o.log.String()
	}
	seen.file = read()
	return seen
}

type settings = map[string]string

var trials = map[string][]trial{
	"alloc":            {{export: "run_test"}},
	"config":           {{export: "run_test", config: settings{"thing": "set"}, has: "set"}, {export: "run_test", has: "unset"}},
	"count_vowels":     {{export: "count_vowels", input: "a quick brown fox, at some length", has: ":9"}},
	"count_vowels_std": {{export: "_start", input: "a quick brown fox", has: "5"}},
	"exit":             {{export: "_start", config: settings{"code": "0"}, has: "failed:false"}, {export: "_start", config: settings{"code": "2"}, has: "failed:true"}},
	"fail":             {{export: "run_test", has: "failed:true"}},
	"fs":               {{export: "run_test", writable: true, has: "output:hello world!"}, {export: "run_test", has: "failed:true"}},
	"fs_std":           {{export: "run_test", writable: true, has: "output:hello world!"}, {export: "run_test", has: "failed:true"}},
	"hello":            {{export: "run_test", has: "Hello"}},
	"hello_haskell":    {{export: "testing", input: "world", config: settings{"greeting": "Howdy"}, has: "Howdy, world"}},
	"http":             {{export: "run_test", has: "GET https://"}},
	"http_headers":     {{export: "http_get", input: `{"url":"https://a.example/"}`, has: "a.example"}},
	"input_offset":     {{export: "input_offset_length", input: "twelve bytes", has: "output:\x0c"}},
	"lib":              {{export: "_start", has: "failed:false"}},
	"log":              {{export: "run_test", has: "warn"}},
	"noop":             {{export: "run_test", has: "failed:false"}},
	"println":          {{export: "run_test", has: "printed"}},
	"read_write": {
		{export: "try_read", config: settings{"path": "/mnt/test.txt"}, has: "output:hello world!"},
		{export: "try_read", config: settings{"path": "/mnt/absent"}, has: "failed:true"},
		{export: "try_write", input: "changed", config: settings{"path": "/mnt/test.txt"}, has: "failed:true"},
		{export: "try_write", input: "changed", config: settings{"path": "/mnt/test.txt"}, writable: true, has: "changed failed:false"},
	},
	"replace":     {{export: "run_test", input: "a banana", has: "failed:false"}},
	"sleep":       {{export: "run_test", config: settings{"duration": "0"}, has: "slept"}},
	"std_command": {{export: "_start", input: "ben", has: "ben"}},
	"var":         {{export: "run_test", has: "a: 0"}},
}

// The plugins that come with extism/go-sdk are written in Rust, TinyGo, Go, C and Haskell.
func TestExtismPluginsRunUnchanged(t *testing.T) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/extism/go-sdk").Output()
	testkit.Must(t, err)
	modules, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "wasm", "*.wasm"))
	if len(modules) < len(trials) {
		t.Fatalf("there are only %d modules", len(modules))
	}
	for _, file := range modules {
		name := strings.TrimSuffix(filepath.Base(file), ".wasm")
		t.Run(name, func(t *testing.T) {
			module := []byte(testkit.ReadFile(t, file))
			if trials[name] == nil {
				// It is left out only if it needs imports that the reference does not have either.
				_, err := reference.NewPlugin(t.Context(), reference.Manifest{Wasm: []reference.Wasm{reference.WasmData{Data: module}}},
					reference.PluginConfig{EnableWasi: true, RuntimeConfig: wazero.NewRuntimeConfigInterpreter()}, nil)
				if err == nil || !strings.Contains(err.Error(), "not instantiated") {
					t.Fatalf("it has no trial, and the reference gives %v", err)
				}
			}
			for _, c := range trials[name] {
				want := underReference(t, module, c)
				if shown := fmt.Sprintf("%+v", want); !strings.Contains(shown, c.has) {
					t.Errorf("the reference gives %s, without %q", shown, c.has)
				}
				s := loadIn(t, testkit.CacheDir(t), module)
				for range 3 {
					if got := s.observe(t, c); got != want {
						t.Errorf("%+v:\n got %+v\nwant %+v", c, got, want)
					}
				}
			}
		})
	}
}

func TestAnSDKPluginRunsInAStockExtismHost(t *testing.T) {
	s := loadBuilt(t, "notify")
	c := trial{export: "notification_send", input: `{"recipient":"a@corp.example","template":"welcome"}`, config: settings{"sender": "desk@corp.example"}}
	if got, want := s.observe(t, c), underReference(t, s.module, c); got != want || got.failed {
		t.Errorf("got %+v; the reference gave %+v", got, want)
	}
}
