//go:build !wasip1

package sdktest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/sdk"
)

// A test runs in plugins/NAME.
const workspace = "../.."

// program is the toolgate that wrote this SDK, or else the one on the PATH.
func program() string {
	noted, _ := os.ReadFile(filepath.Join(workspace, ".toolgate", "sdk", "program"))
	found, _ := exec.LookPath(string(noted))
	return cmp.Or(found, "toolgate")
}

var build = sync.OnceValues(func() (string, error) {
	folder, err := os.Getwd()
	if err != nil {
		return "", err
	}
	name := filepath.Base(folder)
	if output, err := exec.Command(program(), "build", name, "--dir", workspace).CombinedOutput(); err != nil { //nolint:gosec // All tests share this build.
		return "", fmt.Errorf("toolgate build %s: %w\n%s", name, err, output)
	}
	return name, nil
})

// Built builds the plugin, and runs it in the real host, in a workspace of its own where policy permits every call.
func Built(t testing.TB, options Options) *Host {
	t.Helper()
	h, described := newHost(t, options)
	name, err := build()
	h.must(err)
	dir := t.TempDir()
	write := func(name string, content []byte) {
		h.must(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		h.must(os.WriteFile(filepath.Join(dir, name), content, 0o600)) //nolint:gosec // The folder is the test's.
	}
	for _, file := range []string{"plugin.wasm", "plugin.yaml"} {
		content, err := os.ReadFile(file)
		h.must(err)
		write("plugins/"+name+"/"+file, content)
	}
	write("policies/all.cedar", []byte("permit (principal, action, resource);"))
	secrets := map[string]any{}
	for name, value := range options.Secrets {
		write("secrets/"+name, []byte(value))
		secrets[name] = map[string]string{"file": "secrets/" + name}
	}
	proxy, authority := h.intercept()
	write("upstream.pem", authority)
	settings, err := json.Marshal(map[string]any{
		"egress": map[string]any{"proxy": proxy, "ca": "upstream.pem", "retries": 0}, "secrets": secrets, "plugins": map[string]any{name: h.grants(described)},
	})
	h.must(err)
	write("toolgate.yaml", settings)
	write(".toolgate/.gitignore", nil)
	_ = os.Symlink(h.absolute(workspace+"/.toolgate/cache"), filepath.Join(dir, ".toolgate", "cache")) // Without it, the module is compiled again.

	h.call = func(tool string, input []byte) result { return h.callIn(dir, tool, string(input)) }
	return h
}

func (h *Host) absolute(path string) string {
	path, err := filepath.Abs(path)
	h.must(err)
	return path
}

func (h *Host) grants(d description) map[string]any {
	type request struct {
		sdk.Need
		// The name may be one that means something on this network.
		Private bool `json:"private"`
	}
	requests, files, databases := []request{}, []any{}, map[string]any{}
	if h.options.HTTP != nil {
		d.Needs.HTTP = h.options.HTTP
	}
	for _, need := range d.Needs.HTTP {
		requests = append(requests, request{need, true})
	}
	for _, mount := range d.Needs.Files {
		files = append(files, map[string]any{"mount": mount.Path, "write": mount.Write, "path": h.absolute(cmp.Or(h.options.Files[mount.Path], h.t.TempDir()))})
	}
	for name, database := range d.Needs.SQL {
		if dsn, ok := h.options.Databases[name]; ok {
			database["dsn"], databases[name] = dsn, database
		}
	}
	return map[string]any{"config": h.options.Config, "http": requests, "files": files, "sql": databases, "state": d.Needs.State}
}

func (h *Host) callIn(dir, tool, input string) (r result) {
	h.t.Helper()
	command := exec.CommandContext(h.t.Context(), program(), "call", tool, "--json", "--input", "-", //nolint:gosec // The test chose these.
		"--dir", dir, "--user", h.options.User, "--agent", h.options.Agent)
	var log strings.Builder
	command.Stdin, command.Stderr = strings.NewReader(input), &log
	output, err := command.Output()
	if json.Unmarshal(output, &r) != nil {
		h.t.Fatalf("toolgate call %s: %v\n%s", tool, err, &log)
	}
	if h.log.WriteString(log.String()); log.Len() > 0 {
		h.t.Log(strings.TrimSpace(log.String()))
	}
	if r.Code == "" && h.tools[tool].Result == "content" {
		r.Output, err = json.Marshal(r.blocks())
		h.must(err)
	}
	return r
}

// blocks returns what the handler did, from what the host made of it.
func (r result) blocks() sdk.Result {
	var text string
	if json.Unmarshal(r.Output, &text) != nil {
		return sdk.Result{Content: r.Content, Structured: r.Output}
	} else if r.Content == nil {
		return sdk.Reply(sdk.Text(text))
	}
	return sdk.Result{Content: r.Content}
}
