package host_test

import (
	"net/http"
	"testing"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

var incidentReader = api.Caller{User: "u-1042", Agent: "incident", Scopes: []string{"workers:read"}}

// operationsMock has the API in the incident plugin's doc comment.
func operationsMock(w http.ResponseWriter, r *http.Request) {
	switch route := r.Method + " " + r.URL.Path; {
	case r.Header.Get("Authorization") != "Bearer "+canary:
		respondJSON(w, 401, `{"error": "the token is not valid"}`)
	case route == "GET /v1/workers/worker-7/health":
		respondJSON(w, 200, `{"worker": "worker-7", "status": "degraded", "checked_at": "2026-03-01T09:00:00Z",
			"checks": [{"name": "queue", "ok": false, "detail": "912 jobs wait"}, {"name": "disk", "ok": true}]}`)
	case route == "POST /v1/workers/worker-7/restart" && r.Header.Get("Content-Type") == "application/json":
		respondJSON(w, 202, `{"worker": "worker-7", "restart_id": "r-81", "status": "restarting"}`)
	default:
		respondJSON(w, 404, `{"error": "there is no such worker"}`)
	}
}

func TestShippedIncident(t *testing.T) {
	r := newShippedRig(t, nil)
	r.handle(operationsMock)
	const health, restart = `{"worker":"worker-7"}`, `{"worker":"worker-7","reason":"its queue is stuck"}`
	caller := func(user, agent string, scopes ...string) api.Caller {
		return api.Caller{User: user, Agent: agent, Scopes: scopes}
	}
	restarter := caller("u-1042", "incident", "workers:restart")

	r.want(r.over(incidentReader, "read_health", health, nil), api.SecretUnavailable, "ops_token")
	r.wantSent()
	testkit.Must(t, r.node.Stored.Set("ops_token", canary))
	r.want(r.over(incidentReader, "read_health", health, nil), "", `"status":"degraded"`, "912 jobs wait")
	r.wantSent("GET /v1/workers/worker-7/health")

	for name, c := range map[string]struct {
		caller      api.Caller
		tool, input string
	}{
		"a restart":                  {incidentReader, "restart_worker", restart},
		"another tenant":             {caller("u-3001", "incident", "workers:read"), "read_health", health},
		"another agent":              {caller("u-1042", "desk", "workers:read"), "read_health", health},
		"another tenant's worker":    {incidentReader, "read_health", `{"worker":"worker-9"}`},
		"an unknown worker":          {incidentReader, "read_health", `{"worker":"worker-70"}`},
		"no scope":                   {caller("u-1042", "incident"), "read_health", health},
		"the other scope":            {restarter, "read_health", health},
		"a restart by another agent": {caller("u-1042", "desk", "workers:restart"), "restart_worker", restart},
		"a restart across tenants":   {caller("u-3001", "incident", "workers:restart"), "restart_worker", restart},
	} {
		if result := r.over(c.caller, c.tool, c.input, nil); result.Code != api.PolicyDenied {
			t.Errorf("%s gives %s %s", name, result.Status, result.Code)
		}
	}
	r.want(r.over(incidentReader, "read_health", `{"worker":"worker-7/../worker-9"}`, nil), api.InputInvalid)
	r.wantSent()

	pending := r.want(r.over(restarter, "restart_worker", restart, nil), api.ApprovalRequired, "restart-needs-approval")
	if _, err := r.answer(pending, "u-1042", true); err == nil {
		t.Error("the requester approved their own restart")
	}
	r.wantSent()
	r.accept(pending, "u-2001")
	r.want(r.over(restarter, "restart_worker", restart, nil), "", `"restart_id":"r-81"`)
	r.want(r.over(restarter, "restart_worker", restart, nil), api.ApprovalRequired)
	r.wantSent(`POST /v1/workers/worker-7/restart {"reason":"its queue is stuck"}`)

	r.want(r.over(caller("u-3001", "incident", "workers:read"), "read_health", `{"worker":"worker-9"}`, nil), api.ToolFailed, "404: there is no such worker")
}
