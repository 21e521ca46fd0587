package host_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/approval"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func TestUnknownTool(t *testing.T) {
	r := newRig(t, nil)
	r.wantStages(r.want(r.call("finance_transfer_unlimited", "{}"), api.ToolUnknown), "proposal decision")
	r.want(r.call("notification_sned", "{}"), api.ToolUnknown, `did you mean "notification_send"`)
	// The probe's tools are permitted to nobody, and so are named nowhere.
	if result := r.want(r.call("ehco", "{}"), api.ToolUnknown); strings.Contains(result.Message, "echo") {
		t.Errorf("a forbidden tool is suggested: %s", result.Message)
	}
	r.wantStages(r.want(r.call("echo", `{"text":"a"}`), api.PolicyDenied), "proposal decision")
	r.want(r.call("echo", `{"txet":"a"}`), api.PolicyDenied)
	r.wantRequests(0)
}

func TestInvalidInput(t *testing.T) {
	r := newRig(t, nil)
	for input, says := range map[string]string{
		`{"template":"welcome"}`: `"recipient" is missing`,
		`{"recipient":"a@corp.example","template":"welcome","approved":true}`:              `"approved" is not declared`,
		`{"recipient":"a@corp.example","template":"welcome","Recipient":"b@corp.example"}`: `"Recipient" is not declared`,
		`{"recipient":7,"template":"welcome"}`:                                             `"recipient" must be of type string`,
		`{"recipient":"a@corp.example","template":"ransom"}`:                               `"template" must be one of`,
		`{"recipient":"a@corp.example","template":"welcome","recipient":"a@corp.example"}`: `"recipient" is given twice`,
		`["a@corp.example"]`: "must be a JSON object",
	} {
		r.wantStages(r.want(r.call("notification_send", input), api.InputInvalid, says), "proposal decision")
	}
	r.want(r.Call(t.Context(), staff, proposal("notification_send", `{"recipient":`)), api.InputInvalid, "cut short")
	r.want(r.Call(t.Context(), api.Caller{}, proposal("calculator", "{}")), api.InputInvalid, "the user must")
	r.wantRequests(0)
}

func TestRecipientsByClass(t *testing.T) {
	r := newRig(t, nil)
	r.handle(func(_ http.ResponseWriter, request *http.Request) {
		if got := request.Header.Get("Authorization"); got != "Bearer "+canary {
			t.Errorf("the service got %q", got)
		}
	})
	if result := r.want(r.notify("a@partner.example"), api.ApprovalRequired, "This message leaves the organisation."); result.Outcome != api.Acknowledge {
		t.Errorf("the outcome is %s", result.Outcome)
	}
	r.want(r.notify("a@blocked.example"), api.PolicyDenied, "blocklisted-domain")
	r.want(r.notify("a@unheard-of.example"), api.PolicyDeferred)
	// A stranger learns nothing of a domain's class.
	for _, domain := range []string{"corp", "blocked", "unheard-of"} {
		result := r.want(r.over(api.Caller{User: "u-9", Agent: "desk"}, "notification_send", mail("a@"+domain+".example"), nil), api.PolicyDenied)
		if result.Reasons != nil {
			t.Errorf("a stranger is told %v", result.Reasons)
		}
	}
	for _, disguised := range []string{
		"a@BLOCKED.example", "a@blocked.example.", "a@corp.example,b@blocked.example", `"a@corp.example"@blocked.example`,
		`"a@blocked.example"@corp.example`, "a%blocked.example@corp.example", "blocked.example!a@corp.example", "a@corp.example\nBcc: b@blocked.example",
	} {
		if result := r.notify(disguised); result.Status != api.Blocked {
			t.Errorf("%q gave %s", disguised, result.Status)
		}
	}
	r.wantRequests(0)

	r.wantStages(r.want(r.notify("a@corp.example"), "", `"subject":"Welcome"`), "proposal decision capability effect execution")
	if r.wantRequests(1); !strings.Contains(r.requests()[0], `"to":"a@corp.example"`) {
		t.Errorf("the service got %s", r.requests()[0])
	}
}

