package workbench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/store"
)

// A Span chooses the calls of a ledger. The zero value chooses all.
type Span struct {
	// Until is outside.
	Since, Until time.Time
	User, Tool   string
	// DryRuns keeps only those.
	DryRuns bool
	// Progress, if set, is told now and then what share of the ledger has been read.
	Progress func(done, all int64)
}

func (s Span) has(proposal *ledger.Record) bool {
	return s.during(proposal.Time) && (s.User == "" || s.User == proposal.User) && (s.Tool == "" || s.Tool == proposal.Tool) && (!s.DryRuns || proposal.DryRun)
}

func (s Span) during(t time.Time) bool {
	return !t.Before(s.Since) && (s.Until.IsZero() || t.Before(s.Until))
}

// A walk goes through a ledger once. A call is a proposal with the decision that was committed together with it.
type walk struct {
	Span
	// lead is how long before the span records are still of use.
	lead time.Duration
	call func(proposal, decision *ledger.Record) error
	// other gets the records of the stages in also.
	also  []ledger.Stage
	other func(*ledger.Record)
}

func (w walk) through(ctx context.Context, from store.Reader) error {
	last, err := ledger.LastSeq(from)
	if err != nil {
		return err
	}
	var proposal *ledger.Record
	first := int64(-1)
	if w.Progress != nil {
		defer w.Progress(1, 1)
	}
	return ledger.List(from, ledger.Filter{}, func(text []byte) error {
		seq, at, stage := ledger.Peek(text)
		if first < 0 {
			first = seq
		}
		if seq%4096 == 0 && w.Progress != nil {
			w.Progress(seq-first, max(last, seq)-first+1)
		}
		paired := stage == ledger.Decision && proposal != nil && seq == proposal.Seq+1
		if !paired && (at.Add(w.lead).Before(w.Since) || stage != ledger.Proposal && !slices.Contains(w.also, stage)) {
			return ctx.Err()
		}
		r := &ledger.Record{}
		if err := json.Unmarshal(text, r); err != nil {
			return fmt.Errorf(`record %d cannot be read; run "toolgate audit verify": %w`, seq, err)
		}
		switch {
		case stage == ledger.Proposal:
			proposal = r
		case paired:
			return w.call(proposal, r)
		default:
			w.other(r)
		}
		return nil
	})
}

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

func callOf(proposal, decision *ledger.Record) Call {
	return Call{
		Caller: api.Caller{User: proposal.User, Agent: proposal.Agent, Scopes: proposal.Scopes, Groups: proposal.Groups, Tenant: proposal.Tenant},
		Tool:   proposal.Tool, Input: proposal.Input, Now: proposal.Time, recorded: decision,
	}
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

// ExplainRecorded judges a recorded call again, as at its last decision, by the bench's policies and facts.
func (b Bench) ExplainRecorded(from store.Reader, correlation string, all bool) (*Explanation, error) {
	var proposal, decision *ledger.Record
	if err := ledger.List(from, ledger.Filter{Correlation: correlation}, func(text []byte) error {
		r := &ledger.Record{}
		err := json.Unmarshal(text, r)
		switch r.Stage {
		case ledger.Proposal:
			proposal = r
		case ledger.Decision:
			decision = r
		}
		return err
	}); err != nil {
		return nil, err
	} else if proposal == nil || decision == nil {
		return nil, errors.New(`the ledger has no decided call with that correlation id; see "toolgate audit list"`)
	}
	recorded := &Recorded{decision.Time, outcomeOf(decision), decision.Code, reasonsOf(decision), decision.Permits, cmp.Or(decision.Detail, decision.Message), decision.Version}
	if decision.Resources == nil {
		return &Explanation{User: proposal.User, Agent: proposal.Agent, Tool: proposal.Tool, Recorded: recorded}, nil
	}
	call := callOf(proposal, decision)
	if decision.Seq != proposal.Seq+1 {
		call.Now = decision.Time
	}
	e, err := b.Explain(call, all)
	e.Recorded = recorded
	return e, err
}
