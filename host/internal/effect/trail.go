package effect

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"uuid"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/secret"
	"github.com/toolgate/toolgate/host/internal/store"
)

// These keep one call from filling the ledger or the log.
const (
	maxRefusals = 32
	maxTarget   = 1000
)

// A trail is what one call has done, and been refused.
type trail struct {
	// Acts are the effects that were allowed, in order.
	Acts []*grant.Act
	// Refused is the last one that was not.
	Refused  *grant.Refusal
	refusals int
	// writes counts the requests that write.
	writes int
	// halted is a failure of the store or a loss of authority, after which nothing more may happen.
	halted error
}

// Wrote returns the last write that may have taken place, or nil.
func (t *trail) Wrote() *grant.Act { return t.lastWrite(func(*grant.Act) bool { return true }) }

// Left reports whether any effect may have taken place.
func (t *trail) Left() bool { return slices.ContainsFunc(t.Acts, (*grant.Act).Left) }

// Unanswered returns a write of which it is not known whether it took place, or nil.
func (t *trail) Unanswered() *grant.Act {
	return t.lastWrite(func(act *grant.Act) bool { return act.Outcome == "" })
}

func (t *trail) lastWrite(such func(*grant.Act) bool) (last *grant.Act) {
	for _, act := range t.Acts {
		if act.Write && act.Left() && such(act) {
			last = act
		}
	}
	return last
}

// enter comes first in each host function.
func (c *Call) enter() error {
	if c.halted == nil {
		c.halted = c.Standing()
	}
	return c.halted
}

// announce is the one door that every effect passes.
func (c *Call) announce(act *grant.Act, content []byte) error {
	if c.halted != nil {
		return c.halted
	}
	if len(c.Acts) >= c.Limits.Effects {
		return act.OverLimit(fmt.Sprintf("a call may have %d effects", c.Limits.Effects), "limits.effects")
	}
	if act.Write {
		if c.Unanswered() != nil {
			return act.Refuse("an earlier write of this call has no answer", "")
		}
		c.Writing()
	}
	record := c.recordOf(&act.Deed)
	if record.Secret, record.Capability, record.Write = act.Secret, act.Capability, act.Write; content != nil {
		record.RequestDigest = c.Digest(content)
	}
	// Once the call itself is on record, a local read can wait for the next
	// commit, which comes before anything that was read can leave.
	if act.Local && !act.Write && len(c.Acts) > 0 {
		c.Journal.Add(record)
	} else if c.halted = c.commit(act, record); c.halted != nil {
		return c.halted
	}
	c.Acts = append(c.Acts, act)
	return c.enter() // The commit may have taken a while.
}

func (c *Call) commit(act *grant.Act, record ledger.Record) error {
	if !act.HTTP || !act.Write {
		return c.Journal.Commit(record)
	}
	// The seed is settled only as the call's own key is taken, which may be in this very commit.
	c.Journal.With(func(*store.Tx) error {
		act.IdempotencyKey = keyOf(fmt.Sprintf("%s %d %v", c.Seed(), c.writes, act.Deed))
		record.IdempotencyKey = act.IdempotencyKey
		c.Journal.Add(record)
		return nil
	})
	c.writes++
	return c.Journal.Commit()
}

// keyOf returns the name-based UUID of RFC 9562, with SHA-256, in the nil namespace. Some services take only a UUID.
func keyOf(name string) string {
	var key uuid.UUID
	sum := sha256.Sum256(append(key[:], name...))
	copy(key[:], sum[:])
	key[6], key[8] = key[6]&0x0f|0x80, key[8]&0x3f|0x80
	return key.String()
}

func asRefusal(err error) (*grant.Refusal, bool) { return errors.AsType[*grant.Refusal](err) }

// judge splits an effect's error into the text that the guest may handle, and the error that stops it.
func (c *Call) judge(err error) (failure string, stop error) {
	if _, unavailable := errors.AsType[*secret.UnavailableError](err); err == nil || unavailable || c.halted != nil {
		return "", cmp.Or(c.halted, err)
	}
	kind := api.Unavailable
	if refusal, ok := asRefusal(err); ok {
		if refusal.RetryAfter == 0 {
			kind = api.Denied
		}
		c.refuse(refusal)
		if c.refusals++; c.refusals >= maxRefusals {
			return "", refusal
		}
	} else if fault, ok := errors.AsType[*grant.Fault](err); ok && c.refusals < maxRefusals {
		c.refusals++
		c.logger().Warn("an effect failed", "what", fault.Told, "why", c.Secrets.ScrubText(fault.Cause.Error()))
	}
	return string(kind) + ": " + c.Secrets.ScrubText(err.Error()), nil
}

func (c *Call) refuse(refusal *grant.Refusal) {
	c.Refused = refusal
	record := c.recordOf(&refusal.Deed)
	record.Code, record.Message = refusal.Code(), c.Secrets.ScrubText(refusal.Reason)
	if !c.Discreet || refusal.OverLimit {
		record.Detail = c.Secrets.ScrubText(refusal.Remedy)
	}
	if c.ReadOnly && refusal.Write {
		first := "this is a read tool, so it needs effect: write"
		if refusal.HTTP {
			first += ", or its grant read: true"
		}
		if record.Detail != "" {
			first += "; if that is not enough, " + record.Detail
		}
		record.Detail = first
	}
	c.Journal.Add(record)
	what := grant.Deed{Action: record.Action + record.Method, Target: record.Target + record.URL}
	c.logger().Warn("a request was refused", "what", what.String(), "reason", record.Message, "to_allow", record.Detail)
}

// recordOf also cuts the deed, which the guest wrote, to a size that suits a message.
func (c *Call) recordOf(deed *grant.Deed) ledger.Record {
	target := c.Secrets.ScrubText(deed.Target)
	if len(target) > maxTarget {
		target = strings.ToValidUTF8(target[:maxTarget], "") + "…"
		deed.Target = target
	}
	action := c.Secrets.ScrubText(deed.Action)
	r := ledger.Record{Stage: ledger.Effect, User: c.Secrets.ScrubText(c.Claims.User), Agent: c.Secrets.ScrubText(c.Claims.Actor.Agent), Tool: c.Claims.Tool}
	if !deed.HTTP {
		if c.Discreet && !strings.HasPrefix(action, "sql.") {
			target = ""
		}
		r.Action, r.Target = action, target
		return r
	}
	if parts := strings.SplitN(target, "/", 4); c.Discreet && len(parts) == 4 {
		target = strings.Join(parts[:3], "/")
	}
	r.Method, r.URL = action, target
	return r
}
