package host_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/rollout"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

const (
	addition   = `{"operation":"add","a":"1","b":"2"}`
	forbidMail = `forbid (principal, action == Action::"notification_send", resource);`
)

func (r *rig) reload(changed files) error {
	r.write(changed)
	return r.Reload(r.t.Context())
}

// another is a second process on the same store, in the given folder.
func (r *rig) another(dir string) (*host.Host, *node.Node) {
	own := r.dir
	defer func() { r.dir = own }()
	r.dir = dir
	h, n := r.open()
	r.t.Cleanup(func() { _ = h.Close() })
	return h, n
}

func TestEveryProcessFollowsAReload(t *testing.T) {
	r := newRig(t, nil)
	other, _ := r.another(r.dir)
	send := proposal("notification_send", mail("a@corp.example"))
	capability, _ := r.Authorize(t.Context(), staff, send)
	r.write(files{"policies/stop.cedar": forbidMail})
	r.want(other.Call(t.Context(), staff, send), "")

	testkit.Must(t, r.reload(nil))
	denied := r.want(other.Call(t.Context(), staff, send), api.PolicyDenied)
	r.want(r.notify("a@corp.example"), api.PolicyDenied)
	r.want(r.Execute(t.Context(), staff, send, capability), "capability.policy")
	r.wantRequests(1)

	version, switches := r.wantStages(denied, "proposal decision")[1].Version, 0
	testkit.Must(t, r.reload(files{"toolgate.yaml": "# A comment changes nothing.\nlisten: 127.0.0.1:1\n" + settings}))
	for _, record := range r.records("") {
		if record.Action == "reload" && record.Version == version {
			switches++
		}
	}
	if r.wantLogged("only when this process is restarted"); switches != 1 || r.node.Active() != version {
		t.Errorf("%d records switch to %s, and %s is active", switches, version, r.node.Active())
	}
}

func TestEachPartOfTheWorkspaceMakesAVersion(t *testing.T) {
	pinning := strings.Replace(settings, "subject: any", "subject: {file: subject}", 1)
	r := newRig(t, files{"toolgate.yaml": pinning, "subject": "one"})
	for name, content := range (files{
		"subject":                        "two",
		"toolgate.yaml":                  strings.Replace(pinning, "text: any", "text: none", 1),
		"policies/entities.json":         strings.Replace(testkit.ReadFile(t, r.path("policies/entities.json")), `"external"`, `"blocklisted"`, 1),
		"policies/a/b.cedarschema":       "entity Room;",
		"plugins/calculator/plugin.yaml": strings.Replace(testkit.Read(t, "plugins/calculator/plugin.yaml"), "description: ", "description: Now, ", 1),
		"plugins/probe/plugin.wasm":      testkit.Read(t, "plugins/notify/plugin.wasm"),
	}) {
		before, sum := r.node.Active(), proposal("calculator", addition)
		capability, _ := r.Authorize(t.Context(), staff, sum)
		if testkit.Must(t, r.reload(files{name: content})); r.node.Active() == before {
			t.Errorf("%s is not part of the version", name)
		}
		r.want(r.Execute(t.Context(), staff, sum, capability), "capability.policy")
	}
}

func TestABrokenWorkspaceIsRefusedAndTheRunningVersionStays(t *testing.T) {
	r := newRig(t, nil)
	testkit.Eventually(t, "the modules are kept", func() bool {
		plugin, _ := r.node.Current().Workspace.Plugins[1].Runnable()
		_, err := os.Stat(r.path(".toolgate/cache/modules/" + strings.Replace(plugin.Digest, ":", "-", 1)))
		return err == nil
	})
	active := r.node.Active()
	for _, c := range []struct{ file, content, want string }{
		{"plugins/notify/plugin.wasm", testkit.Read(t, "plugins/notify/plugin.wasm")[:1<<20], "plugin notify cannot be loaded"},
		{"policies/notify.cedar", "permit (principal,", "policies/notify.cedar:1"},
		{"toolgate.yaml", settings + "plugin: {}", `unknown key "plugin"`},
		{"toolgate.yaml", strings.Replace(settings, "config: {", "config: {key: '"+canary+"', ", 1), "holds one of the host's secrets"},
		{"toolgate.yaml", settings + "store: postgres://127.0.0.1:1/other", "cannot change its store"},
	} {
		before := testkit.ReadFile(t, r.path(c.file))
		if err := r.reload(files{c.file: c.content}); err == nil || !strings.Contains(err.Error(), c.want) || r.node.Active() != active {
			t.Errorf("%s: got %v", c.file, err)
		}
		r.want(r.notify("a@corp.example"), "")
		r.write(files{c.file: before})
	}
}

