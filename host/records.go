package host

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
)

// Past these sizes the ledger keeps only a keyed digest.
const (
	maxRecordedValue = 1 << 10
	maxRecordedInput = 16 << 10
)

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// safe makes a caller's text fit to keep.
func (c *call) safe(text string, limit int) string { return clip(c.Secrets.ScrubText(text), limit) }

func (c *call) record(stage ledger.Stage) ledger.Record {
	return ledger.Record{
		Stage: stage,
		User:  c.safe(c.caller.User, maxLabel),
		Agent: c.safe(c.caller.Agent, maxLabel),
		Tool:  c.safe(c.proposal.Tool, maxLabel),
	}
}

// introduce records the proposal, once. Input that is not valid is kept only as
// a digest, since nothing says which parts of it are writeOnly.
func (c *call) introduce() {
	if c.introduced {
		return
	}
	c.introduced = true
	r, notes := c.record(ledger.Proposal), c.proposal.Notes
	r.Time, r.DryRun, r.Token = c.began, c.proposal.DryRun, c.safe(c.caller.Token, maxLabel)
	r.IdempotencyKey = c.keyDigest()
	if notes != (api.Notes{}) {
		r.Notes = api.Notes{
			ID: c.safe(notes.ID, maxLabel), RunID: c.safe(notes.RunID, maxLabel),
			Model: c.safe(notes.Model, maxLabel), Rationale: c.safe(notes.Rationale, maxRationale),
		}
	}
	if c.arguments == nil {
		r.InputDigest = c.Digest(c.proposal.Input)
	} else {
		r.Scopes, r.Groups, r.Tenant, r.InputDigest = c.caller.Scopes, c.caller.Groups, c.caller.Tenant, c.Digest([]byte(c.arguments.Digest))
		if input := c.arguments.Redacted(maxRecordedValue, c.Digest); len(input) <= maxRecordedInput {
			r.Input = input
		}
	}
	c.journal.Add(r)
}

func (c *call) decisionRecord() ledger.Record {
	r := c.record(ledger.Decision)
	r.Outcome, r.Reasons, r.Permits = c.result.Outcome, c.result.Reasons, c.decision.Permits
	if c.presented {
		r.Token = c.safe(c.caller.Token, maxLabel)
	}
	for _, slot := range slotsFor(c.decision) {
		r.Asks = append(r.Asks, api.Ask{Rule: slot.Rule, Kind: slot.Kind, Group: slot.Group})
	}
	if len(c.history.Usage)+len(c.history.Labels) > 0 {
		r.History = c.Workspace.History
	}
	if c.decision.Failed != nil {
		r.Failed = c.decision.Failed.ID
	}
	r.Missing = c.safe(c.decision.Missing, maxRecordedValue)
	r.Version, r.Labels, r.Usage = c.Workspace.Version, c.history.Labels, c.history.Usage
	r.Resources, r.Policy, r.Approval, r.DryRun = c.recordedResources(), c.Workspace.Policy.Digest, c.approval, c.proposal.DryRun
	return r
}

// recordedResources keeps a caller from making a record that no sink would take.
func (c *call) recordedResources() []string {
	names, size := c.resourceNames(), 0
	for i, name := range names {
		if size += len(name); size > maxRecordedInput {
			return append(names[:i:i], fmt.Sprintf("and %d more, with the digest %s", len(names)-i, c.Digest([]byte(strings.Join(names[i:], "\n")))))
		}
	}
	return names
}

func (c *call) capabilityRecord(claims *capabilities.Claims) ledger.Record {
	r := c.record(ledger.Capability)
	r.Capability, r.Module, r.Expires = claims.ID, claims.Module, time.Unix(claims.Expires, 0).UTC()
	if !claims.Grants.Empty() {
		if grants, err := json.Marshal(c.recordedGrants(claims.Grants)); err == nil && len(grants) <= maxRecordedInput {
			r.Grants = grants
		}
	}
	return r
}

// recordedGrants treats a value that is bound in a grant as one in the input.
func (c *call) recordedGrants(g capabilities.Grants) capabilities.Grants {
	hide := func(f capabilities.Field) capabilities.Field {
		if f.Digest != "" || len(f.Value) > maxRecordedValue {
			return capabilities.Field{Digest: c.Digest(append([]byte(f.Digest), f.Value...))}
		}
		return f
	}
	g.HTTP, g.SQL = slices.Clone(g.HTTP), slices.Clone(g.SQL)
	for i, h := range g.HTTP {
		g.HTTP[i].URL, g.HTTP[i].Fields = clip(h.URL, maxRecordedValue), maps.Clone(h.Fields)
		for name, f := range h.Fields {
			g.HTTP[i].Fields[name] = hide(f)
		}
	}
	for i, s := range g.SQL {
		g.SQL[i].Params = slices.Clone(s.Params)
		for n, f := range s.Params {
			g.SQL[i].Params[n] = hide(f)
		}
	}
	return g
}

// closingRecord says how the call ended, at the stage that it reached.
func (c *call) closingRecord(ending *stop) ledger.Record {
	var r ledger.Record
	if c.stage == ledger.Decision {
		r = c.decisionRecord()
	} else {
		r = c.record(c.stage)
	}
	r.Status, r.Code, r.Message, r.Detail = c.result.Status, c.result.Code, clip(c.result.Message, maxRecordedInput), c.safe(ending.detail, maxRecordedInput)
	if c.claims != nil {
		r.Capability = c.claims.ID
	}
	if c.stage != ledger.Execution {
		return r
	}
	r.Start, r.End, r.Labels = c.started, c.Store.Now().UTC(), c.result.Labels
	for i, act := range c.effects.Acts {
		if act.HTTP {
			r.Answers = append(r.Answers, act.Status)
		}
		if !act.Left() {
			r.Undone = append(r.Undone, i+1)
		}
	}
	if c.result.Content != nil {
		content, _ := json.Marshal(c.result.Content)
		r.OutputDigest = c.Digest(slices.Concat(c.result.Output, content))
	} else if c.result.Output != nil {
		r.OutputDigest = c.Digest(c.result.Output)
	}
	if c.tool.HasWriteOnly {
		r.Message = "" // The tool wrote it, and may have repeated the argument.
	}
	return r
}
