package host_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

const (
	getPage  = `{"requests":[{"url":"UPSTREAM/page"}]}`
	postPage = `{"requests":[{"method":"POST","url":"UPSTREAM/page"}]}`
)

func upstreamRig(t *testing.T, egress string) *rig {
	return newRig(t, files{
		"policies/probe.cedar": permitProbe,
		"toolgate.yaml":        settings + "  probe: {http: [{url: UPSTREAM/page, methods: [GET, POST], max: 2}]}\negress: {" + egress + "}",
	})
}

// answerWith gives each status in turn, and then the last one for ever.
func (r *rig) answerWith(retryAfter string, statuses ...int) {
	var turn atomic.Int64
	r.handle(func(w http.ResponseWriter, _ *http.Request) {
		if retryAfter != "" {
			w.Header().Set("Retry-After", retryAfter)
		}
		w.WriteHeader(statuses[min(int(turn.Add(1)), len(statuses))-1])
	})
}

func TestOnlyReadsAreRetriedAndOnlyAFewTimes(t *testing.T) {
	r := upstreamRig(t, "breaker: {failures: 99}")
	for _, c := range []struct {
		tool, input, retryAfter string
		statuses, want          []int
	}{
		{"fetch", getPage, "", []int{503, 502, 200}, []int{503, 502, 200}},
		{"fetch", getPage, "", []int{504}, []int{504, 504, 504}},
		{"fetch", getPage, "0", []int{429, 200}, []int{429, 200}},
		{"fetch", getPage, "3600", []int{503, 200}, []int{503}},
		{"fetch", getPage, "", []int{429, 200}, []int{429}},
		{"fetch", getPage, "", []int{500, 200}, []int{500}},
		{"send", postPage, "0", []int{503, 200}, []int{503}},
	} {
		before := len(r.requests())
		r.answerWith(c.retryAfter, c.statuses...)
		records := r.records(r.want(r.call(c.tool, c.input), "").CorrelationID)
		if got := records[len(records)-1].Answers; !slices.Equal(got, c.want) || len(records) != 4+len(got) {
			t.Errorf("%+v: the ledger has %v in %d records", c, got, len(records))
		}
		r.wantRequests(before + len(c.want))
	}
}

func TestAFailingServiceIsPausedForOnePluginAndThenTriedAgain(t *testing.T) {
	r := upstreamRig(t, "retries: 0, breaker: {failures: 2, pause: 1h}")
	r.answerWith("", 503, 200, 500, 503)
	for range 5 {
		r.want(r.call("fetch", getPage), "")
	}
	for tool, input := range map[string]string{"fetch": getPage, "send": postPage} {
		if paused := r.want(r.call(tool, input), api.UpstreamUnavailable, "paused"); paused.RetryAfter < 3000 {
			t.Errorf("the wait is %d", paused.RetryAfter)
		}
	}
	r.wantRequests(5)
	r.handle(nil)
	r.want(r.notify(colleague), "")

	r.restart(files{"toolgate.yaml": settings + "  probe: {http: [{url: UPSTREAM/page}]}\negress: {retries: 0, breaker: {failures: 1, pause: 200ms}}"})
	r.answerWith("", 503, 200)
	r.want(r.call("fetch", getPage), "", "503")
	testkit.Eventually(t, "it is tried again", func() bool { return r.call("fetch", getPage).Code == "" })
	r.want(r.call("fetch", getPage), "", "200")
}

func TestARetryThatSendsNothingDoesNotProlongAPause(t *testing.T) {
	r := upstreamRig(t, "breaker: {failures: 1, pause: 1s}")
	r.handle(hangUp)
	r.want(r.notifyWithKey(colleague, "k"), api.ToolOutcomeUnknown)
	r.handle(nil)
	time.Sleep(time.Second)
	r.want(r.notifyWithKey(colleague, "k"), api.ToolOutcomeUnknown)
	r.want(r.notify("b@corp.example"), "")
}

// keysSeen has the service note the Idempotency-Key of each request, before it answers with next.
func (r *rig) keysSeen(keys *[]string, next http.HandlerFunc) {
	r.handle(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		*keys = append(*keys, request.Header.Get("Idempotency-Key"))
		r.mu.Unlock()
		if next != nil {
			next(w, request)
		}
	})
}

func TestEachWriteHasAnIdempotencyKeyOfTheHosts(t *testing.T) {
	r := upstreamRig(t, "")
	var keys []string
	r.keysSeen(&keys, nil)
	const own = `{"method":"POST","url":"UPSTREAM/page","headers":{"Idempotency-Key":"mine"}}`
	r.want(r.call("send", `{"requests":[`+own+`,`+own+`]}`), "")
	r.want(r.notify(colleague), "")
	r.want(r.notify(colleague), "")
	r.want(r.notifyWithKey(colleague, "k"), "")
	r.clock.Advance(once.Retention + time.Minute)
	r.want(r.notifyWithKey(colleague, "k"), "")
	r.want(r.call("fetch", getPage), "")
	if distinct := slices.Compact(slices.Sorted(slices.Values(keys))); len(distinct) != 6 || keys[4] != keys[5] || keys[6] != "" || slices.Contains(keys, "mine") {
		t.Errorf("got %q", keys)
	}
}

