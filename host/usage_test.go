package host_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// race makes calls at once, and counts how they ended.
func race(count int, call func(i int) api.Result) map[api.Code]int {
	var mu sync.Mutex
	var calls sync.WaitGroup
	codes := map[api.Code]int{}
	for i := range count {
		calls.Go(func() {
			code := call(i).Code
			mu.Lock()
			defer mu.Unlock()
			codes[code]++
		})
	}
	calls.Wait()
	return codes
}

func (r *rig) direct(caller api.Caller, tool, input string) api.Result {
	return r.Call(r.t.Context(), caller, proposal(tool, r.fill(input)))
}

func TestARateHoldsAcrossProcessesAndSaysWhenToRetry(t *testing.T) {
	r := newRig(t, files{"toolgate.yaml": strings.Replace(settings, "tools:\n", "tools:\n  calculator: {rate: 5/h}\n", 1)})
	dry := proposal("calculator", addition)
	dry.DryRun = true
	r.want(r.Call(t.Context(), staff, dry), "")
	if codes := race(30, func(int) api.Result { return r.direct(staff, "calculator", addition) }); codes[""] != 5 || codes[api.RateLimited] != 25 {
		t.Errorf("got %v", codes)
	}
	r.restart(nil)
	r.want(r.Call(t.Context(), staff, dry), api.RateLimited)
	r.want(r.direct(api.Caller{User: staff.User, Agent: "other"}, "calculator", addition), api.RateLimited)
	r.want(r.direct(colleagueCaller, "calculator", addition), "")
	limited := r.want(r.call("calculator", addition), api.RateLimited, "5/h for each user and tool")
	if limited.RetryAfter <= 400 || limited.RetryAfter > 720 {
		t.Fatalf("a call is free every 720 seconds, and the wait is %d", limited.RetryAfter)
	}
	r.clock.Advance(time.Duration(limited.RetryAfter) * time.Second)
	r.want(r.call("calculator", addition), "")
	r.want(r.call("calculator", addition), api.RateLimited)
}

func TestEachRateCountsWhatItSays(t *testing.T) {
	r := newRig(t, files{"policies/probe.cedar": permitProbe})
	otherAgent := api.Caller{User: staff.User, Agent: "other"}
	// After one call: another user's, another agent's, and another tool's.
	for rule, want := range map[string]string{
		"per: user": "runs limited limited", "per: agent": "limited runs limited", "per: tool": "limited limited runs",
		"per: [user, agent]": "runs runs limited", "per: []": "limited limited limited",
		"per: [], tools: calculator": "limited limited runs", "per: [], users: u-1042": "runs limited limited", "per: [], agents: desk": "limited runs limited",
	} {
		r.restart(files{"toolgate.yaml": settings + "rates: [{rate: 1/h, " + rule + "}]"})
		r.want(r.direct(staff, "calculator", addition), "")
		var got []string
		for _, result := range []api.Result{r.direct(colleagueCaller, "calculator", addition), r.direct(otherAgent, "calculator", addition), r.direct(staff, "echo", `{"text":""}`)} {
			got = append(got, map[api.Code]string{"": "runs", api.RateLimited: "limited"}[result.Code])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", rule, got, want)
		}
	}
}

// stall holds the next request at the service while meanwhile runs, and returns the result of the call that made it.
func (r *rig) stall(call func() api.Result, meanwhile func()) api.Result {
	arrived, release, result := make(chan struct{}), make(chan struct{}), make(chan api.Result, 1)
	r.handle(func(http.ResponseWriter, *http.Request) {
		r.handle(nil)
		close(arrived)
		<-release
	})
	go func() { result <- call() }()
	select {
	case <-arrived:
	case early := <-result:
		r.t.Fatalf("it made no request: %+v", early)
	}
	func() {
		defer close(release)
		meanwhile()
	}()
	return <-result
}

