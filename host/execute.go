package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/effect"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/effect/state"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/revoke"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
	"github.com/toolgate/toolgate/host/internal/store"
)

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
	c.effects = &effect.Call{
		Services: &c.Services, Claims: c.claims, Journal: c.journal, Plugin: c.tool.Plugin,
		Source: c.tool.From.Module, Databases: c.tool.From.Databases, Limits: c.tool.From.Limits,
		Discreet: c.tool.HasWriteOnly, ReadOnly: c.tool.Effect == api.Read,
		Writing: func() {
			detach()
			c.journal.With(func(tx *store.Tx) error { return c.write.Leave(tx, c.reserved) })
		},
		Standing: c.standing, Delegate: c.delegate,
		Seed:     func() string { return c.write.Seed },
		Labels:   state.Labels{Carried: func() []string { return c.carries }, Learn: c.learn},
		Listener: c.proposal.OnProgress, Telling: c.queueLabels,
	}

	job := sandbox.Job{Plugin: c.plugin}
	job.Export, job.Input = c.tool.Request(c.arguments.Canonical)
	output, err := c.Sandbox.Run(detached, job, c.effects)
	c.effects.Close()
	// A guest that had no effect has spent nothing yet.
	if !c.spent && c.dependsOnOthers() && c.journal.Changing() {
		if err := c.journal.Commit(); err != nil {
			return err
		}
	}
	if revoked := c.standing(); errors.As(revoked, new(*revoke.Revocation)) {
		if _, orderly := c.classify(err); c.wrote() && c.effects.Unanswered() == nil && (err == nil || orderly) {
			wrote := c.effects.Wrote()
			return stopf(api.ToolResultLost, "%v was %s, and the result is withheld: %v", wrote.Deed, wrote.Outcome, revoked)
		}
		err = revoked
	}
	if err == nil {
		err = c.takeOutput(output)
	}
	return c.account(err)
}

func (c *call) takeOutput(output []byte) (err error) {
	clean := c.Secrets.Scrub(output)
	switch c.result.Output, c.result.Content, err = c.tool.Result(clean); {
	case err == nil:
		return nil
	case errors.As(err, new(registry.Failure)):
		return sandbox.NewError(sandbox.Failed, err)
	case !bytes.Equal(clean, output):
		err = fmt.Errorf("one of the host's secrets was taken out of the result, and then %w", err)
	}
	return sandbox.NewError(sandbox.Trapped, err)
}

var failureCodes = map[sandbox.Kind]api.Code{
	sandbox.Failed: api.ToolFailed, sandbox.Trapped: api.ToolFailed, sandbox.Unusable: api.ToolFailed, sandbox.Cancelled: api.ToolFailed,
	sandbox.TimedOut: api.ToolTimeout, sandbox.OverLimit: api.ToolLimit, sandbox.Busy: api.HostUnavailable,
}

var kinds = []api.Kind{api.Invalid, api.NotFound, api.Conflict, api.Denied, api.Unavailable}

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
	// It has written, so a retry is not the same call once more.
	if ending.retryAfter = 0; ending.code == api.UpstreamUnavailable {
		ending.code = api.ToolFailed
	}
	ending.message += fmt.Sprintf(" (%v was %s)", wrote.Deed, wrote.Outcome)
	return ending
}

// classify gives a failed run its code, or nil if a commit ended it. A run is
// orderly if the tool itself finished, and so has said what became of its work.
func (c *call) classify(err error) (ending *stop, orderly bool) {
	if unavailable, ok := errors.AsType[*secret.UnavailableError](err); ok {
		return &stop{code: api.SecretUnavailable, message: "the secret " + unavailable.Name + " is unavailable, so the request was not sent", detail: err.Error()}, false
	}
	if _, revoked := errors.AsType[*revoke.Revocation](err); revoked && !c.effects.Left() {
		return stopf(api.Revoked, "%v", err), false
	} else if revoked || errors.Is(err, errRelabelled) {
		return stopf(api.EgressDenied, "the tool was stopped: %v", err), false
	}
	if refusal, ok := errors.AsType[*grant.Refusal](err); ok {
		return &stop{code: refusal.Code(), message: "the tool was stopped after many refusals: " + err.Error(), retryAfter: refusal.RetryAfter}, false
	}
	failure, ok := errors.AsType[*sandbox.Error](err)
	if !ok {
		return nil, false
	}
	ending = &stop{code: failureCodes[failure.Kind], message: failure.Message}
	if kind, message, _ := strings.Cut(failure.Message, ": "); failure.Kind == sandbox.Failed && message != "" && slices.Contains(kinds, api.Kind(kind)) {
		ending.kind, ending.message = api.Kind(kind), message
	}
	if refused := c.effects.Refused; refused != nil && ending.code == api.ToolFailed {
		if ending.code, ending.retryAfter = refused.Code(), refused.RetryAfter; !strings.Contains(ending.message, refused.Error()) {
			ending.message += " (before that, " + refused.Error() + ")"
		}
	}
	return ending, failure.Kind == sandbox.Failed
}

func outcomeUnknown(what string) *stop {
	return stopf(api.ToolOutcomeUnknown, `the write may or may not have happened: %s. It will not be sent again until an operator has checked with the service, and run "toolgate writes settle"`, what)
}
