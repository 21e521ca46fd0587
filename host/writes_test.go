package host_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

const colleague = "a@corp.example"

func (r *rig) notifyWithKey(recipient, key string) api.Result {
	r.t.Helper()
	return r.over(staff, "notification_send", mail(recipient), mcp.Meta{"toolgate/idempotency_key": key})
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestAWriteThatTimesOutIsNeverSentAgain(t *testing.T) {
	r := newRig(t, files{"toolgate.yaml": settings + "    limits: {timeout: 2s}\n"})
	r.handle(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	r.wantStages(r.want(r.notify(colleague), api.ToolOutcomeUnknown), "proposal decision capability effect execution")
	r.handle(nil)
	r.restart(nil)
	r.want(r.notify(colleague), api.ToolOutcomeUnknown, "nothing was sent now")
	r.want(r.notifyWithKey(colleague, "new"), api.ToolOutcomeUnknown)
	r.wantRequests(1)

	r.want(r.notify("b@corp.example"), "")
	r.clock.Advance(10 * once.Retention)
	testkit.Must(t, r.node.Store.Write(node.Sweep))
	r.want(r.notify(colleague), api.ToolOutcomeUnknown)
}

func TestAKeyedOrApprovedWriteWithNoAnswerIsNeverSentAgain(t *testing.T) {
	r := newRig(t, nil)
	r.handle(hangUp)
	r.want(r.notifyWithKey(colleague, "k"), api.ToolOutcomeUnknown)
	r.handle(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) })
	r.accept(r.pending(), staff.User)
	r.want(r.notify(partner), api.ToolOutcomeUnknown)
	r.handle(nil)
	for _, retry := range []api.Result{r.notifyWithKey(colleague, "k"), r.notifyWithKey(colleague, "other"), r.notify(colleague), r.notify(partner)} {
		r.want(retry, api.ToolOutcomeUnknown)
	}
	r.wantRequests(2)
}

func TestAWriteThatNeverLeftMayBeRetried(t *testing.T) {
	r := newRig(t, nil)
	r.upstream.Close()
	for range 2 {
		if result := r.want(r.notifyWithKey(colleague, "k"), api.ToolFailed); result.Replayed {
			t.Error("the failure used up the key")
		}
	}
}

func TestIdempotencyKeys(t *testing.T) {
	r := newRig(t, nil)
	first := r.want(r.notifyWithKey(colleague, "k"), "")
	if again := r.want(r.notifyWithKey(colleague, "k"), "", string(first.Output)); !again.Replayed || first.Replayed {
		t.Errorf("got %+v, and then %+v", first, again)
	}
	r.want(r.notifyWithKey("b@corp.example", "k"), api.IdempotencyConflict)
	r.wantRequests(1)

	r.want(r.notifyWithKey(colleague, "other"), "")
	r.want(r.over(api.Caller{User: "u-2001", Agent: "desk"}, "notification_send", mail(colleague), mcp.Meta{"toolgate/idempotency_key": "k"}), "")
	// With no key, a write whose result was delivered is done with.
	r.want(r.notify(colleague), "")
	r.want(r.notify(colleague), "")
	r.wantRequests(5)
}

func TestALeavingClientDoesNotCancelAWrite(t *testing.T) {
	r := newRig(t, nil)
	r.session(staff)
	ctx, leave := context.WithCancel(t.Context())
	var meanwhile api.Result
	r.handle(func(http.ResponseWriter, *http.Request) {
		leave()
		meanwhile = r.notify(colleague)
	})
	r.want(r.Call(ctx, staff, proposal("notification_send", mail(colleague))), "")
	r.want(meanwhile, api.IdempotencyConflict, "running now")
	r.handle(nil)
	if retry := r.want(r.notify(colleague), "", "Welcome"); !retry.Replayed {
		t.Error("the retry does not say that it is a replay")
	}
	r.wantRequests(1)
	r.want(r.notify(colleague), "")
	r.wantRequests(2)

	r.want(r.Call(ctx, staff, proposal("notification_send", mail(colleague))), api.ToolFailed, "cancelled")
	r.wantRequests(2)

	// A retry may also drop the key.
	ctx, leave = context.WithCancel(t.Context())
	r.handle(func(http.ResponseWriter, *http.Request) { leave() })
	keyed := proposal("notification_send", mail(colleague))
	keyed.IdempotencyKey = "k"
	r.want(r.Call(ctx, staff, keyed), "")
	r.want(r.notify(colleague), "")
	r.want(r.notifyWithKey(colleague, "k"), "")
	r.wantRequests(3)
	r.want(r.notify(colleague), "")
	r.wantRequests(4)
}