func TestACallOverItsConcurrencySpendsNothing(t *testing.T) {
	r := newRig(t, files{"toolgate.yaml": settings + "rates: [{per: user, concurrency: 1}]"})
	r.accept(r.pending(), staff.User)
	r.want(r.stall(func() api.Result { return r.direct(staff, "notification_send", mail(colleague)) }, func() {
		if limited := r.want(r.notifyWithKey(partner, "k"), api.RateLimited, "1 at once"); limited.RetryAfter == 0 {
			t.Error("it has no time to retry")
		}
		r.want(r.direct(colleagueCaller, "calculator", addition), "")
	}), "")
	r.want(r.notifyWithKey(partner, "k"), "")
	r.wantRequests(2)
}

// refundFiles have a tool that posts an amount, of which over 500 a day needs a second person.
func refundFiles(more string) files {
	return files{
		"plugins/pay/plugin.yaml": "name: pay\ntools: [{name: refund, export: relay, input: {type: object, properties: {amount: {type: number}, order: {type: integer}}}}]",
		"policies/pay.cedar": `permit (principal in Group::"staff", action == Action::"refund", resource);
			@id("daily-refunds") @escalate("security") forbid (principal, action == Action::"refund", resource) when { context.usage.refunds > 500 };` + more,
		"toolgate.yaml": settings + `  pay: {config: {url: UPSTREAM/refund, method: POST}, http: [{url: UPSTREAM/refund, methods: POST}]}
usage:
  refunds: {tools: [refund], sum: amount, window: 24h}
  calls: {window: 1h}
`}
}

func (r *rig) refund(amount string) api.Result {
	r.t.Helper()
	return r.call("refund", `{"amount":`+amount+`}`)
}

func TestABudget(t *testing.T) {
	r := newRig(t, refundFiles(""))
	key := mcp.Meta{"toolgate/idempotency_key": "k"}
	r.want(r.over(staff, "refund", `{"amount":499.98}`, key), "")
	if !r.want(r.over(staff, "refund", `{"amount":499.98}`, key), "").Replayed {
		t.Error("a repeat is not a replay")
	}
	r.want(r.over(staff, "refund", `{"amount":0.02}`, mcp.Meta{"toolgate/dry_run": true}), "")
	r.want(r.refund("-400"), "")
	r.want(r.refund("0.01"), "")
	r.want(r.refund("0.01"), "")
	over := r.want(r.refund("1e-30"), api.ApprovalRequired, "daily-refunds")
	if usage := r.records(over.CorrelationID)[1].Usage; usage["refunds"] != 501 || usage["calls"] != 5 {
		t.Errorf("policy saw %v", usage)
	}
	for _, input := range []string{`{}`, `{"amount":1e15}`} {
		r.want(r.call("refund", input), api.InputInvalid, `"amount" must be a number`)
	}
	r.want(r.over(colleagueCaller, "refund", `{"amount":500}`, nil), "")
	r.wantRequests(5)

	r.accept(over, "u-2001")
	r.want(r.refund("1e-30"), "")
	r.clock.Advance(23 * time.Hour)
	r.restart(nil)
	r.want(r.refund("1"), api.ApprovalRequired)
	r.clock.Advance(90 * time.Minute)
	r.want(r.refund("500"), "")
}

func TestParallelCallsCannotOverspend(t *testing.T) {
	r := newRig(t, refundFiles(`@id("few-sums") forbid (principal, action == Action::"calculator", resource) when { context.usage.calls > 19 };`))
	codes := race(100, func(i int) api.Result { return r.direct(staff, "refund", fmt.Sprintf(`{"amount":40,"order":%d}`, i)) })
	if codes[""] != 12 || codes[api.ApprovalRequired]+codes[api.RateLimited] != 88 {
		t.Errorf("got %v", codes)
	}
	r.wantRequests(12)
	// These have no effect, so they have run by the time that they are counted.
	if codes = race(100, func(int) api.Result { return r.direct(staff, "calculator", addition) }); codes[""] != 7 || codes[api.PolicyDenied] != 93 {
		t.Errorf("got %v", codes)
	}
}

