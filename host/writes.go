package host

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/store"
)

// identifyWrite returns the keys by which a repeat of this call is known, or
// nil if repeating it can do no harm.
func (c *call) identifyWrite() *once.Write {
	key := c.proposal.IdempotencyKey
	if c.tool.Effect == api.Read || !c.tool.Egress && key == "" {
		return nil
	}
	w := &once.Write{Call: c.Digest(fmt.Appendf(nil, "write %q %q %q %s", c.caller.User, c.caller.Agent, c.tool.Name, c.arguments.Digest))}
	if w.Key = w.Call; key != "" {
		w.Key = c.Digest(fmt.Appendf(nil, "key %q %q", c.caller.User, key))
	}
	return w
}

func (c *call) wrote() bool { return c.effects != nil && c.effects.Session.Wrote() != nil }

// settle queues what a repeat of this write must know, for the call's last commit.
func (c *call) settle() {
	w := c.write
	if w == nil || w.Attempt == "" {
		return
	}
	if !c.wrote() && (w.Key == w.Call || c.result.Status != api.Success) {
		c.journal.With(w.Release)
		return
	}
	state, sealed := once.Unknown, []byte(nil)
	if encoded, err := json.Marshal(c.result); err == nil && c.result.Code != api.ToolOutcomeUnknown {
		state, sealed = once.Done, c.Keys.Seal(encoded, w.Key)
	}
	c.journal.With(func(tx *store.Tx) error { return w.Finish(tx, state, sealed) })
}

// deliver frees a keyless write once its caller is there to get the result.
// Until then, the same call is a retry, and is answered with that result.
func (c *call) deliver(ctx context.Context) {
	w := c.write
	held := c.result.Replayed || c.wrote() && c.result.Code != api.ToolOutcomeUnknown
	if w == nil || w.Key != w.Call || !held || c.proposal.DryRun || ctx.Err() != nil {
		return
	}
	if err := c.Store.Write(w.Release); err != nil {
		c.Log.Warn("a finished write stays held", "correlation_id", c.journal.Correlation, "error", err)
	}
}

// repeat answers a call that an earlier write stands in the way of.
func (c *call) repeat(earlier *once.Earlier) *stop {
	switch {
	case earlier.Call != c.write.Call:
		return stopf(api.IdempotencyConflict, "this idempotency key was used for another call; use a new key")
	case earlier.State == once.Running:
		return stopf(api.IdempotencyConflict, "the same write is running now, as %s; wait for its result", earlier.Correlation)
	case earlier.State == once.Unknown:
		return outcomeUnknown("it was tried as " + earlier.Correlation + ", and nothing was sent now")
	}
	var stored api.Result
	encoded, err := c.Keys.Unseal(earlier.Result, earlier.Key)
	if err != nil || json.Unmarshal(encoded, &stored) != nil {
		return outcomeUnknown("it ran as " + earlier.Correlation + ", whose result cannot be read")
	}
	c.write, c.result.Replayed, c.result.Output = &earlier.Write, true, nil
	if !c.proposal.DryRun {
		c.result.Output = stored.Output
	}
	return &stop{code: stored.Code, message: stored.Message}
}
