package host

import (
	"encoding/json"
	"slices"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/label"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/policy"
)

// A storedResult is kept with the terms on which it was given.
type storedResult struct {
	api.Result
	Reach   string         `json:"reach"`
	Asked   []string       `json:"asked"`
	History policy.History `json:"history"`
}

// reach stands for what the call is about and may touch.
func (c *call) reach() string {
	encoded, _ := json.Marshal([]any{c.resourceNames(), c.grants}) // Its raw parts are canonical JSON.
	return c.Digest(encoded)
}

// asked names the rules of a decision that need a person.
func asked(decision policy.Decision) (digests []string) {
	for _, slot := range slotsFor(decision) {
		digests = append(digests, slot.Digest)
	}
	return digests
}

// stillAllowed reports whether the call would get now, with nobody else asked, what it got then.
func (c *call) stillAllowed(stored storedResult) bool {
	accepted := func(decision policy.Decision) bool {
		return decision.Outcome != api.Deny && decision.Outcome != api.Defer &&
			!slices.ContainsFunc(asked(decision), func(digest string) bool { return !slices.Contains(stored.Asked, digest) })
	}
	if stored.Reach != "" && stored.Reach != c.reach() {
		return false
	} else if accepted(c.decision) {
		return true
	}
	// Labels and usage that came later are about later effects, and a replay has none.
	then, err := c.evaluate(stored.History)
	return err == nil && accepted(then)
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
	c.replayed, c.result.Output, c.result.Content = earlier, nil, nil
	var stored storedResult
	switch encoded, err := c.Keys.Unseal(earlier.Result, earlier.Call); {
	case err != nil || json.Unmarshal(encoded, &stored) != nil:
		return stopf(api.ToolResultLost, "the write happened as %s, and its result is lost; nothing was sent now, so do not repeat it", earlier.Correlation)
	case !c.stillAllowed(stored):
		return stopf(api.ToolResultLost, "the call ran as %s, and its result is withheld, since its grants or the approvals that it needs have changed; nothing was sent now", earlier.Correlation)
	case c.proposal.DryRun && stored.Code != "":
		// What the tool wrote comes only with its labels, which a dry run does not give.
		return stopf(stored.Code, "the call failed as %s, and would get that result again", earlier.Correlation)
	case c.proposal.DryRun:
		return &stop{}
	}
	c.result.Output, c.result.Content, c.gives = stored.Output, stored.Content, label.Union(c.gives, stored.Labels)
	return &stop{code: stored.Code, kind: stored.Kind, message: stored.Message}
}