func TestFailuresAreErrorsAndNotBlocks(t *testing.T) {
	r := newRig(t, nil)
	r.want(r.call("calculator", `{"operation":"add","a":"0.1","b":"0.2"}`), "", `{"result":"0.3","exact":true}`)
	r.wantStages(r.want(r.call("calculator", `{"operation":"divide","a":"1","b":"0"}`), api.ToolFailed, "division by zero"), "proposal decision capability execution")
	r.handle(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	records := r.wantStages(r.want(r.notify("a@corp.example"), api.ToolFailed, "was sent, and answered with status 500"), "proposal decision capability effect execution")
	if execution := records[4]; !slices.Equal(execution.Answers, []int{500}) || execution.Start.IsZero() || execution.End.Before(execution.Start) {
		t.Errorf("the execution record is %+v", execution)
	}
}

// office declares tools that pass their arguments on, so that tests can give them any schema.
const office = `
name: office
tools:
  - name: document_read
    export: relay
    effect: read
    input: {type: object, required: [path], properties: {path: {type: string}, classification: {type: string}}}
  - name: broadcast
    export: relay
    input: {type: object, properties: {to: {type: array, items: {type: string}}, cc: {type: string}}}
  - name: refund
    export: relay
    effect: destructive
    input:
      type: object
      required: [count, amount]
      properties: {count: {type: integer}, amount: {type: number}, rate: {type: number}, pin: {type: string, writeOnly: true}}
`

func officeRig(t *testing.T, policies string) *rig {
	return newRig(t, files{
		"plugins/office/plugin.yaml": office,
		"toolgate.yaml": `
plugins:
  office: {config: {url: UPSTREAM/}, http: [{url: UPSTREAM/}]}
tools:
  notification_send: {resource: {type: Domain, id: "{recipient}", as: email_domain}}
  document_read: {resource: {type: Folder, id: "{path}", as: path}}
  broadcast: {resource: {type: Domain, id: ["{to}", "{cc}"], as: email_domain}}
`,
		"policies/office.cedar": `permit (principal in Group::"staff", action in Action::"plugin:office", resource);` + policies,
		"policies/office/entities.json": entities(
			entity("Folder:/reports", `"classification":"public"`), entity("Folder:/hr", `"classification":"restricted"`)),
	})
}

func TestPolicySeesTheHostsFacts(t *testing.T) {
	r := officeRig(t, `@id("restricted") forbid (principal, action == Action::"document_read", resource) when { resource.classification == "restricted" };`)
	r.want(r.call("document_read", `{"path":"/hr","classification":"public"}`), api.PolicyDenied, "restricted")
	records := r.wantStages(r.want(r.call("document_read", `{"path":"/reports/../hr"}`), api.PolicyDenied, "restricted"), "proposal decision")
	if got := records[1].Resources; !slices.Equal(got, []string{`Folder::"/hr"`}) {
		t.Errorf("policy saw %v", got)
	}
	if result := r.want(r.call("document_read", `{"path":"/nowhere"}`), api.PolicyDenied); result.Reasons != nil {
		t.Errorf("a missing resource does not look like any other denial: %v", result.Reasons)
	}
	r.wantRequests(0)
	r.want(r.call("document_read", `{"path":"/reports"}`), "")
	r.wantRequests(1)
}

func TestTheStrongestOutcomeOfManyResourcesWins(t *testing.T) {
	r := officeRig(t, `@id("blocked") forbid (principal, action == Action::"broadcast", resource) when { resource.class == "blocklisted" };`)
	const four = `"a@corp.example","b@corp.example","c@partner.example","d@corp.example"`
	r.want(r.call("broadcast", `{"to":[`+four+`,"e@blocked.example"]}`), api.PolicyDenied, "blocked")
	r.want(r.call("broadcast", `{"to":[`+four+`],"cc":"e@blocked.example"}`), api.PolicyDenied, "blocked")
	r.want(r.call("broadcast", `{"to":[]}`), api.InputInvalid, `"to" or "cc" must have a value`)
	r.wantRequests(0)
	r.want(r.call("broadcast", `{"to":[`+four+`]}`), "")
}

func TestArgumentsInPolicy(t *testing.T) {
	r := officeRig(t, `
		@id("bulk") forbid (principal, action in Action::"write", resource) when { context.input has count && context.input.count * 1000 > 5000 };
		@id("large") @warn("This is a large refund.")
		forbid (principal, action == Action::"refund", resource) when { context.input.amount.greaterThanOrEqual(decimal("19.99")) };`)
	r.want(r.call("refund", `{"count":6,"amount":1}`), api.PolicyDenied, "bulk")
	// The forbid overflows. Cedar alone would skip it, and allow the call.
	r.want(r.call("refund", `{"count":9223372036854775807,"amount":1}`), api.PolicyDenied)
	r.want(r.call("refund", `{"count":9223372036854775808,"amount":1}`), api.InputInvalid, `"count" must fit`)
	r.want(r.call("refund", `{"count":1,"amount":19.98999}`), api.InputInvalid, `"amount" must have at most 4 decimal places`)
	r.wantRequests(0)

	// No rule reads rate, so it need not fit Cedar. The guest gets the canonical bytes.
	if result := r.want(r.call("refund", `{"rate":0.123456789,"count":1.0,"amount":1998e-2}`), "", `{"amount":19.98,"count":1,"rate":0.123456789}`); result.Outcome != api.Allow {
		t.Errorf("the outcome is %s", result.Outcome)
	}
	warned := r.want(r.call("refund", `{"count":1,"amount":19.99,"pin":"zq-8841"}`), "", "This is a large refund.")
	records := r.wantStages(warned, "proposal decision capability effect execution")
	if warned.Outcome != api.Warn || records[1].Outcome != api.Warn || records[1].Reasons[0].Text != "This is a large refund." {
		t.Errorf("the warning is lost: %+v", records[1])
	}
	if all, _ := json.Marshal(records); strings.Contains(string(all), "zq-8841") || !strings.Contains(string(records[0].Input), `"pin":{"digest":"hmac:`) {
		t.Errorf("a writeOnly argument is recorded: %s", all)
	}
}

func TestAHealthReadIsBoundToTenantAgentScopeAndTarget(t *testing.T) {
	r := newRig(t, files{
		"plugins/incident/plugin.yaml": `
name: incident
tools:
  - {name: read_health, export: relay, effect: read, input: &worker {type: object, required: [worker], properties: {worker: {type: string}}}}
  - {name: restart_worker, export: relay, effect: destructive, input: *worker}
`,
		"toolgate.yaml": `
plugins:
  incident:
    config: {url: UPSTREAM/acme/<worker>}
    http: [{url: "UPSTREAM/{principal.tenant}/{resource.id}"}]
tools:
  notification_send: {resource: {type: Domain, id: "{recipient}"}}
  read_health: {scope: "health:read", resource: &worker {type: Worker, id: "{worker}"}}
  restart_worker: {resource: *worker}
`,
		"policies/incident.cedar": `permit (principal, action == Action::"read_health", resource)
			when { context.agent == Agent::"incident" && principal has tenant && principal.tenant == resource.tenant };`,
		"policies/incident/entities.json": entities(entity("User:u-1", `"tenant":"acme"`), entity("User:u-2", `"tenant":"globex"`),
			entity("Worker:worker-7", `"tenant":"acme"`), entity("Worker:worker-8", `"tenant":"globex"`)),
	})
	responder := api.Caller{User: "u-1", Agent: "incident", Scopes: []string{"health:read"}}
	otherTenant, otherAgent, noScope := responder, responder, responder
	otherTenant.User, otherAgent.Agent, noScope.Scopes = "u-2", "desk", nil
	const target = `{"worker":"worker-7"}`

	r.want(r.over(responder, "restart_worker", target, nil), api.PolicyDenied)
	r.want(r.over(otherTenant, "read_health", target, nil), api.PolicyDenied)
	r.want(r.over(otherAgent, "read_health", target, nil), api.PolicyDenied)
	r.want(r.over(noScope, "read_health", target, nil), api.PolicyDenied, "scope-required")
	r.want(r.over(responder, "read_health", `{"worker":"worker-8"}`, nil), api.PolicyDenied)
	r.want(r.over(responder, "read_health", `{"worker":"worker-9"}`, nil), api.PolicyDenied)
	// Policy allows this one, but the plugin asks for another tenant's path.
	r.want(r.over(otherTenant, "read_health", `{"worker":"worker-8"}`, nil), api.EgressDenied)
	r.wantRequests(0)

	r.want(r.over(responder, "read_health", target, nil), "")
	if got := r.requests(); !slices.Equal(got, []string{"GET /acme/worker-7"}) {
		t.Errorf("the service got %q", got)
	}
	if got := fmt.Sprintf("%s|%s|%s|%s", r.listed(responder), r.listed(otherAgent), r.listed(noScope), r.listed(staff)); got != "read_health|||calculator notification_send" {
		t.Errorf("the lists are %q", got)
	}
}

func TestADryRunSpendsNothingAndAsksNobody(t *testing.T) {
	r := newRig(t, nil)
	dry := func(recipient string) api.Result {
		return r.over(staff, "notification_send", mail(recipient), mcp.Meta{"toolgate/dry_run": true})
	}
	allowed := r.want(dry("a@corp.example"), "")
	if !*allowed.WouldExecute || allowed.Bindings.Resources[0] != `Domain::"corp.example"` || !strings.Contains(string(allowed.Bindings.Grants), `"a@corp.example"`) {
		t.Errorf("got %+v", allowed.Bindings)
	}
	if records := r.wantStages(allowed, "proposal decision"); !records[1].DryRun {
		t.Error("the ledger does not mark it")
	}
	if result := r.want(dry("a@blocked.example"), api.PolicyDenied); *result.WouldExecute {
		t.Error("a denied call would execute")
	}
	asking := r.want(dry("a@partner.example"), api.ApprovalRequired)
	if waiting, _ := approval.List(r.node.Store); len(waiting) > 0 || *asking.WouldExecute || asking.Approval != nil || asking.Asks[0].Text != "This message leaves the organisation." {
		t.Errorf("got %+v, and %d approvals", asking, len(waiting))
	}

	r.accept(r.notify("a@partner.example"), staff.User)
	r.want(dry("a@partner.example"), "")
	r.wantRequests(0)
	r.want(r.notify("a@partner.example"), "")
}

func TestNotesGoToTheLedger(t *testing.T) {
	r := newRig(t, nil)
	r.call("calculator", "{}")
	result := r.over(staff, "notification_send", mail("a@corp.example"), mcp.Meta{"toolgate/run_id": "run-1", "toolgate/rationale": "They asked."})
	if notes := r.records(result.CorrelationID)[0].Notes; notes != (api.Notes{RunID: "run-1", Rationale: "They asked."}) {
		t.Errorf("got %+v", notes)
	}
	for filter, want := range map[*ledger.Filter]int{{Run: "run-1"}: 5, {Run: "run-2"}: 0, {Limit: 2}: 2, {Correlation: result.CorrelationID, Limit: 9}: 5, {}: 8} {
		count := 0
		testkit.Must(t, ledger.List(r.node.Store, *filter, func([]byte) error { count++; return nil }))
		if count != want {
			t.Errorf("%+v gives %d records, want %d", filter, count, want)
		}
	}
	if _, err := r.session(staff).CallTool(t.Context(), &mcp.CallToolParams{Meta: mcp.Meta{"toolgate/dryrun": true}, Name: "notification_send",
		Arguments: json.RawMessage(mail("a@corp.example"))}); err == nil {
		t.Error("a misspelt dry run was run")
	}
	r.wantRequests(1)
}

// breakLedger makes every commit of a record fail, until the returned function is called.
func (r *rig) breakLedger() (mend func()) {
	r.renameRecords("record", "broken")
	return func() { r.renameRecords("broken", "record") }
}

func (r *rig) renameRecords(from, to string) {
	testkit.Must(r.t, r.database().Write(func(tx *store.Tx) error { return tx.Do("ALTER TABLE ledger RENAME COLUMN " + from + " TO " + to) }))
}

func TestNothingLeavesWithoutItsRecords(t *testing.T) {
	r := newRig(t, nil)
	r.session(staff)
	mend := r.breakLedger()
	const sum = `{"operation":"add","a":"1","b":"2"}`
	for _, result := range []api.Result{r.call("calculator", sum), r.notify("a@corp.example"), r.notify("a@partner.example"), r.notify("a@blocked.example")} {
		if r.want(result, api.HostUnavailable); result.Output != nil || result.Approval != nil {
			t.Errorf("got %+v", result)
		}
	}
	r.wantRequests(0)
	mend()

	r.handle(func(http.ResponseWriter, *http.Request) {
		if records := r.records(""); records[len(records)-1].Stage != ledger.Effect {
			t.Error("a request left before its record was committed")
		}
	})
	r.want(r.call("calculator", sum), "")
	r.want(r.notify("a@corp.example"), "")
	r.wantRequests(1)
	for i, record := range r.records("") {
		if record.Seq != int64(i+1) {
			t.Fatalf("record %d has seq %d", i+1, record.Seq)
		}
	}
}