// Clients give up by hanging up, or by sending a cancellation and ignoring the answer.
func TestAnHTTPClientThatGivesUpAndRetriesWritesOnce(t *testing.T) {
	for _, how := range []string{"hangs up", "cancels"} {
		t.Run(how, func(t *testing.T) {
			r := newRig(t, nil)
			token := r.token(staff)
			post := func(ctx context.Context, body string) {
				request, _ := http.NewRequestWithContext(ctx, http.MethodPost, r.front.URL+"/mcp", strings.NewReader(`{"jsonrpc":"2.0",`+body+`}`))
				request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {"2025-06-18"}}
				if response, err := testkit.Bearer(token).RoundTrip(request); err == nil {
					_ = response.Body.Close()
				}
			}
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			r.handle(func(http.ResponseWriter, *http.Request) {
				if how == "cancels" {
					post(ctx, `"method":"notifications/cancelled","params":{"requestId":7}`)
				} else {
					hangUp()
				}
				time.Sleep(500 * time.Millisecond) // For the news to reach the host.
			})
			post(ctx, `"id":7,"method":"tools/call","params":{"name":"notification_send","arguments":`+mail(colleague)+`}`)
			retry := r.notifyWithKey(colleague, "added")
			for ; retry.Code == api.IdempotencyConflict; retry = r.notifyWithKey(colleague, "added") {
				time.Sleep(50 * time.Millisecond)
			}
			if r.want(retry, ""); !retry.Replayed {
				t.Error("the retry is not a replay")
			}
			r.want(r.notifyWithKey(colleague, "added"), "")
			r.wantRequests(1)
		})
	}
}

func TestAWriteWhoseEndCannotBeRecordedIsUnknown(t *testing.T) {
	r := newRig(t, nil)
	r.handle(func(http.ResponseWriter, *http.Request) { r.breakLedger() })
	unknown := r.want(r.notify(colleague), api.ToolOutcomeUnknown)
	// This is also what a host that was killed leaves behind.
	r.stop()
	r.renameRecords("broken", "record")
	r.handle(nil)
	r.restart(nil)
	r.wantStages(api.Result{CorrelationID: unknown.CorrelationID}, "proposal decision capability effect")
	r.want(r.notify(colleague), api.IdempotencyConflict)
	r.clock.Advance(time.Hour)
	r.want(r.notify(colleague), api.ToolOutcomeUnknown)
	r.wantRequests(1)
}

func TestAnEndingIsRecordedWhenTheStoreIsBack(t *testing.T) {
	r := newRig(t, nil)
	r.handle(func(http.ResponseWriter, *http.Request) { r.breakLedger() })
	unknown := r.want(r.notify(colleague), api.ToolOutcomeUnknown)
	r.renameRecords("broken", "record")
	testkit.Eventually(t, "it is recorded", func() bool { return len(r.records(unknown.CorrelationID)) > 4 })
	r.wantStages(unknown, "proposal decision capability effect execution")
	r.want(r.notify(colleague), api.ToolOutcomeUnknown)
	r.wantRequests(1)
}

func TestWhatAGuestDoesAfterAWrite(t *testing.T) {
	r := newRig(t, files{
		"toolgate.yaml":        settings + "  probe: {http: [{url: UPSTREAM/one, methods: [GET, POST]}, {url: UPSTREAM/many, methods: [POST], max: 5}]}\n",
		"policies/probe.cedar": permitProbe,
	})
	const one, many = `{"method":"POST","url":"UPSTREAM/one"}`, `{"method":"POST","url":"UPSTREAM/many"}`
	if r.want(r.call("fetch", `{"requests":[`+one+`]}`), api.EgressDenied); !strings.Contains(r.logged(), "this is a read tool") {
		t.Errorf("the log has %s", r.logged())
	}
	r.wantRequests(0)
	r.want(r.call("send", `{"requests":[`+one+`,`+one+`]}`), api.EgressDenied, "as many such requests", "was sent, and answered")
	r.want(r.call("send", `{"requests":[`+one+`],"then":"exit"}`), api.ToolOutcomeUnknown, "answered with status 200")
	r.wantRequests(2)
	// The guest swallows the error, tries again, and reports success.
	r.handle(hangUp)
	r.want(r.call("send", `{"requests":[`+many+`,`+many+`],"lenient":true}`), api.ToolOutcomeUnknown)
	r.wantRequests(3)
}

func TestAReplayedCapabilityFreesNoKey(t *testing.T) {
	r := newRig(t, nil)
	r.handle(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	send := proposal("notification_send", mail(colleague))
	capability, _ := r.Authorize(t.Context(), staff, send)
	r.want(r.Execute(t.Context(), staff, send, capability), api.ToolOutcomeUnknown)
	r.want(r.Execute(t.Context(), staff, send, capability), "capability.replayed")
	r.want(r.Call(t.Context(), staff, send), api.ToolOutcomeUnknown, "nothing was sent now")
	r.wantRequests(1)
}
