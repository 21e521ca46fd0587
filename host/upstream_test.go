package host_test

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/once"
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
	}
	r.want(r.notify(colleague), api.ToolOutcomeUnknown)
	r.wantRequests(2)

	testkit.Must(t, once.Settle(r.node.Ledger, lost.CorrelationID, false, ""))
	if once.Settle(r.node.Ledger, lost.CorrelationID, true, "") == nil {
		t.Error("it was settled twice")
	}
	r.want(r.notifyWithKey(colleague, "added"), "")
	r.want(r.notify(colleague), "")
	if unknown, _ = once.ListUnsettled(r.node.Store); len(keys) != 4 || keys[2] != keys[0] || keys[3] == keys[0] || unknown != nil {
		t.Errorf("got %q and %v", keys, unknown)
	}
}

func TestAStoredResultIsGivenOnlyToACallerWhoIsStillAllowed(t *testing.T) {
	r := newRig(t, nil)
	r.want(r.notifyWithKey(colleague, "k"), "")
	r.restart(files{"policies/stop.cedar": `forbid (principal, action, resource);`})
	if again := r.want(r.notifyWithKey(colleague, "k"), api.PolicyDenied); again.Replayed || again.Output != nil {
		t.Errorf("got %+v", again)
	}
}