// Each version allows only its own class of domain, and sends only to its own
// path. So a call that mixed the parts of two would be denied or refused.
func TestACallSeesExactlyOneVersion(t *testing.T) {
	version := func(i int) files {
		return files{
			"toolgate.yaml":             strings.ReplaceAll(settings, "/v1/", fmt.Sprintf("/v%d/", i)),
			"policies/entities.json":    entities(entity("Domain:corp.example", fmt.Sprintf(`"class":"%d"`, i))),
			"policies/notify.cedar":     fmt.Sprintf(`permit (principal, action == Action::"notification_send", resource) when { resource.class == "%d" };`, i),
			"policies/calculator.cedar": "",
		}
	}
	r := newRig(t, version(0))
	r.want(r.notify("a@corp.example"), "")
	var callers sync.WaitGroup
	var done atomic.Bool
	for i := range 4 {
		callers.Go(func() {
			for !done.Load() {
				if result := r.Call(t.Context(), staff, proposal("notification_send", mail(fmt.Sprint(i, "@corp.example")))); result.Status != api.Success {
					t.Errorf("got %+v", result)
					return
				}
			}
		})
	}
	defer callers.Wait()
	defer done.Store(true)
	for i := 1; i <= 4; i++ {
		testkit.Must(t, r.reload(version(i)))
		testkit.Eventually(t, "the new grant is used", func() bool {
			sent := r.requests()
			return strings.HasPrefix(sent[len(sent)-1], fmt.Sprintf("POST /v%d/", i)) || t.Failed()
		})
	}
}

func TestACallInProgressFinishesUnderItsVersion(t *testing.T) {
	r := probeRig(t, "http: [{url: UPSTREAM/**, secret: mail_token}]", nil)
	r.handle(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/first" {
			if err := r.reload(files{"toolgate.yaml": strings.ReplaceAll(settings, "mail_token", "other"), "other": "another-secret"}); err != nil {
				t.Error(err)
			}
		}
		_, _ = w.Write([]byte("answered"))
	})
	const both = `{"requests":[{"url":"UPSTREAM/first"},{"url":"UPSTREAM/second"}]}`
	r.want(r.call("fetch", both), "", "answered")
	r.wantRequests(2)
	r.want(r.call("fetch", both), api.EgressDenied)
	// A secret of the earlier version is still one.
	r.want(r.call("echo", fmt.Sprintf(`{"text":%q}`, canary)), api.InputInvalid, "secrets")
}

func TestAProcessThatCannotFollowDefers(t *testing.T) {
	r := newRig(t, nil)
	elsewhere := testkit.Starter(t, files{
		"toolgate.yaml": testkit.ReadFile(t, r.path("toolgate.yaml")), "mail_token": canary, ".toolgate/root.key": testkit.ReadFile(t, r.path(".toolgate/root.key")),
	})
	left, n := r.another(elsewhere)
	send := proposal("notification_send", mail("a@corp.example"))
	r.want(left.Call(t.Context(), staff, proposal("calculator", addition)), "")

	testkit.Must(t, r.reload(files{"policies/stop.cedar": forbidMail}))
	nodes, err := rollout.Await(t.Context(), r.node.Store, r.node.Active())
	if testkit.Must(t, err); len(nodes) != 2 {
		t.Errorf("the nodes are %+v", nodes)
	}
	r.wantStages(r.want(left.Call(t.Context(), staff, send), api.PolicyDeferred, "version-inactive"), "proposal decision")
	tools, err := left.Tools(t.Context(), staff)
	if _, behind := errors.AsType[*node.BehindError](n.Ready()); err == nil || tools != nil || !behind {
		t.Errorf("it lists %v, %v", tools, err)
	}
	if r.node.Store.Shared() {
		// Starting it again does not bring the old policy back, even with the newer folder's state.
		testkit.Write(t, elsewhere, files{".toolgate/seen.json": testkit.ReadFile(t, r.path(".toolgate/seen.json"))})
		restarted, _ := r.another(elsewhere)
		r.want(restarted.Call(t.Context(), staff, send), api.PolicyDeferred)
		r.want(r.notify("a@corp.example"), api.PolicyDenied)
	}
	r.wantRequests(0)

	testkit.Write(t, elsewhere, files{"policies/stop.cedar": forbidMail})
	testkit.Eventually(t, "it follows once it has the files", func() bool { return left.Call(t.Context(), staff, send).Code == api.PolicyDenied })
}

func TestLookingAtChangedFilesDoesNotMakeThemActive(t *testing.T) {
	r := newRig(t, nil)
	r.write(files{"policies/stop.cedar": forbidMail})
	r.options.Role = node.Looking
	looking, _ := r.another(r.dir)
	trial := proposal("notification_send", mail("a@corp.example"))
	trial.DryRun = true
	r.want(looking.Call(t.Context(), staff, trial), api.PolicyDenied)
	time.Sleep(rollout.Lease)
	r.want(r.notify("a@corp.example"), "")

	r.options.Role = node.Calling
	r.another(r.dir)
	time.Sleep(rollout.Lease)
	r.want(r.notify("a@corp.example"), api.PolicyDenied)
	if err := rollout.Activate(r.node.Ledger, "an earlier one", "a slow process's", rollout.Contents{}); !errors.Is(err, rollout.ErrOvertaken) {
		t.Errorf("got %v", err)
	}
}

func TestAStartDoesNotPutABrokenPluginOnThoseWhoServe(t *testing.T) {
	r := newRig(t, nil)
	testkit.Eventually(t, "it is listed", func() bool {
		nodes, _ := rollout.Nodes(r.node.Store)
		return len(nodes) > 0
	})
	r.write(files{"plugins/calculator/plugin.wasm": "half"})
	if _, err := node.Open(t.Context(), r.dir, node.Options{Store: r.database()}); err == nil || !strings.Contains(err.Error(), "cannot replace the version") {
		t.Errorf("got %v", err)
	}
	r.restart(nil)
	r.want(r.call("calculator", addition), api.ToolFailed)
	r.want(r.notify("a@corp.example"), "")
}
