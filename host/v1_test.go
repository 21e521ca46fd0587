package host_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cedar-policy/cedar-go"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

type reply struct {
	api.Result
	Capability string
	status     int
	header     http.Header
	text       string
}

func (r *rig) post(token, path, body string, headers ...string) (answer reply) {
	r.t.Helper()
	request, _ := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.front.URL+path, strings.NewReader(body))
	for pair := range slices.Chunk(append(headers, "Content-Type", "application/json", "Accept", "application/json, text/event-stream"), 2) {
		request.Header.Add(pair[0], pair[1])
	}
	response, err := testkit.Bearer(token).RoundTrip(request)
	testkit.Must(r.t, err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	_ = json.Unmarshal(text, &answer)
	answer.status, answer.header, answer.text = response.StatusCode, response.Header, string(text)
	return answer
}

func (r *rig) wantReply(answer reply, status int, code api.Code, texts ...string) reply {
	r.t.Helper()
	if answer.status != status {
		r.t.Fatalf("got %d %s, want %d", answer.status, answer.text, status)
	}
	r.want(answer.Result, code, texts...)
	return answer
}

func mailBody(recipient, more string) string {
	return `{"tool":"notification_send","input":` + mail(recipient) + more + `}`
}

func newProver(t testing.TB) *capabilities.Prover {
	_, key, _ := ed25519.GenerateKey(nil)
	prover, err := capabilities.NewProver(key)
	testkit.Must(t, err)
	return prover
}

