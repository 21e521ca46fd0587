package host

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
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
	if harmless := c.tool.Effect == api.Read || c.tool.Reach == grant.Reads; harmless && key == "" {
		return nil
	}
	call := c.Digest(fmt.Appendf(nil, "write %q %q %q %s", c.caller.User, c.caller.Agent, c.tool.Name, c.arguments.Digest))
	w := &once.Write{Call: call, Key: key, Seed: key + call, Owner: c.Digest(fmt.Appendf(nil, "owner %q %q", c.caller.User, c.tool.Name))}
	if key == "" {
		// The same call, made again on purpose, is another write to its service too.
		w.Key, w.Seed = call, ledger.NewID()
	}
	return w
}

func (c *call) wrote() bool { return c.effects != nil && c.effects.Wrote() != nil }

// settleWrite queues what a repeat of this write must know.
func (c *call) settleWrite() {
	w, earlier := c.write, c.replayed
	switch c.undelivered = nil; {
	case w == nil || c.proposal.DryRun:
	case earlier != nil:
		// With no result to give, it stays held: a caller that gets an error tries again.
		if earlier.State == once.Undelivered && c.result.Code != api.ToolResultLost {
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
		if c.result.Code == api.ToolResultLost {
			state = once.Undelivered
		} else if encoded, err := json.Marshal(storedResult{c.result, c.reach(), asked(c.decision), c.history}); err == nil && c.result.Code != api.ToolOutcomeUnknown {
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
