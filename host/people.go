package host

import (
	"context"
	"encoding/json"
	"fmt"
	"path"

	"github.com/cedar-policy/cedar-go"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/approval"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/revoke"
	"github.com/toolgate/toolgate/host/internal/store"
)

// consult lets the call go on if every person that policy asks for has
// accepted it. Otherwise it finds or opens the request, and stops the call.
func (c *call) consult(ctx context.Context) error {
	needed := slotsFor(c.decision)
	// Nobody is asked about a write that could not run.
	if c.write != nil && (len(needed) > 0 || c.proposal.DryRun) {
		if err := c.write.Check(c.Store); err != nil {
			return err
		}
	}
	if len(needed) == 0 {
		return nil
	}
	binding, err := c.approvalBinding()
	if err != nil {
		return err
	}
	request, err := approval.Find(c.Store, binding)
	if err != nil {
		return err
	}
	if request != nil {
		member, err := membership(ctx, c.Version, request.Approvers())
		if err != nil {
			return c.adopt(policy.FactsUnavailable(err))
		}
		if request.State == approval.Rejected || request.Covers(needed, member) {
			return c.join(request, needed)
		}
	}
	if c.proposal.DryRun {
		return c.wait(nil, needed)
	}
	return c.open(binding, needed, request)
}

func slotsFor(decision policy.Decision) (slots []approval.Slot) {
	for _, rule := range decision.Rules {
		if rule.Outcome == api.Acknowledge || rule.Outcome == api.Escalate {
			ask := api.Ask{Rule: rule.ID, Kind: rule.Outcome, Group: rule.Group, Text: rule.Text}
			slots = append(slots, approval.Slot{Ask: ask, Digest: rule.Digest})
		}
	}
	return slots
}

// approvalBinding names all that an approval is for. Policy is left out, so
// that a change to some other rule does not void it.
func (c *call) approvalBinding() (string, error) {
	b := c.binding()
	encoded, err := json.Marshal([]any{"approval", b.User, b.Actor, b.Tool, b.Module, b.Resources, b.Arguments, c.grants})
	return c.Digest(encoded), err
}

// join continues the story of an earlier request, under its correlation id.
func (c *call) join(request *approval.Request, needed []approval.Slot) error {
	if c.approval = request.ID; !c.proposal.DryRun {
		c.journal.Correlation = request.CorrelationID
		// The proposal is on record, and only new notes would add to it.
		c.introduced = c.proposal.Notes == api.Notes{}
	}
	if request.State == approval.Rejected {
		return stopf(api.ApprovalRejected, "%s rejected this call", request.RejectedBy)
	}
	if unanswered := request.Unanswered(needed); len(unanswered) > 0 {
		return c.wait(request, unanswered)
	}
	return nil
}

// open stores a new request, in one transaction with the records that explain it.
func (c *call) open(binding string, needed []approval.Slot, stale *approval.Request) error {
	draft := approval.Request{
		CorrelationID: c.journal.Correlation,
		User:          c.caller.User,
		Agent:         c.caller.Agent,
		Tool:          c.tool.Name,
		Resources:     c.resourceNames(),
		Input:         c.arguments.Redacted(len(c.arguments.Canonical), c.Digest),
		Policy:        c.Workspace.Policy.Digest,
		Slots:         needed,
		Destinations:  destinations(c.grants),
		Labels:        c.history.Labels,
		Usage:         c.history.Usage,
	}
	c.introduce()
	var pending error
	c.journal.With(func(tx *store.Tx) error {
		request, err := approval.Open(tx, binding, draft, stale)
		if err != nil {
			return err
		}
		c.approval, c.journal.Correlation = request.ID, request.CorrelationID
		pending = c.wait(request, needed)
		c.journal.Add(c.conclude(pending))
		return nil
	})
	if err := c.journal.Commit(); err != nil {
		return err
	}
	c.stage = ""
	return pending
}

// destinations tells an approver what a call can reach.
func destinations(grants capabilities.Grants) (places []string) {
	access := map[bool]string{false: "to read", true: "to write"}
	for _, g := range grants.HTTP {
		places = append(places, g.URL)
	}
	for _, g := range grants.Files {
		places = append(places, fmt.Sprintf("the folder %s, %s", path.Join(g.Folder, path.Join(g.Below...)), access[g.Write]))
	}
	for _, g := range grants.SQL {
		places = append(places, fmt.Sprintf("the statement %s.%s, %s", g.Database, g.Statement, access[g.Write]))
	}
	if grants.State != nil {
		places = append(places, "the plugin's own state, "+access[grants.State.Write])
	}
	return places
}

// wait stops the call until the slots are filled. A dry run may have no request.
func (c *call) wait(request *approval.Request, slots []approval.Slot) error {
	if c.proposal.DryRun {
		c.result.Asks = approval.Asks(slots)
	}
	if request != nil {
		c.result.Approval = &api.Approval{
			ID:      request.ID,
			URL:     c.PublicURL() + "/approvals/" + request.ID,
			Command: c.Command("approvals accept " + request.ID),
			Expires: request.Expires,
		}
	}
	if request == nil {
		return stopf(api.ApprovalRequired, "this call would wait for %s; as it is a dry run, nobody was asked", approval.Awaited(slots, c.caller.User))
	}
	return stopf(api.ApprovalRequired, "this call waits for %s; once it is accepted, repeat the same call", approval.Awaited(slots, c.caller.User))
}

// Answer accepts or rejects a pending call as the person whose token it has.
// It runs nothing: the agent repeats the call, and policy is evaluated again.
func (h *Host) Answer(ctx context.Context, answer api.Answer) (api.Standing, error) {
	if !h.enter() {
		return api.Standing{}, ErrClosed
	}
	defer h.leave()
	v, err := h.node.Enter()
	defer v.Leave()
	if err != nil {
		return api.Standing{}, err
	}
	person, err := h.node.Person(answer.Token)
	if err != nil {
		return api.Standing{}, err
	}
	request, err := approval.Get(h.node.Store, answer.Approval)
	if err != nil {
		return api.Standing{}, err
	}
	member, err := membership(ctx, v, append(request.Approvers(), person.User))
	if err != nil {
		return api.Standing{}, fmt.Errorf("read the facts: %w", err)
	}
	if request, err = approval.Answer(h.node.Ledger, request.ID, person, answer.Accept, member); err != nil {
		return api.Standing{}, err
	}
	standing := api.Standing{State: string(request.State)}
	if request.State == approval.Pending {
		standing.Awaiting = approval.Asks(request.Unanswered(request.Slots))
	}
	return standing, nil
}

func membership(ctx context.Context, v *node.Version, users []string) (approval.Membership, error) {
	facts, err := v.Facts(ctx, func() (roots []cedar.EntityUID) {
		for _, user := range users {
			roots = append(roots, policy.User(user))
		}
		return roots
	})
	return func(user, group string) bool {
		return policy.InGroup(facts, user, group) && v.Revoked(revoke.Subject{Kind: revoke.User, Name: user}) == nil
	}, err
}
