package host_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/approval"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

const partner = "a@partner.example"

func (r *rig) pending() api.Result {
	r.t.Helper()
	return r.want(r.notify(partner), api.ApprovalRequired)
}

// edited returns a workspace file with one text replaced.
func (r *rig) edited(name, from, to string) files {
	content, err := os.ReadFile(r.dir + "/" + name)
	if testkit.Must(r.t, err); !strings.Contains(string(content), from) {
		r.t.Fatalf("%s has no %q", name, from)
	}
	return files{name: strings.Replace(string(content), from, to, 1)}
}

func (r *rig) wantRefused(_ api.Standing, err error) {
	r.t.Helper()
	if !errors.Is(err, approval.ErrRefused) {
		r.t.Errorf("the answer gave %v", err)
	}
}

func TestAnAcknowledgedCallRunsOnce(t *testing.T) {
	r := newRig(t, nil)
	pending := r.pending()
	r.restart(nil)
	r.accept(pending, staff.User)
	r.restart(nil)
	r.wantRequests(0)

	result := r.want(r.notify(partner), "")
	records := r.wantStages(result, "proposal decision approval decision capability effect execution")
	if answer := records[2]; result.CorrelationID != pending.CorrelationID || answer.User != staff.User || answer.Action != "accept" ||
		answer.Reasons[0].Text != "This message leaves the organisation." || answer.Policy != records[1].Policy || records[3].Approval != pending.Approval.ID {
		t.Errorf("the approval is recorded as %+v", answer)
	}
	if again := r.pending(); again.Approval.ID == pending.Approval.ID {
		t.Error("a used approval is asked for again")
	}
	r.wantRefused(r.answer(pending, staff.User, true))
	r.wantRequests(1)
}

func TestRepeatsShareARequestAndRequestsAreCapped(t *testing.T) {
	r := newRig(t, nil)
	first := r.pending()
	if again := r.pending(); again.Approval.ID != first.Approval.ID || again.CorrelationID != first.CorrelationID {
		t.Errorf("a repeat got %+v", again.Approval)
	}
	for i := 1; i < approval.MaxPending; i++ {
		r.want(r.notify(fmt.Sprint(i, partner)), api.ApprovalRequired)
	}
	r.wantStages(r.want(r.notify("one-more-"+partner), api.RateLimited), "proposal decision")
	r.pending()
	r.want(r.over(api.Caller{User: staff.User, Agent: "other"}, "notification_send", mail(partner), nil), api.ApprovalRequired)
	r.clock.Advance(approval.AcknowledgeLifetime)
	r.want(r.notify("one-more-"+partner), api.ApprovalRequired)
}

func TestOnlyTheRightPersonCanAnswer(t *testing.T) {
	r := newRig(t, nil)
	pending := r.pending()
	r.wantRefused(r.answer(pending, "u-2001", true))
	r.wantRefused(r.answer(pending, "u-2001", false))
	r.wantRefused(r.Answer(t.Context(), api.Answer{Approval: pending.Approval.ID, Token: r.token(staff), Accept: true}))
	r.wantRefused(r.Answer(t.Context(), api.Answer{Approval: "apr-none", Token: r.token(api.Caller{User: staff.User}), Accept: true}))
	revoked := r.token(api.Caller{User: staff.User})
	_, err := identity.Revoke(r.node.Ledger, revoked, "")
	testkit.Must(t, err)
	for _, token := range []string{"", "tg_invented", revoked} {
		if _, err := r.Answer(t.Context(), api.Answer{Approval: pending.Approval.ID, Token: token, Accept: true}); !errors.Is(err, identity.ErrInvalid) {
			t.Errorf("a bad token gave %v", err)
		}
	}
	r.wantStages(r.pending(), "proposal decision approval approval approval decision")
	r.wantRequests(0)
}

func TestARejectionHoldsForItsLifetime(t *testing.T) {
	r := newRig(t, nil)
	pending := r.pending()
	r.accept(pending, staff.User)
	_, err := r.answer(pending, staff.User, false)
	testkit.Must(t, err)
	r.wantRefused(r.answer(pending, staff.User, true))
	r.want(r.notify(partner), api.ApprovalRejected)
	r.restart(r.edited("policies/notify.cedar", "leaves the", "goes outside the"))
	r.want(r.notify(partner), api.ApprovalRejected)
	r.clock.Advance(approval.AcknowledgeLifetime)
	r.pending()
	r.wantRequests(0)
}

func TestAnApprovalExpires(t *testing.T) {
	r := newRig(t, nil)
	late := r.pending()
	r.clock.Advance(approval.AcknowledgeLifetime)
	r.wantRefused(r.answer(late, staff.User, true))
	r.accept(r.pending(), staff.User)
	r.clock.Advance(approval.AcknowledgeLifetime)
	r.pending()
	r.wantRequests(0)
}