func TestAnOperatorSettlesAWriteOfUnknownOutcome(t *testing.T) {
	r := newRig(t, nil)
	var keys []string
	r.keysSeen(&keys, hangUp)
	lost, kept := r.want(r.notify(colleague), api.ToolOutcomeUnknown), r.want(r.notifyWithKey("b@corp.example", "k"), api.ToolOutcomeUnknown)
	r.keysSeen(&keys, nil)
	unknown, err := once.ListUnsettled(r.node.Store)
	if err != nil || len(unknown) != 2 || unknown[0].Correlation != lost.CorrelationID || unknown[0].Tool != "notification_send" || unknown[0].Writes[0].IdempotencyKey != keys[0] {
		t.Fatalf("got %+v, %v", unknown, err)
	}

	testkit.Must(t, once.Settle(r.node.Ledger, kept.CorrelationID, true, ""))
	for range 2 {
		r.want(r.notifyWithKey("b@corp.example", "k"), api.ToolResultLost)
		r.want(r.notify("b@corp.example"), api.ToolResultLost)
		r.want(r.notifyWithKey("b@corp.example", "new"), api.ToolResultLost)
	}
	r.want(r.notify(colleague), api.ToolOutcomeUnknown)
	r.wantRequests(2)

	testkit.Must(t, once.Settle(r.node.Ledger, lost.CorrelationID, false, ""))
	if once.Settle(r.node.Ledger, lost.CorrelationID, true, "") == nil {
		t.Error("it was settled twice")
	}
	// A try that never leaves must not lose the key that the service has seen.
	r.restart(files{"mail_token": ""})
	r.want(r.notify(colleague), api.SecretUnavailable)
	r.restart(files{"mail_token": canary})
	r.want(r.notifyWithKey(colleague, "added"), "")
	r.want(r.notify(colleague), "")
	if unknown, _ = once.ListUnsettled(r.node.Store); len(keys) != 4 || keys[2] != keys[0] || keys[3] == keys[0] || unknown != nil {
		t.Errorf("got %q and %v", keys, unknown)
	}
}

func TestUnsettledWritesAreBoundedAndKeepTheirRecords(t *testing.T) {
	r := upstreamRig(t, "breaker: {failures: 999}")
	r.want(r.call("calculator", addition), "")
	r.handle(hangUp)
	for i := range 100 {
		r.want(r.notify(fmt.Sprint(i, "@corp.example")), api.ToolOutcomeUnknown)
	}
	r.handle(nil)
	// Those whose process died count too.
	testkit.Must(t, r.node.Store.Write(func(tx *store.Tx) error {
		return tx.Do("UPDATE writes SET state = 'running', deadline = 0 WHERE id = (SELECT MAX(id) FROM writes)")
	}))
	r.want(r.notify(colleague), api.RateLimited, "settle")
	r.want(r.call("send", postPage), "")

	pruned, err := r.node.Prune(t.Context(), r.clock.Now(), nil)
	unknown, _ := once.ListUnsettled(r.node.Store)
	if err != nil || pruned.Removed == 0 || pruned.Write != unknown[0].Correlation || len(unknown[0].Writes) != 1 {
		t.Errorf("got %+v, %v", pruned, err)
	}
	testkit.Must(t, once.Settle(r.node.Ledger, unknown[0].Correlation, true, ""))
	r.want(r.notify(colleague), "")
}

func TestADuplicateOfAWriteThatHasNotLeftYetDoesNotRun(t *testing.T) {
	var r *rig
	var asked atomic.Bool
	// The secret is asked for between the guest's start and its request.
	r = newRig(t, nil, host.WithSecrets(func(context.Context, string) (string, error) {
		if r != nil && r.Host != nil && !asked.Swap(true) {
			r.want(r.direct(staff, "notification_send", mail(colleague)), api.IdempotencyConflict, "running now")
		}
		return canary, nil
	}))
	r.restart(r.edited("toolgate.yaml", "{file: mail_token}", "{}"))
	r.want(r.direct(staff, "notification_send", mail(colleague)), "")
	r.wantRequests(1)
}

func TestAStoredResultIsGivenOnlyToACallerWhoIsStillAllowed(t *testing.T) {
	r := newRig(t, nil)
	r.want(r.notifyWithKey(colleague, "k"), "")
	withheld := func(change files, code api.Code) {
		t.Helper()
		r.restart(change)
		if again := r.want(r.notifyWithKey(colleague, "k"), code); again.Output != nil {
			t.Errorf("got %+v", again)
		}
		r.restart(files{"policies/stop.cedar": "", "toolgate.yaml": settings})
		r.want(r.notifyWithKey(colleague, "k"), "")
	}
	withheld(files{"policies/stop.cedar": `forbid (principal, action, resource);`}, api.PolicyDenied)
	withheld(files{"policies/stop.cedar": `@escalate("security") forbid (principal, action, resource);`}, api.ToolResultLost)
	withheld(r.edited("toolgate.yaml", "/v1/send, methods", "/v2/send, methods"), api.ToolResultLost)
	r.wantRequests(1)
}

func TestALongValueInAGrantIsRecordedAsAKeyedDigest(t *testing.T) {
	f := refundFiles("")
	f["plugins/pay/plugin.yaml"] = strings.Replace(f["plugins/pay/plugin.yaml"], "order: {type: integer}", "order: {type: string}", 1)
	f["toolgate.yaml"] = strings.Replace(f["toolgate.yaml"], "methods: POST}", `methods: POST, fields: {amount: any, order: "{order}"}}`, 1)
	r := newRig(t, f)
	for _, size := range []int{1500, 3000} {
		long := strings.Repeat("x", size)
		r.want(r.call("refund", `{"amount":1,"order":"`+long+`"}`), "")
		if text := r.ledgerText(); strings.Contains(text, long) || strings.Contains(text, capabilities.Digest([]byte(`"`+long+`"`))) {
			t.Errorf("the ledger has %d bytes, or their plain digest", size)
		}
	}
}
