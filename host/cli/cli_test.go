package cli_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	extism "github.com/extism/go-sdk"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate/host/cli"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func TestMain(m *testing.M) {
	*cli.StoreOf = testkit.StoreOf
	testscript.Main(m, map[string]func(){"toolgate": func() { os.Exit(cli.Main()) }})
}

// TestScripts runs the terminal sessions in testdata. Each starts in a starter workspace.
func TestScripts(t *testing.T) { runScripts(t, "testdata") }

func runScripts(t *testing.T, dir string) {
	goCache, err := exec.CommandContext(t.Context(), "go", "env", "GOCACHE").Output()
	testkit.Must(t, err)
	root, err := filepath.Abs("../..")
	testkit.Must(t, err)
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Condition: func(program string) (bool, error) {
			_, err := exec.LookPath(strings.TrimPrefix(program, "has:"))
			return err == nil || testkit.HasPrograms(), nil
		},
		Setup: func(env *testscript.Env) error {
			env.Cd = testkit.Starter(t, nil)
			env.Setenv("COMPILED", testkit.CacheDir(t))
			// Building a plugin needs neither the network nor a module that was downloaded.
			env.Vars = append(env.Vars, "GOCACHE="+strings.TrimSpace(string(goCache)), "GOPROXY=off", "GOTOOLCHAIN=local", "GOPATH="+env.WorkDir+"/go")
			registry := httptest.NewServer(testkit.Registry())
			env.Defer(registry.Close)
			env.Setenv("REGISTRY", registry.Listener.Addr().String())
			env.Setenv("DOCKER_CONFIG", env.WorkDir)
			env.Setenv("ROOT", root)
			for _, setting := range os.Environ() {
				if strings.HasPrefix(strings.ToLower(setting), "npm_") || strings.HasPrefix(setting, "HOME=") || strings.HasPrefix(setting, "NODE_") {
					env.Vars = append(env.Vars, setting)
				}
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// canned FILE EXPORT=ANSWER..., where an answer may be the name of a file that has it
			"canned": func(ts *testscript.TestScript, _ bool, args []string) {
				answers := map[string]string{}
				for _, arg := range args[1:] {
					export, answer, _ := strings.Cut(arg, "=")
					if answers[export] = answer; strings.HasSuffix(answer, ".json") {
						answers[export] = ts.ReadFile(answer)
					}
				}
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), testkit.Canned(t, answers), 0o600))
			},
			// stock FILE EXPORT INPUT, in extism/go-sdk
			"stock": func(ts *testscript.TestScript, _ bool, args []string) {
				plugin, err := extism.NewPlugin(t.Context(), extism.Manifest{Wasm: []extism.Wasm{extism.WasmFile{Path: ts.MkAbs(args[0])}}}, extism.PluginConfig{EnableWasi: true}, nil)
				ts.Check(err)
				defer plugin.Close(t.Context())
				_, output, err := plugin.Call(args[1], []byte(args[2]))
				ts.Check(err)
				_, _ = ts.Stdout().Write(output)
			},
			// unchanged, since the last time: every file under the current folder
			"unchanged": func(ts *testscript.TestScript, starts bool, _ []string) {
				var all strings.Builder
				ts.Check(filepath.WalkDir(ts.MkAbs("."), func(path string, entry fs.DirEntry, err error) error {
					if err == nil && entry.Name() == ".toolgate" {
						return fs.SkipDir
					}
					content, _ := os.ReadFile(path)
					fmt.Fprintf(&all, "%s %x\n", path, sha256.Sum256(content))
					return err
				}))
				if same := all.String() == ts.Getenv("FILES"); same == starts {
					ts.Fatalf("the files were\n%s\nand are\n%s", ts.Getenv("FILES"), &all)
				}
				ts.Setenv("FILES", all.String())
			},
			// exits STATUS COMMAND...
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				got := "0"
				if exit, ok := ts.Exec(args[1], args[2:]...).(*exec.ExitError); ok { //nolint:errorlint // Exec does not wrap it.
					got = strconv.Itoa(exit.ExitCode())
				}
				if got != args[0] {
					ts.Fatalf("it exited with %s", got)
				}
			},
			// keep VARIABLE PATTERN, from the last output
			"keep": func(ts *testscript.TestScript, _ bool, args []string) {
				found := regexp.MustCompile(args[1]).FindString(ts.ReadFile("stdout") + ts.ReadFile("stderr"))
				if found == "" {
					ts.Fatalf("nothing matches %s", args[1])
				}
				ts.Setenv(args[0], found)
			},
		},
	})
}