func TestAnApprovalIsForOneCall(t *testing.T) {
	r := newRig(t, nil)
	r.accept(r.pending(), staff.User)
	r.want(r.notify("b@partner.example"), api.ApprovalRequired)
	r.want(r.call("notification_send", `{"recipient":"`+partner+`","template":"case-update"}`), api.ApprovalRequired)
	for _, other := range []api.Caller{{User: "u-2001", Agent: staff.Agent}, {User: staff.User, Agent: "other"}} {
		r.want(r.over(other, "notification_send", mail(partner), nil), api.ApprovalRequired)
	}
	r.wantRequests(0)
	// The same arguments, written another way, under a policy that changed elsewhere.
	r.restart(files{"policies/probe.cedar": permitProbe})
	r.want(r.call("notification_send", `{ "template": "w\u0065lcome", "recipient": "`+partner+`" }`), "")
}

func TestChangesAfterAnApproval(t *testing.T) {
	for name, c := range map[string]struct {
		file, from, to string
		want           api.Code
	}{
		"the domain is blocklisted": {"policies/entities.json", `"external"`, `"blocklisted"`, api.PolicyDenied},
		"the user leaves":           {"policies/entities.json", `"u-1042"`, `"u-1043"`, api.PolicyDenied},
		"the rule's text":           {"policies/notify.cedar", "leaves the", "goes outside the", api.ApprovalRequired},
		"another rule asks":         {"policies/calculator.cedar", "@id", `@acknowledge("Sure?") forbid (principal, action, resource); @id`, api.ApprovalRequired},
		"the grants":                {"toolgate.yaml", "methods: [POST]", "methods: [POST], max: 9", api.ApprovalRequired},
		"the module":                {"plugins/notify/plugin.wasm", "Your account is ready", "Your account is empty", api.ApprovalRequired},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			r.accept(r.pending(), staff.User)
			r.restart(r.edited(c.file, c.from, c.to))
			r.want(r.notify(partner), c.want)
			r.wantRequests(0)
		})
	}
}

func TestFiftyRepeatsOfOneApprovalRunOnce(t *testing.T) {
	r := newRig(t, files{"policies/sure.cedar": `@acknowledge("Sure?") forbid (principal, action == Action::"calculator", resource);`})
	other, _ := r.open()
	defer other.Close()
	// The calculator has no write to hold, so there the approval alone must stop the rest.
	for tool, input := range map[string]string{"notification_send": mail(partner), "calculator": `{"operation":"add","a":"1","b":"2"}`} {
		r.accept(r.want(r.call(tool, input), api.ApprovalRequired), staff.User)
		results := make([]api.Result, 50)
		var group sync.WaitGroup
		for i := range results {
			group.Go(func() {
				if i%2 == 0 {
					results[i] = r.call(tool, input)
				} else {
					results[i] = other.Call(t.Context(), staff, proposal(tool, input))
				}
			})
		}
		group.Wait()
		runs := 0
		for _, result := range results {
			if result.Status == api.Success && !result.Replayed {
				runs++
			} else if result.Status == api.Error || result.Code == api.HostUnavailable {
				t.Errorf("a repeat gave %+v", result)
			}
		}
		if runs != 1 {
			t.Errorf("%s ran %d times", tool, runs)
		}
	}
	r.wantRequests(1)
}

func TestThreeSlotsNeedThreePeople(t *testing.T) {
	r := newRig(t, files{
		"policies/escalate.cedar": `
			@id("security") @escalate("security") forbid (principal, action == Action::"notification_send", resource);
			@id("legal") @escalate("legal") @reason("Legal must see it.") forbid (principal, action == Action::"notification_send", resource);`,
		"policies/people/entities.json": entities(
			entity("User:asker", "", "Group:security", "Group:legal"), entity("User:both", "", "Group:security", "Group:legal")),
	})
	asker := api.Caller{User: "asker", Agent: "desk"}
	repeat := func() api.Result { return r.over(asker, "notification_send", mail(partner), nil) }
	pending := r.want(repeat(), api.ApprovalRequired, "group security", "group legal", "user asker")
	if pending.Outcome != api.Escalate || time.Until(pending.Approval.Expires) < 23*time.Hour {
		t.Errorf("got %+v, %+v", pending, pending.Approval)
	}
	r.wantRefused(r.answer(pending, staff.User, true))
	// The asker is in both groups, and still only acknowledges.
	r.accept(pending, "asker")
	r.wantRefused(r.answer(pending, "asker", true))
	r.accept(pending, "both")
	r.wantRefused(r.answer(pending, "both", true))
	r.want(repeat(), api.ApprovalRequired)
	r.wantRequests(0)

	// Only security's slot is open to u-2001, so the one in both groups moves over to legal's.
	if standing, err := r.answer(pending, "u-2001", true); err != nil || standing.State != "accepted" {
		t.Fatalf("got %+v, %v", standing, err)
	}
	r.want(repeat(), "")
	r.wantRequests(1)

	r.accept(r.want(repeat(), api.ApprovalRequired), "asker", "both", "u-2001")
	r.restart(r.edited("policies/entities.json", `"u-2001"`, `"u-2002"`))
	r.want(repeat(), api.ApprovalRequired)
	r.wantRequests(1)
}
