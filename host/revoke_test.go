package host_test

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/revoke"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func claimsOf(t *testing.T, capability string) (claims capabilities.Claims) {
	testkit.Must(t, json.Unmarshal(payloadOf(t, capability), &claims))
	return claims
}

// revoke does so as another process would.
func (r *rig) revoke(kind revoke.Kind, name string) (lift func()) {
	r.t.Helper()
	l, err := r.node.Keys.Ledger(r.database())
	testkit.Must(r.t, err)
	subject := revoke.Subject{Kind: kind, Name: name}
	testkit.Must(r.t, revoke.Revoke(l, subject, time.Time{}, ""))
	return func() { testkit.Must(r.t, revoke.Lift(l, subject, "")) }
}

func TestARevocationHoldsAtTheNextCallAndTheNextHostFunction(t *testing.T) {
	caller := api.Caller{User: staff.User, Agent: staff.Agent, Token: "a-jti"}
	for kind, name := range map[revoke.Kind]string{
		revoke.Capability: "", revoke.Token: caller.Token, revoke.User: caller.User, revoke.Agent: caller.Agent, revoke.Tool: "send", revoke.Plugin: "probe",
	} {
		t.Run(string(kind), func(t *testing.T) {
			r := upstreamRig(t, "")
			twice := proposal("send", r.fill(`{"requests":[{"url":"UPSTREAM/page"},{"method":"POST","url":"UPSTREAM/page"}],"lenient":true}`))
			running, _ := r.Authorize(t.Context(), caller, twice)
			waiting, _ := r.Authorize(t.Context(), caller, twice)
			var lift func()
			r.want(r.stall(func() api.Result { return r.Execute(t.Context(), caller, twice, running) }, func() {
				if kind == revoke.Capability {
					r.revoke(kind, claimsOf(t, running).ID)
					name = claimsOf(t, waiting).ID
				}
				lift = r.revoke(kind, name)
			}), api.EgressDenied, "revoked this "+string(kind))

			// A new token does not save the capabilities of the old one.
			r.want(r.Execute(t.Context(), staff, twice, waiting), api.Revoked)
			if kind != revoke.Capability {
				r.want(r.Call(t.Context(), caller, twice), api.Revoked, string(kind))
				if tools, err := r.Tools(t.Context(), caller); err != nil || slices.ContainsFunc(tools, func(tool api.Tool) bool { return tool.Name == "send" }) {
					t.Errorf("it is still listed: %v", err)
				}
			}
			r.want(r.direct(api.Caller{User: "u-2001", Agent: "other"}, "calculator", addition), "")
			r.wantRequests(1)
			lift()
			r.want(r.Execute(t.Context(), caller, twice, waiting), "")
		})
	}
}

func TestARevokedTokenStopsItsCallInProgress(t *testing.T) {
	r := upstreamRig(t, "")
	r.session(staff)
	r.want(r.stall(func() api.Result { return r.call("fetch", getPage) }, func() {
		tokens, err := identity.List(r.node.Store)
		testkit.Must(t, err)
		_, err = identity.Revoke(r.node.Ledger, tokens[0].ID, "")
		testkit.Must(t, err)
	}), api.EgressDenied, "revoked this token")
}

func TestARevokedPersonsAnswerDoesNotCount(t *testing.T) {
	r := newRig(t, refundFiles(""))
	r.accept(r.want(r.refund("600"), api.ApprovalRequired), "u-2001")
	r.revoke(revoke.User, "u-2001")
	if _, err := r.answer(r.want(r.refund("600"), api.ApprovalRequired), "u-2001", true); !errors.Is(err, identity.ErrInvalid) {
		t.Errorf("got %v", err)
	}
	r.wantRequests(0)
}

func TestRotationFailsNoCall(t *testing.T) {
	r := newRig(t, nil)
	other, _ := r.open()
	defer other.Close()
	caller, p := api.Caller{User: staff.User, Key: "a-thumbprint"}, proposal("calculator", addition)
	authorize := func() string {
		capability, _ := r.Authorize(t.Context(), caller, p)
		return capability
	}
	header := func(capability string) string { return strings.Split(capability, ".")[0] }
	var done atomic.Bool
	var calls sync.WaitGroup
	calls.Go(func() {
		for ; !done.Load(); time.Sleep(time.Millisecond) {
			if result := other.Execute(t.Context(), caller, p, authorize()); result.Code != "" {
				t.Errorf("got %+v", result)
			}
		}
	})
	old := []string{authorize(), authorize()}
	_, err := r.node.Keys.Rotate(r.node.Ledger, false)
	done.Store(true)
	calls.Wait()
	if testkit.Must(t, err); header(authorize()) == header(old[0]) {
		t.Error("the old key still signs")
	}
	r.want(other.Execute(t.Context(), caller, p, old[0]), "")

	_, err = r.node.Keys.Rotate(r.node.Ledger, true)
	testkit.Must(t, err)
	r.want(other.Execute(t.Context(), caller, p, old[1]), api.Code(capabilities.ErrSignature.Code))
	r.want(other.Execute(t.Context(), caller, p, authorize()), "")
}

func TestWithoutTheSigningKeyNothingRunsAndServiceResumes(t *testing.T) {
	r := newRig(t, nil)
	key := r.path(".toolgate/root.key")
	saved := testkit.ReadFile(t, key)
	putBack := func() error { return os.WriteFile(key, []byte(saved), 0o600) }
	for _, c := range []struct{ lose, mend func() error }{
		{func() error { return os.Remove(key) }, putBack},
		{func() error { return os.WriteFile(key, []byte(testkit.RootKey), 0o600) }, putBack},
		{func() error {
			return r.node.Store.Write(func(tx *store.Tx) error { return tx.Do("UPDATE signers SET sealed = $1", []byte("junk")) })
		}, func() error {
			_, err := r.node.Keys.Rotate(r.node.Ledger, true)
			return err
		}},
	} {
		sent := len(r.requests())
		testkit.Must(t, c.lose())
		testkit.Eventually(t, "it is not ready", func() bool { return r.node.Ready() != nil })
		r.wantStages(r.want(r.notify(colleague), api.HostUnavailable, "signing key is unavailable"), "proposal decision")
		r.wantRequests(sent)
		testkit.Must(t, c.mend())
		testkit.Eventually(t, "it is ready", func() bool { return r.node.Ready() == nil })
		r.want(r.notify(colleague), "")
	}
}

func TestARevokedCallerIsToldOfItsWriteAndGetsNoOutput(t *testing.T) {
	r := upstreamRig(t, "")
	send := func() api.Result { return r.direct(staff, "send", postPage) }
	var lift func()
	if result := r.want(r.stall(send, func() { lift = r.revoke(revoke.User, staff.User) }), api.ToolResultLost, "200", "revoked"); result.Output != nil {
		t.Errorf("got %s", result.Output)
	}
	lift()
	r.want(send(), api.ToolResultLost, "nothing was sent now")
	r.wantRequests(1)
}
