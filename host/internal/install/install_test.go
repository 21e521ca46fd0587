package install_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/install"
	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

func prepare(t *testing.T, dir, source string) *install.Plan {
	t.Helper()
	plan, err := install.Prepare(t.Context(), install.Request{Dir: dir, Source: source, Progress: func(string, int64) io.Writer { return io.Discard }})
	testkit.Must(t, err)
	return plan
}

func published(t *testing.T, answer, manifest string) string {
	dir := t.TempDir()
	testkit.Write(t, dir, testkit.Files{"plugin.wasm": string(testkit.Canned(t, map[string]string{"look": answer})), "plugin.yaml": manifest})
	return dir
}

const desk = "{name: desk, tools: [{name: look}], needs: {state: true, sql: {crm: {statements: {all: select 1}}}}}"

func TestEveryStarterPluginCanBeRemoved(t *testing.T) {
	dir := testkit.Shipped(t, nil)
	for _, name := range workspace.PluginNames(dir) {
		removed, err := install.Remove(dir, name)
		testkit.Must(t, err)
		w, err := workspace.Load(dir)
		if testkit.Must(t, err); removed.Note != "" || w.Settings.Plugins[name].Place.File != "" {
			t.Errorf("%s keeps its settings: %+v", name, removed)
		}
	}
}

func TestAModuleFromAURLIsPinnedAndIsolated(t *testing.T) {
	module := testkit.Canned(t, map[string]string{"look": "seen"})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(module) }))
	defer server.Close()
	dir := t.TempDir()
	testkit.Write(t, dir, testkit.Files{"desk.json": fmt.Sprintf(`{"wasm": [{"url": %q, "hash": %q}]}`, server.URL, strings.TrimPrefix(capabilities.Digest(module), "sha256:"))})
	if plan := prepare(t, dir, filepath.Join(dir, "desk.json")); plan.Isolation != config.InWorker || plan.Tools[0].Name != "look" {
		t.Errorf("got %+v", plan)
	}
}

func TestGrantsGoIntoTheSettingsAsTheyWereSaved(t *testing.T) {
	dir := t.TempDir()
	testkit.Write(t, dir, testkit.Files{"real.yaml": "# Ours.\r\nlisten: 127.0.0.1:1\r\n", "crm.db": ""})
	testkit.Must(t, os.Symlink("real.yaml", filepath.Join(dir, "toolgate.yaml")))
	plan := prepare(t, dir, published(t, "first", desk))
	plan.Offers[0].Answer, plan.Offers[1].Answer = "sqlite:crm.db", "yes"
	_, err := plan.Apply()
	testkit.Must(t, err)
	const want = "# Ours.\nlisten: 127.0.0.1:1\nplugins:\n  desk:\n    sql:\n      crm:\n        dsn: \"sqlite:crm.db\"\n        statements:\n          all: select 1\n    state: true\n"
	if got := testkit.ReadFile(t, filepath.Join(dir, "real.yaml")); got != strings.ReplaceAll(want, "\n", "\r\n") {
		t.Errorf("got %q", got)
	}
}

func TestAPlanIsForTheFilesThatItSaw(t *testing.T) {
	dir := t.TempDir()
	first, second := prepare(t, dir, published(t, "first", desk)), prepare(t, dir, published(t, "second", desk))
	_, err := first.Apply()
	testkit.Must(t, err)
	if _, err := second.Apply(); !errors.Is(err, install.ErrOvertaken) {
		t.Errorf("got %v", err)
	}
}

// A reader may come at any step of an update, as may a crash.
func TestTheWorkspaceLoadsThroughoutAnUpdate(t *testing.T) {
	dir := t.TempDir()
	sources := []string{published(t, "first", desk), published(t, "second", strings.Replace(desk, "tools", "version: 2, tools", 1))}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for i := range 12 {
			plan, err := install.Prepare(t.Context(), install.Request{Dir: dir, Source: sources[i%2]})
			if err == nil {
				_, err = plan.Apply()
			}
			if err != nil {
				t.Error(err)
			}
		}
	}()
	for {
		select {
		case <-done:
			return
		default:
		}
		if _, err := workspace.Load(dir); err != nil && !strings.Contains(err.Error(), "keep changing") {
			t.Error(err)
		}
	}
}

func TestANeedFollowsItsToolToANewName(t *testing.T) {
	dir := testkit.Bare(t, testkit.Files{"plugins/other/plugin.yaml": "{name: other, tools: [{name: look}]}"})
	plan := prepare(t, dir, published(t, "first", `{name: desk, tools: [{name: look}], needs: {http: [{url: "https://a.example/", tools: [look]}]}}`))
	plan.Offers[0].Answer = "yes"
	w, err := plan.Apply()
	if testkit.Must(t, err); !w.Tools["desk_look"].Egress {
		t.Errorf("got %+v", w.Settings.Plugins)
	}
}

func TestAnEffectIsNotKeptForOtherCodeFromElsewhere(t *testing.T) {
	dir, source := t.TempDir(), published(t, "first", desk)
	plan := prepare(t, dir, source)
	plan.Tools[0].Effect = api.Read
	_, err := plan.Apply()
	testkit.Must(t, err)
	testkit.Write(t, source, testkit.Files{"plugin.wasm": string(testkit.Canned(t, map[string]string{"look": "second"}))})
	if same, other := prepare(t, dir, source).Tools[0], prepare(t, dir, published(t, "second", desk)).Tools[0]; same.Effect != api.Read || other.Effect != api.Write {
		t.Errorf("got %+v and %+v", same, other)
	}
}