func TestCapabilitiesThatEachFitABudgetCannotAllBeSpent(t *testing.T) {
	r := newRig(t, refundFiles(""))
	p := proposal("refund", `{"amount":300}`)
	first, second := r.authorize(p), r.authorize(p)
	r.want(r.Execute(t.Context(), staff, p, first), "")
	r.want(r.Execute(t.Context(), staff, p, second), api.Outdated, "group security")
	r.wantRequests(1)
}

func TestOnlyACallThatSentNothingGetsItsAmountBack(t *testing.T) {
	r := newRig(t, refundFiles(""))
	r.handle(hangUp)
	r.want(r.refund("300"), api.ToolOutcomeUnknown)
	r.want(r.refund("300"), api.ToolOutcomeUnknown, "nothing was sent now")
	r.upstream.Close()
	for range 3 {
		r.want(r.refund("200"), api.ToolFailed)
	}
	r.want(r.refund("201"), api.ApprovalRequired)
}

func TestHugeAmountsNeverWrapACounter(t *testing.T) {
	f := refundFiles("")
	f["policies/pay.cedar"] = `permit (principal, action, resource); @warn("big") forbid (principal, action, resource) when { context.usage.refunds > 500 };`
	r := newRig(t, f)
	for i := range 40 {
		r.want(r.refund("1e14"), "", "big")
		r.clock.Advance(time.Duration(i/20) * 30 * time.Minute)
	}
}

func TestStateDoesNotGrowWithCalls(t *testing.T) {
	f := refundFiles("")
	f["toolgate.yaml"] = strings.Replace(f["toolgate.yaml"], "tools:\n", "tools:\n  refund: {labels: private, rate: 1000/s, concurrency: 9}\n", 1)
	r := newRig(t, f)
	rows := func() map[string]int {
		counts := map[string]int{}
		for _, table := range []string{"spent", "writes", "approvals", "counters", "rates", "running", "labels", "signers"} {
			var count int
			_, err := store.One(r.node.Store, []any{&count}, "SELECT COUNT(*) FROM "+table)
			if testkit.Must(t, err); count > 0 {
				counts[table] = count
			}
		}
		return counts
	}
	for i := range 50 {
		r.want(r.over(staff, "refund", `{"amount":1}`, mcp.Meta{"toolgate/idempotency_key": fmt.Sprint(i)}), "")
	}
	r.pending()
	_, err := r.node.Keys.Rotate(r.node.Ledger, false)
	testkit.Must(t, err)
	if busy := rows(); busy["spent"] != 50 || busy["writes"] != 50 || busy["approvals"] != 1 || busy["labels"] != 1 || busy["counters"] == 0 || busy["counters"] > 12 {
		t.Errorf("got %v", busy)
	}
	r.clock.Advance(26 * time.Hour)
	testkit.Must(t, r.node.Store.Write(node.Sweep))
	if left := fmt.Sprint(rows()); left != "map[signers:1]" {
		t.Errorf("got %s", left)
	}
}

func TestABudgetUnderKeysAndSettling(t *testing.T) {
	r := newRig(t, refundFiles(""))
	keyed := func(amount string) api.Proposal {
		return api.Proposal{Tool: "refund", Input: []byte(`{"amount":` + amount + `}`), IdempotencyKey: "k"}
	}
	r.want(r.Call(t.Context(), staff, keyed("1")), "")
	if capability, _ := r.Authorize(t.Context(), staff, keyed("9999")); capability != "" {
		t.Error("another call under a used key was not charged")
	}
	r.handle(hangUp)
	lost := r.want(r.refund("300"), api.ToolOutcomeUnknown)
	r.handle(nil)
	r.want(r.refund("299"), api.ApprovalRequired)
	testkit.Must(t, once.Settle(r.node.Ledger, lost.CorrelationID, false, ""))
	r.want(r.refund("300"), "")

	r.accept(r.want(r.refund("400"), api.ApprovalRequired), "u-2001")
	r.want(r.refund("400"), "")
	if again := r.want(r.Call(t.Context(), staff, keyed("1")), ""); !again.Replayed {
		t.Errorf("later usage withholds an earlier result: %+v", again)
	}
}
