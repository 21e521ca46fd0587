package host_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// isolated copies a plugin under another name, by which its worker can be told from those of other tests.
func isolated(t testing.TB, name, original string) files {
	return files{
		"plugins/" + name + "/plugin.wasm": testkit.Read(t, "plugins/"+original+"/plugin.wasm"),
		"plugins/" + name + "/plugin.yaml": strings.Replace(testkit.Read(t, "plugins/"+original+"/plugin.yaml"), "name: "+original, "name: "+name, 1),
	}
}

// isolate gives the worker time to compile under the race detector.
func (r *rig) isolate(name, original, yaml, limits string) {
	testkit.Must(r.t, os.RemoveAll(r.path("plugins/"+original)))
	r.write(isolated(r.t, name, original))
	r.restart(files{
		"toolgate.yaml":        strings.Replace(yaml, "  "+original+":\n", "  "+name+":\n    isolation: process\n    limits: {compile: 10m, "+limits+"}\n", 1),
		"policies/probe.cedar": strings.Replace(permitProbe, "probe", name, 1),
	})
}

func (r *rig) worker(plugin string) int {
	r.t.Helper()
	ids := testkit.Workers(os.Getpid(), plugin)
	if len(ids) != 1 {
		r.t.Fatalf("plugin %s has the workers %v", plugin, ids)
	}
	return ids[0]
}

// inMemory reports whether any memory that a process can write has a text.
func inMemory(t *testing.T, id int, text string) bool {
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", id))
	testkit.Must(t, err)
	defer memory.Close()
	const step, detectorsShadow = 1 << 20, 4 << 30
	part := make([]byte, step+len(text))
	for line := range strings.Lines(testkit.ReadFile(t, fmt.Sprintf("/proc/%d/maps", id))) {
		var at, end int64
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &at, &end, &mode); err != nil || !strings.HasPrefix(mode, "rw") || end-at > detectorsShadow {
			continue
		}
		for ; at < end; at += step {
			if n, _ := memory.ReadAt(part[:min(int64(len(part)), end-at)], at); bytes.Contains(part[:n], []byte(text)) {
				return true
			}
		}
	}
	return false
}

func TestAWorkerHasEveryEffectAndNoSecret(t *testing.T) {
	r := canaryRig(t)
	r.isolate("walled", "probe", strings.Replace(canarySettings, "    limits: {output: 64MiB}\n", "", 1), "response: 1MiB")
	used := r.call("send", `{"requests":[{"url":"UPSTREAM/header"},{"url":"UPSTREAM/query"},{"url":"UPSTREAM/oauth"}],"steps":[
		{"do":"write","a":"/data/out","b":"0123456789","n":300000},{"do":"peek","a":"/data/out","n":2999999},{"do":"list","a":"/data"},
		{"do":"query","a":"shop","b":"all"},{"do":"set","a":"k","b":"kept"},{"do":"get","a":"k"},{"do":"say","a":"from the worker"}]}`)
	r.gives(r.want(used, "", "echo-marker Bearer [redacted]"), `|9|3 [- env - named-[redacted] - out]|[{"v":"row with [redacted]"}]||kept|from the worker`)
	r.wantLogged("from the worker")
	r.want(r.call("fetch", `{"requests":[{"url":"UPSTREAM/header"},{"url":"UPSTREAM/basic"}]}`), "")
	id := r.worker("walled")
	if answer, secret := inMemory(t, id, "echo-marker"), inMemory(t, id, canaryCore); !answer || secret {
		t.Errorf("the worker's memory has the answer: %t, and a secret: %t", answer, secret)
	}
	if environment := testkit.ReadFile(t, fmt.Sprintf("/proc/%d/environ", id)); strings.Contains(environment, "\x00PATH=") || strings.Contains(environment, "HOME=") {
		t.Errorf("its environment is %q", environment)
	}
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", id))
	for _, descriptor := range descriptors {
		if name, _ := os.Readlink(descriptor); strings.HasPrefix(name, "/") && name != os.DevNull && !strings.HasPrefix(name, "/memfd:") && !strings.HasSuffix(name, "/pagemap") {
			t.Errorf("it has %s open", name)
		}
	}

	// The host refuses, and keeps its own errors.
	r.want(r.call("fetch", `{"requests":[{"url":"UPSTREAM/other"}]}`), api.EgressDenied, "no grant")
	r.want(r.reading(step{Do: "write", A: "/data/out"}), api.EgressDenied, "read-only")
	r.want(r.writing(step{Do: "post", A: r.fill("UPSTREAM/header"), B: "x", N: 5 << 20}), api.ToolLimit, "limits.response")
	testkit.Must(t, os.Remove(r.path("mail_token")))
	r.want(r.call("fetch", `{"lenient":true,"requests":[{"url":"UPSTREAM/header"}]}`), api.SecretUnavailable)
	if len(descriptors) == 0 || r.worker("walled") != id {
		t.Errorf("the worker was replaced, or has the descriptors %v", descriptors)
	}
	if r.stop(); len(testkit.Workers(os.Getpid(), "walled")) > 0 {
		t.Error("the worker outlives its host")
	}
}

func TestAKilledWorkerFailsOnlyItsOwnCallAndIsReplaced(t *testing.T) {
	r := newRig(t, nil)
	r.isolate("mailer", "notify", settings, "")
	r.want(r.notify(colleague), "")
	first := r.worker("mailer")
	// A service manager sends this to every process, and expects the calls to finish.
	r.handle(func(http.ResponseWriter, *http.Request) { _ = syscall.Kill(first, syscall.SIGTERM) })
	r.want(r.notify("d@corp.example"), "")
	r.handle(func(http.ResponseWriter, *http.Request) {
		_ = syscall.Kill(first, syscall.SIGKILL)
		if other := r.Call(t.Context(), staff, proposal("calculator", `{"operation":"add","a":"1","b":"2"}`)); other.Status != api.Success {
			t.Errorf("another plugin gave %+v", other)
		}
	})
	// The message has left, so it is not sent again.
	r.want(r.notify("b@corp.example"), api.ToolOutcomeUnknown, "worker ended (signal: killed)")
	r.handle(nil)
	r.want(r.notify("b@corp.example"), api.ToolOutcomeUnknown, "nothing was sent now")
	r.wantRequests(3)
	r.wantLogged("a worker failed")

	r.want(r.notify("c@corp.example"), "")
	if r.worker("mailer") == first {
		t.Error("it is the same worker")
	}
}
