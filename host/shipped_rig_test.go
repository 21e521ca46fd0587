package host_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

var globexStaff = api.Caller{User: "u-3001", Agent: "desk"}

// shippedSettings is the starter's toolgate.yaml, with the mock in place of every
// service, and then each pair of old and new text replaced.
func shippedSettings(t *testing.T, pairs ...string) string {
	t.Helper()
	text := regexp.MustCompile(`https://[\w.-]+`).ReplaceAllString(testkit.Read(t, "toolgate.yaml"), "UPSTREAM")
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("the starter's settings lack %q", pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return text
}

// newShippedRig is a rig on the workspace that "toolgate init" makes.
func newShippedRig(t *testing.T, extra files) *rig {
	t.Helper()
	dir := testkit.Shipped(t, nil)
	r := newRig(t, nil)
	r.dir, r.database = dir, testkit.Database(t, r.clock)
	r.write(files{"toolgate.yaml": shippedSettings(t)})
	r.restart(extra)
	return r
}

// wantSent checks all that the mock has seen since the last such check.
func (r *rig) wantSent(want ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.received, want) {
		r.t.Errorf("the service got %.1000q, want %.1000q", r.received, want)
	}
	r.received = nil
}

// outputAs decodes the output of a call that must have succeeded.
func outputAs[Output any](r *rig, result api.Result) (output Output) {
	r.t.Helper()
	testkit.Must(r.t, json.Unmarshal(r.want(result, "").Output, &output))
	return output
}

func respondJSON(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body))
}

func TestShippedToolsAreListedOnlyToThoseWhoMayCallThem(t *testing.T) {
	r := newShippedRig(t, nil)
	const common = "calculator country_lookup files_list files_read files_write "
	for _, c := range []struct {
		caller api.Caller
		want   string
	}{
		{staff, common + "github_issue_get github_issue_list inventory_search notification_send"},
		{issueWriter, common + "github_issue_comment github_issue_create github_issue_get github_issue_list inventory_search notification_send"},
		{incidentReader, common + "github_issue_get github_issue_list inventory_search notification_send read_health"},
		{api.Caller{User: "u-9999", Agent: "incident", Scopes: []string{"workers:read", "issues:write"}}, ""},
	} {
		if got := r.listed(c.caller); got != c.want {
			t.Errorf("%v sees %q, want %q", c.caller, got, c.want)
		}
	}
}