func toolgate(t *testing.T, dir string, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), "toolgate", append(args, "--dir", dir)...)
}

const sum = `{"operation":"multiply","a":"347","b":"1.1"}`

func wantProduct(t *testing.T, transport mcp.Transport) *mcp.ClientSession {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	testkit.Must(t, err)
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "calculator", Arguments: json.RawMessage(sum)})
	if testkit.Must(t, err); fmt.Sprint(result.StructuredContent) != "map[exact:true result:381.7]" {
		t.Errorf("got %+v", result.Content[0])
	}
	return session
}

// A desktop client starts the server in any folder, with no environment. The
// official client gives up on any line of standard output that is not JSON-RPC.
func TestStdioUnderADesktopClient(t *testing.T) {
	dir := testkit.Starter(t, testkit.Files{"policies/warns.cedar": `permit (principal, action in [Action::"say", Action::"gone"], resource);`})
	command := toolgate(t, dir, "serve", "--stdio", "--user", "u-1042")
	var log bytes.Buffer
	command.Dir, command.Env, command.Stderr = "/", []string{}, &log
	session := wantProduct(t, &mcp.CommandTransport{Command: command})
	_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "say", Arguments: map[string]string{"text": "printed by the guest"}})
	testkit.Must(t, err)

	pending, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "notification_send", Arguments: map[string]string{"recipient": "a@partner.example", "template": "welcome"}})
	testkit.Must(t, err)
	approval := pending.Meta["toolgate/result"].(map[string]any)["approval"].(map[string]any)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, approval["url"].(string), nil)
	page, err := http.DefaultClient.Do(request)
	testkit.Must(t, err)
	defer page.Body.Close()
	if page.StatusCode != http.StatusOK || !strings.HasSuffix(approval["command"].(string), "--dir "+dir) {
		t.Errorf("%v gives status %d", approval, page.StatusCode)
	}
	testkit.Must(t, session.Close())
	if !strings.Contains(log.String(), "printed by the guest") || !strings.Contains(log.String(), "which no plugin has") {
		t.Errorf("the log is %s", &log)
	}
}

func TestServeOverHTTP(t *testing.T) {
	dir := testkit.Starter(t, nil)
	p, token := serve(t, dir), agentToken(t, dir)
	session := wantProduct(t, &mcp.StreamableClientTransport{Endpoint: p.url + "/mcp", HTTPClient: &http.Client{Transport: testkit.Bearer(token)}})
	run(t, dir, "token", "revoke", token)
	if _, err := session.ListTools(t.Context(), nil); err == nil {
		t.Error("a token that another process revoked still works")
	}
	testkit.Must(t, errors.Join(p.Process.Signal(os.Interrupt), p.Wait()))
}

func TestProcessesStartTogetherInANewWorkspace(t *testing.T) {
	dir := testkit.Starter(t, nil)
	const processes = 10
	var group errgroup.Group
	for range processes {
		group.Go(func() error {
			if output, err := toolgate(t, dir, "call", "calculator", "--user", "u-1042", "--input", sum).CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			return nil
		})
	}
	testkit.Must(t, group.Wait())

	all, digests := records(t, dir), map[string]bool{}
	seq := len(all)
	for _, record := range all {
		digests[record.InputDigest] = true
	}
	// One key gives one digest, besides the records that have none.
	if state, _ := os.Stat(filepath.Join(dir, ".toolgate")); seq != 4*processes || len(digests) != 2 || state.Mode().Perm() != 0o700 {
		t.Errorf("there are %d records, with digests %v, under mode %v", seq, digests, state.Mode())
	}
}

func TestProgressOnStdio(t *testing.T) {
	dir := testkit.Starter(t, testkit.Files{"policies/all.cedar": "permit (principal, action, resource);"})
	reports := make(chan string, 2)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			reports <- fmt.Sprint(r.Params.ProgressToken, r.Params.Progress, r.Params.Total, r.Params.Message)
		},
	}).Connect(t.Context(), &mcp.CommandTransport{Command: toolgate(t, dir, "serve", "--stdio", "--user", "u-1042")}, nil)
	testkit.Must(t, err)
	defer session.Close()
	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Meta: mcp.Meta{"progressToken": "t"}, Name: "tour", Arguments: map[string]string{"text": "progress"}})
	testkit.Must(t, err)
	testkit.Eventually(t, "both reports came", func() bool { return len(reports) == 2 })
	if first := <-reports; first != "t1 2part 1" {
		t.Errorf("got %s", first)
	}
}
