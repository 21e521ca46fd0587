package host

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/approval"
	"github.com/toolgate/toolgate/host/internal/effect"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
	"github.com/toolgate/toolgate/host/internal/store"
)

// redeem verifies a capability against the call, and queues its spending. The
// journal is committed before anything leaves the sandbox, so a call with no
// effect, under a capability that nobody else has seen, needs only one commit.
func (c *call) redeem(capability string) error {
	c.stage = ledger.Capability
	if err := c.findModule(); err != nil {
		return err
	}
	claims, err := c.Verifier.Verify(capability, c.binding(), c.Store.Now())
	if err != nil {
		return err
	}
	c.journal.Correlation, c.introduced = claims.Correlation, true
	c.result.Outcome, c.result.Reasons = api.Outcome(claims.Outcome), nil
	for _, reason := range claims.Reasons {
		c.result.Reasons = append(c.result.Reasons, api.Reason(reason))
	}
	c.effects = &effect.Call{
		Services: &c.Services, Claims: claims, Journal: c.journal,
		Source: c.tool.From.Module, Databases: c.tool.From.Databases, Limits: c.tool.From.Limits,
		Discreet: c.tool.HasWriteOnly, ReadOnly: c.tool.Effect == api.Read,
	}
	if c.write != nil {
		c.write.Attempt = ledger.NewID()
	}
	c.journal.With(func(tx *store.Tx) error { return c.spend(tx, claims) })

	// Another call could hold the same authority, or it could expire before the commit.
	if c.presented || len(claims.Approvals) > 0 || c.plugin.Limits.Timeout > capabilities.Lifetime/4 {
		return c.journal.Commit()
	}
	return nil
}

// spend uses up the capability, its approvals and the write's key, all or none.
func (c *call) spend(tx *store.Tx, claims *capabilities.Claims) error {
	spend := once.SpendUnseen
	if c.presented {
		spend = once.Spend
	}
	if err := spend(tx, claims); err != nil {
		return err
	}
	for _, id := range claims.Approvals {
		if err := approval.Spend(tx, id); err != nil {
			return err
		}
	}
	if c.write == nil {
		return nil
	}
	return c.write.Begin(tx, claims.Correlation, c.plugin.Limits.Timeout+capabilities.Lifetime)
}

// run runs the guest. The caller can cancel it until a write is about to leave.
func (c *call) run(ctx context.Context) error {
	c.stage, c.started = ledger.Execution, c.Store.Now().UTC()
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	detach := context.AfterFunc(ctx, cancel)
	defer detach()
	if ctx.Err() != nil {
		cancel()
	}
	c.effects.Detach = func() { detach() }

	output, err := c.Sandbox.Run(detached, sandbox.Job{Plugin: c.plugin, Export: c.tool.Export, Input: c.arguments.Canonical}, c.effects)
	c.effects.Close()
	if err == nil {
		if c.result.Output, err = c.tool.Result(c.Secrets.Scrub(output)); err != nil {
			err = &sandbox.Error{Kind: sandbox.Trapped, Message: err.Error()}
		}
	}
	return c.account(err)
}

var failureCodes = map[sandbox.Kind]api.Code{
	sandbox.Failed: api.ToolFailed, sandbox.Trapped: api.ToolFailed, sandbox.Unusable: api.ToolFailed, sandbox.Cancelled: api.ToolFailed,
	sandbox.TimedOut: api.ToolTimeout, sandbox.OverLimit: api.ToolLimit, sandbox.Busy: api.HostUnavailable,
}

// account says how a run ended, in the light of what left the sandbox.
func (c *call) account(err error) error {
	if act := c.effects.Unanswered(); act != nil {
		if refused := c.effects.Refused; refused != nil && refused.OverLimit && refused.Deed == act.Deed {
			return outcomeUnknown(fmt.Sprintf("%v was sent, and %s", act.Deed, refused.Reason))
		}
		return outcomeUnknown(fmt.Sprintf("%v was sent, and its answer did not come", act.Deed))
	}
	if err == nil {
		return nil
	}
	ending, orderly := c.classify(err)
	wrote := c.effects.Wrote()
	switch {
	case ending == nil:
		return err
	case wrote == nil:
		return ending
	case !orderly:
		return outcomeUnknown(fmt.Sprintf("%v was %s, and then %s", wrote.Deed, wrote.Outcome, ending.message))
	}
	ending.message += fmt.Sprintf(" (%v was %s)", wrote.Deed, wrote.Outcome)
	return ending
}

// classify gives a failed run its code, or nil if the store ended it. A run is
// orderly if the tool itself finished, and so has said what became of its work.
func (c *call) classify(err error) (ending *stop, orderly bool) {
	if unavailable, ok := errors.AsType[*secret.UnavailableError](err); ok {
		return &stop{api.SecretUnavailable, "the secret " + unavailable.Name + " is unavailable, so the request was not sent", err.Error()}, false
	}
	if refusal, ok := errors.AsType[*grant.Refusal](err); ok {
		return stopf(refusal.Code(), "the tool was stopped after many refusals: %v", err), false
	}
	failure, ok := errors.AsType[*sandbox.Error](err)
	if !ok {
		return nil, false
	}
	ending = &stop{code: failureCodes[failure.Kind], message: failure.Message}
	if refused := c.effects.Refused; refused != nil && ending.code == api.ToolFailed {
		if ending.code = refused.Code(); !strings.Contains(ending.message, refused.Error()) {
			ending.message += " (before that, " + refused.Error() + ")"
		}
	}
	return ending, failure.Kind == sandbox.Failed
}

func outcomeUnknown(what string) *stop {
	return stopf(api.ToolOutcomeUnknown, "the write may or may not have happened: %s. It will not be sent again for %d hours; check with the service",
		what, once.Retention/time.Hour)
}
