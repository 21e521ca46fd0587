package host

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/approval"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/revoke"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/tracing"
	"github.com/toolgate/toolgate/host/internal/usage"
)

// A stop ends a call with a code. Its detail is for the operator alone.
type stop struct {
	code            api.Code
	kind            api.Kind
	message, detail string
	retryAfter      time.Duration
}

func (s *stop) Error() string { return s.message }

func stopf(code api.Code, format string, args ...any) *stop {
	return &stop{code: code, message: fmt.Sprintf(format, args...)}
}

// finish makes the result of a call that ended with err, and commits the
// journal. Nothing is returned that the ledger does not know of.
func (c *call) finish(ctx context.Context, err error) api.Result {
	_, span := tracing.Step(ctx, "record")
	defer span.End()
	failed := c.commit(err)
	// The commit may also spend the capability, so a conflict there is the call's real end.
	if _, conflict := c.explain(failed); failed != nil && conflict {
		failed = c.commit(failed)
	}
	if failed != nil {
		return c.giveUp(failed)
	}
	c.deliver(ctx)
	return c.final()
}

// giveUp ends a call that cannot be recorded now. One that has begun gets its ending when the store is back.
func (c *call) giveUp(cause error) api.Result {
	c.replayed = nil
	c.stage = cmp.Or(c.stage, ledger.Capability)
	ending := c.conclude(c.unavailable(cause))
	result := c.final()
	c.settle()
	c.Arrears.Owe(c.journal, ending)
	return result
}

func (c *call) commit(err error) error {
	c.introduce()
	record := c.conclude(err)
	if c.stage == "" {
		return c.journal.Commit()
	}
	c.settle()
	// Unlike the rest, a refund must not be made twice, so it gets one try.
	if c.spent && c.reserved.Parts != nil && c.result.Status != api.Success && (c.effects == nil || !c.effects.Left()) {
		c.journal.With(c.reserved.Refund)
		c.reserved = usage.Reservation{}
	}
	return c.journal.Commit(record)
}

// settle queues what later calls must know of this one, for its last commit.
func (c *call) settle() {
	c.settleWrite()
	// They were given as it began, and may have been cleared since.
	if given := c.spent || c.replayed != nil && !c.proposal.DryRun; given || c.id != "" && c.limits != nil {
		c.journal.With(func(tx *store.Tx) error {
			if c.limits.Leave(tx, c.id); given {
				c.giveLabels(tx)
			}
			return nil
		})
	}
}

// conclude sets the result of a call that ended with err, and returns its record.
func (c *call) conclude(err error) ledger.Record {
	ending, _ := c.explain(err)
	r := &c.result
	r.Status, r.Code, r.Message = ending.code.Status(), ending.code, c.Secrets.ScrubText(ending.message)
	r.RetryAfter, r.Labels = int(math.Ceil(ending.retryAfter.Seconds())), nil
	if r.Status != api.Success {
		r.Output, r.Content = nil, nil
	}
	if r.Kind = ""; r.Code == api.ToolFailed {
		r.Kind = ending.kind
	}
	if r.Status != api.Blocked && (c.effects != nil || c.replayed != nil) {
		r.Labels = c.gives
	}
	if r.Status != api.Pending {
		r.Approval = nil
	}
	record := c.closingRecord(ending)
	if earlier, ok := errors.AsType[*once.Earlier](err); ok {
		record.ReplayOf = earlier.Correlation
	}
	if record.Detail != "" {
		c.Log.Info("a call was stopped", "code", r.Code, "tool", record.Tool, "user", record.User, "why", record.Detail, "correlation_id", c.journal.Correlation)
	}
	return record
}

// explain turns any error into a stop. expected is false for a failure of the host's own.
func (c *call) explain(err error) (ending *stop, expected bool) {
	if known, ok := errors.AsType[*stop](err); ok {
		return known, true
	}
	if check, ok := errors.AsType[*capabilities.Error](err); ok {
		return stopf(api.Code(check.Code), "%v", check), true
	}
	if earlier, ok := errors.AsType[*once.Earlier](err); ok {
		return c.repeat(earlier), true
	}
	if limited, ok := errors.AsType[*usage.Limited](err); ok {
		return &stop{code: api.RateLimited, message: limited.Error(), retryAfter: limited.RetryAfter}, true
	}
	switch {
	case errors.As(err, new(*revoke.Revocation)):
		return stopf(api.Revoked, "%v", err), true
	case err == nil:
		return &stop{}, true
	case errors.Is(err, approval.ErrSpent):
		return stopf(api.ApprovalSpent, "%v; repeat the call to ask again", err), true
	case errors.Is(err, once.ErrTooMany):
		return stopf(api.RateLimited, "%v", err), true
	case errors.Is(err, approval.ErrTooMany):
		return stopf(api.RateLimited, "%v; have those answered first", err), true
	}
	return c.unavailable(err), false
}

// unavailable is the end of a call that the host could not record. It never
// says that nothing left the sandbox if something did.
func (c *call) unavailable(cause error) *stop {
	ending := stopf(api.HostUnavailable, "the host cannot keep its records at the moment, so nothing was done; try again later")
	if c.wrote() {
		ending = outcomeUnknown("it was sent, and the host could not record what followed")
	} else if c.effects != nil && len(c.effects.Acts) > 0 {
		ending = stopf(api.ToolFailed, "the host cannot keep its records at the moment, so the result is withheld; try again later")
	}
	ending.detail = cause.Error()
	return ending
}

// final adds what only the caller is told.
func (c *call) final() api.Result {
	r := c.result
	r.CorrelationID, r.Replayed = c.journal.Correlation, c.replayed != nil
	if !c.proposal.DryRun {
		return r
	}
	r.WouldExecute = new(r.Status == api.Success && !r.Replayed)
	if r.Status == api.Success || r.Status == api.Pending {
		b := c.binding()
		grants, _ := json.Marshal(c.grants) // Its raw parts are canonical JSON.
		r.Bindings = &api.Bindings{
			User: b.User, Agent: b.Actor.Agent, Tool: b.Tool, Scope: b.Scope, Resources: b.Resources,
			Arguments: b.Arguments, Module: b.Module, Policy: b.Policy, Grants: grants,
		}
	}
	return r
}
