package workbench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/store"
)

// decided reports whether a decision was that of the rules, on a valid call.
func decided(decision *ledger.Record) bool {
	return decision.Outcome != "" && decision.Resources != nil && !slices.ContainsFunc(decision.Reasons, func(r api.Reason) bool { return policy.Circumstantial(r.ID) })
}

// outcomeOf is a decision's, or Invalid if the call was refused for its input.
func outcomeOf(decision *ledger.Record) api.Outcome {
	if decision.Code == api.InputInvalid || decision.Code == api.ToolUnknown {
		return Invalid
	}
	return decision.Outcome
}

func reasonsOf(decision *ledger.Record) (ids []string) {
	for _, reason := range decision.Reasons {
		ids = append(ids, reason.ID)
	}
	return ids
}

// Recorded is a decision as the ledger has it.
type Recorded struct {
	Time    time.Time   `json:"time"`
	Outcome api.Outcome `json:"outcome,omitzero"`
	Code    api.Code    `json:"code,omitzero"`
	Reasons []string    `json:"reasons"`
	Permits []string    `json:"permits"`
	Detail  string      `json:"detail,omitzero"`
	Version string      `json:"version,omitzero"`
}

// rejudge goes through a span's rulings by the bench's policies and facts, each with the history that it would have had.
func (b Bench) rejudge(ctx context.Context, from store.Reader, span Span, each func(r ruling, v *Verdict) error) error {
	history := newPast(b.Settings)
	w := walk{Span: span, other: history.follow}
	remembers := slices.ContainsFunc(slices.Collect(maps.Keys(b.Tools)), func(tool string) bool { return b.Policy.Heeds(tool) != policy.Heeds{} })
	if remembers {
		w.lead, w.also = history.reach(), []ledger.Stage{ledger.Execution, ledger.Admin}
	}
	w.ruling = func(r ruling) error {
		switch chosen := span.has(r.proposal); {
		case !chosen && (!remembers || span.User != "" && span.User != r.proposal.User || !decided(r.decision)):
			return nil
		case !decided(r.decision):
			return each(r, nil)
		}
		call, err := b.callOf(from, r)
		if err != nil {
			return err
		}
		history.recall(&call)
		v, err := b.Judge(call)
		if remembers {
			history.expect(r.decision, call, v)
		}
		if err != nil || !span.has(r.proposal) {
			return err
		}
		return each(r, &v)
	}
	return w.through(ctx, from)
}

func (b Bench) callOf(from store.Reader, r ruling) (c Call, err error) {
	p := r.proposal
	c = Call{
		Caller: api.Caller{User: p.User, Agent: p.Agent, Scopes: p.Scopes, Groups: p.Groups, Tenant: p.Tenant},
		Tool:   p.Tool, Input: p.Input, Now: r.at(), recorded: r.decision,
	}
	if tool := b.Tools[p.Tool]; p.IdempotencyKey != "" && tool != nil && tool.Counters != nil && r.decision.Status != api.Pending {
		err = ledger.List(from, ledger.Filter{Correlation: p.CorrelationID}, func(text []byte) error {
			if bytes.Contains(text, []byte(`"replay_of":`)) {
				ending, err := parse(text)
				c.repeats = err == nil && ending.ReplayOf != "" && ending.Code != api.IdempotencyConflict
			}
			return nil
		})
	}
	return c, err
}

var errFound = errors.New("that is the one")

// ExplainRecorded judges a recorded call again, as at its last decision, by the bench's policies and facts.
func (b Bench) ExplainRecorded(ctx context.Context, from store.Reader, correlation string, all bool) (*Explanation, error) {
	proposal, proposalErr := latest(from, correlation, ledger.Proposal)
	decision, err := latest(from, correlation, ledger.Decision)
	if err := errors.Join(proposalErr, err); err != nil {
		return nil, err
	} else if proposal == nil || decision == nil {
		return nil, errors.New(`the ledger has no decided call with that correlation id; see "toolgate audit list"`)
	}
	e := &Explanation{User: proposal.User, Agent: proposal.Agent, Tool: proposal.Tool}
	switch {
	case decision.Resources == nil:
	// The record has only the history that the rules of its time read.
	case decided(decision) && decision.Version != b.Version && b.Tools[proposal.Tool] != nil && b.Policy.Heeds(proposal.Tool) != policy.Heeds{}:
		err = b.rejudge(ctx, from, Span{Since: proposal.Time, User: proposal.User}, func(r ruling, v *Verdict) error {
			if r.decision.Seq != decision.Seq {
				return nil
			}
			e = b.explain(*v, all)
			return errFound
		})
	default:
		var call Call
		if call, err = b.callOf(from, ruling{proposal: proposal, decision: decision}); err == nil {
			e, err = b.Explain(call, all)
		}
	}
	if err != nil && !errors.Is(err, errFound) {
		return nil, err
	}
	e.Recorded = &Recorded{decision.Time, outcomeOf(decision), decision.Code, reasonsOf(decision), decision.Permits, cmp.Or(decision.Detail, decision.Message), decision.Version}
	return e, nil
}
