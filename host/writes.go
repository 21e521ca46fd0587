package host

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/label"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/store"
)

// keyDigest stands for the caller's idempotency key, if there is one.
func (c *call) keyDigest() string {
	if c.proposal.IdempotencyKey == "" {
		return ""
	}
	return c.Digest(fmt.Appendf(nil, "key %q %q", c.caller.User, c.proposal.IdempotencyKey))
}

// identifyWrite returns the keys by which a repeat of this call is known, or
// nil if it has none and repeating it can do no harm.
func (c *call) identifyWrite(key string) *once.Write {
	harmless := c.tool.Effect == api.Read || c.tool.Reach == grant.Reads
	if harmless && key == "" {
		return nil
	}
	call := c.Digest(fmt.Appendf(nil, "write %q %q %q %s", c.caller.User, c.caller.Agent, c.tool.Name, c.arguments.Digest))
	if key == "" {
		// The same call, made again on purpose, is another write to its service too.
		return &once.Write{Call: call, Key: call, Seed: ledger.NewID()}
	}
	return &once.Write{Call: call, Key: key, Seed: key + call, Harmless: harmless}
}

func (c *call) wrote() bool { return c.effects != nil && c.effects.Wrote() != nil }

// settleWrite queues what a repeat of this write must know.
func (c *call) settleWrite() {
	w, earlier := c.write, c.replayed
	switch c.undelivered = nil; {
	case w == nil || c.proposal.DryRun:
	case earlier != nil:
		if earlier.State == once.Undelivered {
			c.undelivered = &earlier.Write
		}
		if !w.Keyless() {
			c.journal.With(func(tx *store.Tx) error { return w.Inherit(tx, earlier) })
		}
	case c.id == "":
	case !c.wrote() && (w.Keyless() || c.result.Status != api.Success):
		c.journal.With(w.Release)
	default:
		state, sealed := once.Unknown, []byte(nil)
		if encoded, err := json.Marshal(c.result); err == nil && c.result.Code != api.ToolOutcomeUnknown {
			state, sealed, c.undelivered = once.Undelivered, c.Keys.Seal(encoded, w.Call), w
		}
		c.journal.With(func(tx *store.Tx) error { return w.Finish(tx, state, sealed) })
	}
}

// deliver lets go of a write once its caller is there to get the result.
// Until then, the same call is a retry, and is answered with that result.
func (c *call) deliver(ctx context.Context) {
	if c.undelivered == nil || ctx.Err() != nil {
		return
	}
	if err := c.Store.Write(c.undelivered.Deliver); err != nil {
		c.Log.Warn("a finished write stays held", "correlation_id", c.journal.Correlation, "error", err)
	}
}

// repeat answers a call that an earlier write stands in the way of.
func (c *call) repeat(earlier *once.Earlier) *stop {
	switch {
	case earlier.Call != c.write.Call:
		return stopf(api.IdempotencyConflict, "this idempotency key was used for another call; use a new key")
	case earlier.State == once.Running:
		return stopf(api.IdempotencyConflict, "the same call is running now, as %s; wait for its result", earlier.Correlation)
	case earlier.State == once.Unknown:
		return outcomeUnknown("it was tried as " + earlier.Correlation + ", and nothing was sent now")
	}
	var stored api.Result
	if encoded, err := c.Keys.Unseal(earlier.Result, earlier.Call); err != nil || json.Unmarshal(encoded, &stored) != nil {
		stored = api.Result{Code: api.ToolResultLost, Message: "the write happened as " + earlier.Correlation + ", and its result is lost; nothing was sent now"}
	}
	c.replayed, c.result.Output, c.gives = earlier, nil, label.Union(c.gives, stored.Labels)
	if !c.proposal.DryRun {
		c.result.Output = stored.Output
	}
	return &stop{code: stored.Code, message: stored.Message}
}
