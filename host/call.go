package host

import (
	"context"
	"errors"
	"time"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/effect"
	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/tracing"
	"github.com/toolgate/toolgate/host/internal/usage"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// Call takes a proposal down the whole path: Authorize, then Execute. Whatever
// happens, it is in the Result, and in the ledger before the Result is returned.
func (h *Host) Call(ctx context.Context, caller api.Caller, proposal api.Proposal) api.Result {
	return h.govern(ctx, caller, proposal, func(ctx context.Context, c *call) error {
		capability, err := c.authorize(ctx)
		if err != nil || c.proposal.DryRun {
			return err
		}
		return take(ctx, step{"verify", c.verify(capability)}, step{"redeem", c.redeem}, step{"run", c.run})
	})
}

// Authorize decides a proposal. A capability lets its holder execute it once, within two minutes: this
// Host, or whoever has the caller's Key. Only a success has one, and not a dry run or a replayed write.
func (h *Host) Authorize(ctx context.Context, caller api.Caller, proposal api.Proposal) (capability string, result api.Result) {
	result = h.govern(ctx, caller, proposal, func(ctx context.Context, c *call) (err error) {
		capability, err = c.authorize(ctx)
		return err
	})
	if result.Status != api.Success {
		capability = ""
	}
	return capability, result
}

// Execute runs the proposal that a capability was issued for, if policy still allows it, and spends the capability.
func (h *Host) Execute(ctx context.Context, caller api.Caller, proposal api.Proposal, capability string) api.Result {
	return h.govern(ctx, caller, proposal, func(ctx context.Context, c *call) error {
		if c.presented = true; c.proposal.DryRun {
			return stopf(api.InputInvalid, "a dry run has nothing to execute")
		}
		return take(ctx,
			step{"verify", c.verify(capability)},
			step{"decide", c.decide},
			step{"narrow", c.narrow},
			step{"confirm", c.confirm}, // that the capability covers this decision too
			step{"redeem", c.redeem},
			step{"run", c.run},
		)
	})
}

func (c *call) authorize(ctx context.Context) (capability string, err error) {
	if err := take(ctx,
		step{"decide", c.decide},   // the host's facts, the agent's labels and usage, and policy
		step{"narrow", c.narrow},   // the grants, for this call alone
		step{"consult", c.consult}, // people, if policy asks for them
	); err != nil {
		return "", err
	} else if c.proposal.DryRun {
		return "", c.limits.Check(c.Store)
	}
	_, span := tracing.Step(ctx, "issue")
	defer span.End()
	return c.issue()
}

// govern is the one door: it takes a call along a path, under one version of the workspace, and records how it ended.
func (h *Host) govern(ctx context.Context, caller api.Caller, proposal api.Proposal, path func(context.Context, *call) error) (result api.Result) {
	if !h.enter() {
		return api.Result{Status: api.Blocked, Code: api.HostUnavailable, Message: ErrClosed.Error()}
	}
	defer h.leave()
	c := &call{caller: withAgent(caller), proposal: proposal, stage: ledger.Decision}
	c.proposal.DryRun = proposal.DryRun || h.node.Rehearses()
	ctx, observed := h.observe(ctx, c)
	defer func() { observed(result) }()

	var err error
	c.Version, err = h.node.Enter()
	defer c.Leave()
	c.journal, c.began = ledger.NewJournal(c.Ledger), c.Store.Now().UTC()
	if _, behind := errors.AsType[*node.BehindError](err); behind {
		return c.finish(ctx, c.adopt(policy.OutOfDate(err)))
	} else if err != nil {
		return c.giveUp(err)
	}
	if c.ring, err = c.Ring(); keys.Unavailable(err) {
		return c.finish(ctx, &stop{code: api.HostUnavailable, message: KeyUnavailable, detail: err.Error()})
	} else if err != nil {
		return c.giveUp(err)
	}
	// The registry, the arguments, the resources.
	if err = take(ctx, step{"read", c.read}); err == nil {
		err = c.untilSettled(func() error { return path(ctx, c) })
	}
	return c.finish(ctx, err)
}

// A call is one proposal on its way. Each step fills in the fields that the next ones need.
type call struct {
	*node.Version
	caller   api.Caller
	proposal api.Proposal
	began    time.Time
	journal  *ledger.Journal
	// stage is that of the record that ends the call, or "" if that record is made.
	stage ledger.Stage
	// introduced is set once the journal needs no record of the proposal.
	introduced bool
	// presented marks a capability that has been outside the host.
	presented bool

	ring      *keys.Ring
	tool      *workspace.Tool
	arguments *registry.Arguments
	resources []types.EntityUID
	limits    usage.Limits
	charges   []usage.Charge
	// write is nil for a call that may be repeated.
	write *once.Write
	// replayed is the earlier write that answers this one.
	replayed *once.Earlier
	// undelivered is the write whose stored result this call is about to return.
	undelivered *once.Write

	attempt
}

// An attempt is what a call finds from its decision on. It starts anew if other calls overtake that decision.
type attempt struct {
	facts    types.EntityGetter
	history  policy.History
	decision policy.Decision
	plugin   sandbox.Plugin
	grants   capabilities.Grants
	approval string
	claims   *capabilities.Claims
	// gives are the labels of its result, and carries those of all that its guest may know.
	gives, carries []string

	// id is set once its spending is queued, and spent once that is committed.
	id       string
	spent    bool
	reserved usage.Reservation

	effects *effect.Call
	started time.Time

	result api.Result
}
