package host_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

var colleagueCaller = api.Caller{User: "u-2001", Agent: "desk"}

// probeRig gives the probe the grants, which are YAML in flow style. Its tool fetch reads, and send writes.
func probeRig(t *testing.T, grants string, extra files) *rig {
	t.Helper()
	r := newRig(t, files{"policies/probe.cedar": permitProbe})
	r.write(extra)
	r.grant(grants)
	return r
}

func (r *rig) grant(grants string) {
	r.t.Helper()
	r.restart(files{"toolgate.yaml": settings + "  probe: {" + grants + "}\n"})
}

// A step is something for the probe to do.
type step struct {
	Do     string `json:"do"`
	A      string `json:"a,omitempty"`
	B      string `json:"b,omitempty"`
	N      int    `json:"n,omitempty"`
	Params []any  `json:"params,omitempty"`
	Times  int    `json:"times,omitempty"`
}

type script struct {
	Steps   []step `json:"steps"`
	Tag     string `json:"tag,omitempty"`
	Lenient bool   `json:"lenient,omitempty"`
	Then    string `json:"then,omitempty"`
}

func (r *rig) follow(caller api.Caller, tool string, s script) api.Result {
	r.t.Helper()
	input, err := json.Marshal(s)
	testkit.Must(r.t, err)
	return r.over(caller, tool, string(input), nil)
}

func (r *rig) reading(steps ...step) api.Result {
	r.t.Helper()
	return r.follow(staff, "fetch", script{Steps: steps})
}

func (r *rig) writing(steps ...step) api.Result {
	r.t.Helper()
	return r.follow(staff, "send", script{Steps: steps})
}

func (r *rig) results(result api.Result) []string {
	r.t.Helper()
	var output struct{ Results []string }
	testkit.Must(r.t, json.Unmarshal(r.want(result, "").Output, &output))
	return output.Results
}

// gives checks what the steps of a call gave, joined by |.
func (r *rig) gives(result api.Result, want string) {
	r.t.Helper()
	if got := strings.Join(r.results(result), "|"); got != want {
		r.t.Errorf("got %q, want %q", got, want)
	}
}

// wantEffects checks a call's effect records, joined by commas.
func (r *rig) wantEffects(result api.Result, want string) {
	r.t.Helper()
	var got []string
	for _, record := range r.records(result.CorrelationID) {
		if record.Stage == ledger.Effect {
			got = append(got, strings.Join(strings.Fields(fmt.Sprint(record.Action, " ", record.Target, " ", record.Code)), " "))
		}
	}
	if strings.Join(got, ", ") != want {
		r.t.Errorf("the effects are %q, want %q", got, want)
	}
}

func (r *rig) wantLogged(text string) {
	r.t.Helper()
	if log := strings.ReplaceAll(r.logged(), `\"`, `"`); !strings.Contains(log, text) {
		r.t.Errorf("the log lacks %q:\n%.3000s", text, log)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) wantFile(name, want string) {
	r.t.Helper()
	if got := testkit.ReadFile(r.t, r.path(name)); got != want {
		r.t.Errorf("%s has %.100q, want %.100q", name, got, want)
	}
}