func TestCallsOverHTTP(t *testing.T) {
	r := newRig(t, files{"toolgate.yaml": settings + "rates: [{per: user, tools: calculator, rate: 1/h}]"})
	token := r.token(staff)
	call := func(body string, headers ...string) reply { return r.post(token, "/v1/calls", body, headers...) }
	r.wantReply(call(mailBody(colleague, ""), "Idempotency-Key", `"k"`), 200, "")
	for _, again := range []api.Result{call(mailBody(colleague, `,"idempotency_key":"k"`)).Result, r.notifyWithKey(colleague, "k")} {
		if !again.Replayed {
			t.Errorf("got %+v", again)
		}
	}
	overMCP := r.post(token, "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"notification_send","arguments":`+mail(colleague)+`}}`, "Idempotency-Key", "k")
	if !strings.Contains(overMCP.text, `"replayed":true`) {
		t.Errorf("got %s", overMCP.text)
	}
	r.wantReply(call(mailBody("b@corp.example", ""), "Idempotency-Key", "k"), 409, api.IdempotencyConflict)
	r.wantReply(call(mailBody(partner, "")), 202, api.ApprovalRequired)
	r.wantReply(call(mailBody("a@blocked.example", "")), 403, api.PolicyDenied)
	r.wantReply(call(`{"tool":"transfer"}`), 404, api.ToolUnknown)
	r.wantReply(call(`{"tool":"calculator","input":{"operation":"divide","a":"1","b":"0"}}`), 422, api.ToolFailed)
	if limited := r.wantReply(call(`{"tool":"calculator","input":`+addition+`}`), 429, api.RateLimited); limited.header.Get("Retry-After") != fmt.Sprint(limited.RetryAfter) {
		t.Errorf("got %v", limited.header)
	}
	for body, cause := range map[string]string{
		mailBody(colleague, `,"dryrun":true`):             "dryrun",
		mailBody(colleague, `,"dry_run":"yes"`):           "dry_run",
		mailBody(colleague, `,"user":"u-2001"`):           "user",
		mailBody(colleague, `,"idempotency_key":"else"`):  "two different keys",
		`{"tool":"calculator","input":{"a":"1","a":"2"}}`: "/input/a",
		`{"tool":`: "not valid JSON",
	} {
		r.wantReply(call(body, "Idempotency-Key", "new"), 400, api.InputInvalid, cause)
	}
	if answer := call(mailBody(token+"@corp.example", "")); answer.status != 400 || !strings.Contains(answer.text, "its own token") {
		t.Errorf("got %s", answer.text)
	}
	for _, stranger := range []string{"none", r.token(api.Caller{User: staff.User})} {
		if answer := r.post(stranger, "/v1/calls", mailBody(colleague, "")); answer.status != 401 {
			t.Errorf("got %s", answer.text)
		}
	}
	r.wantRequests(1)
}

func TestACapabilityOutsideTheProcess(t *testing.T) {
	r := newRig(t, nil)
	token, holder := r.token(staff), newProver(t)
	prove := func(by *capabilities.Prover, path, capability string) string {
		proof, err := by.Prove("POST", r.front.URL+path, capability, r.clock.Now())
		testkit.Must(t, err)
		return proof
	}
	authorize := func(recipient, more string) reply {
		return r.post(token, "/v1/authorize", mailBody(recipient, more), "DPoP", prove(holder, "/v1/authorize", ""))
	}
	execute := func(recipient, capability string, proof ...string) reply {
		return r.post(token, "/v1/execute", mailBody(recipient, `,"capability":"`+capability+`"`), "DPoP", append(proof, prove(holder, "/v1/execute", capability))[0])
	}
	r.wantReply(r.post(token, "/v1/authorize", mailBody(colleague, "")), 401, "capability.proof", "DPoP header")
	capability := r.wantReply(authorize(colleague, `,"idempotency_key":"k"`), 200, "").Capability
	if claimsOf(t, capability).Holder != holder.Holder {
		t.Error("it is not bound to the caller's key")
	}
	r.wantReply(execute(colleague, capability, prove(newProver(t), "/v1/execute", capability)), 403, "capability.holder")
	r.wantStages(r.wantReply(execute(colleague, capability, prove(holder, "/v1/execute", "")), 401, "capability.proof", "ath").Result, "capability")
	r.wantReply(execute(colleague, capability, prove(holder, "/v1/authorize", capability)), 401, "capability.proof", "htu")
	r.wantReply(execute("b@corp.example", capability), 403, "capability.arguments")
	r.want(r.Execute(t.Context(), staff, proposal("notification_send", mail(colleague)), capability), "capability.holder")
	r.wantRequests(0)

	r.restart(nil)
	r.wantStages(r.wantReply(execute(colleague, capability), 200, "").Result, "proposal decision capability decision effect execution")
	r.wantReply(execute(colleague, capability), 403, "capability.replayed")
	if !r.notifyWithKey(colleague, "k").Replayed {
		t.Error("the capability lost its idempotency key")
	}

	pending := r.wantReply(authorize(partner, ""), 202, api.ApprovalRequired)
	if r.accept(pending.Result, staff.User); pending.Capability != "" {
		t.Error("a pending call has a capability")
	}
	r.wantReply(execute(partner, authorize(partner, "").Capability), 200, "")
	r.wantRequests(2)
}

func TestExecuteAsksTheFactsAgain(t *testing.T) {
	var user atomic.Value
	user.Store(entity("User:u-1042", `"tenant":"acme"`, "Group:staff"))
	r := newRig(t, files{
		"policies/a.cedarschema": "entity Group in [Group]; entity User in [Group] { tenant?: String };",
		"policies/probe.cedar":   permitProbe,
		"toolgate.yaml":          settings + `  probe: {http: [{url: "UPSTREAM/{principal.tenant}"}]}`,
	}, host.WithFacts(func(_ context.Context, uids []cedar.EntityUID) (found []cedar.Entity, _ error) {
		if !slices.Contains(uids, cedar.NewEntityUID("User", "u-1042")) {
			return nil, nil
		}
		err := json.Unmarshal([]byte(entities(user.Load().(string))), &found)
		return found, err
	}))
	p := proposal("fetch", r.fill(`{"requests":[{"url":"UPSTREAM/acme"}]}`))
	capability := r.authorize(p)
	user.Store(entity("User:u-1042", `"tenant":"acme"`))
	r.want(r.Execute(t.Context(), staff, p, capability), api.PolicyDenied)
	user.Store(entity("User:u-1042", `"tenant":"globex"`, "Group:staff"))
	r.want(r.Execute(t.Context(), staff, p, capability), api.Outdated, "grants")
	r.wantRequests(0)
}

func TestAServiceGetsACapabilityInPlaceOfASecret(t *testing.T) {
	r := newRig(t, nil)
	var seen []*http.Request
	var claims []*capabilities.Claims
	service := &capabilities.Service{Issuer: "https://gate.example"}
	billing := httptest.NewServer(service.Protect(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		seen, claims = append(seen, request), append(claims, capabilities.FromContext(request.Context()))
		_, _ = io.Copy(w, request.Body)
	})))
	defer billing.Close()
	r.restart(files{"policies/probe.cedar": permitProbe, "toolgate.yaml": settings +
		`  probe: {http: [{url: "` + billing.URL + `/**", methods: [GET, POST], capability: true}]}` + "\npublic_url: https://gate.example"})
	service.Audience, service.Keys = billing.URL, capabilities.KeysAt(http.DefaultClient, r.front.URL+"/.well-known/jwks.json")

	post := `{"requests":[{"method":"POST","url":"` + billing.URL + `/a%20b?x=1","body":"paid","headers":{"Authorization":"Bearer mine"}}]}`
	result := r.want(r.call("send", post), "", `"body":"paid"`)
	effect := r.records(result.CorrelationID)[3]
	if c := claims[0]; c.User != staff.User || c.Actor.Agent != staff.Agent || c.Tool != "send" || c.Correlation != result.CorrelationID ||
		!c.Grants.Empty() || effect.Stage != ledger.Effect || effect.Capability != c.ID {
		t.Errorf("got %+v, and the record %+v", c, effect)
	}

	// The service, or whoever reads its log, cannot use what it was sent.
	replay, _ := http.NewRequestWithContext(t.Context(), "POST", billing.URL+"/a%20b?x=1", bytes.NewReader([]byte("paid")))
	replay.Header = seen[0].Header
	response, err := http.DefaultClient.Do(replay)
	testkit.Must(t, err)
	if _ = response.Body.Close(); response.StatusCode != 401 || len(seen) != 1 {
		t.Errorf("a replay got %d", response.StatusCode)
	}
	sent := strings.TrimPrefix(seen[0].Header.Get("Authorization"), "DPoP ")
	r.want(r.Execute(t.Context(), staff, proposal("send", post), sent), "capability.audience")

	_, err = r.node.Keys.Rotate(r.node.Ledger, false)
	testkit.Must(t, err)
	r.want(r.call("send", post), "", `"status":200`)
}
