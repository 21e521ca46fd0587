package workbench

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/store"
)

// A Shift is one way in which outcomes would change. To is Unknown for calls that cannot be judged.
type Shift struct {
	// Rule is the one that brings it about, and Cause says how.
	Rule  string      `json:"rule"`
	Cause string      `json:"cause"`
	From  api.Outcome `json:"from"`
	To    api.Outcome `json:"to"`
}

// A Change is a recorded call whose outcome would not stay.
type Change struct {
	Correlation string         `json:"correlation_id"`
	Time        time.Time      `json:"time"`
	User        string         `json:"user"`
	Agent       string         `json:"agent"`
	Tool        string         `json:"tool"`
	Input       jsontext.Value `json:"input,omitzero"`
	DryRun      bool           `json:"dry_run,omitzero"`
	Shift
	// Hidden has the arguments that are stored only as digests, or "" for all.
	Hidden []string `json:"hidden,omitzero"`
}

// A Group is the calls of one Shift.
type Group struct {
	Shift
	Calls int `json:"calls"`
	// seqs find their proposals again, so that a million changes take 8 MB.
	seqs []int64
}

// Replayed is what a replay came to.
type Replayed struct {
	Calls     int `json:"calls"`
	Unchanged int `json:"unchanged"`
	Changed   int `json:"changed"`
	Unknown   int `json:"unknown"`
	// Skipped calls were stopped before any rule was asked.
	Skipped int      `json:"skipped"`
	Groups  []*Group `json:"groups"`
}

// Replay judges recorded calls by the bench's policies and facts, and passes on each change as it is found.
func (b Bench) Replay(ctx context.Context, from store.Reader, span Span, each func(Change) error) (*Replayed, error) {
	total, groups, counted := &Replayed{}, map[Shift]*Group{}, recent[struct{}]{}
	err := b.rejudge(ctx, from, span, func(r ruling, v *Verdict) error {
		if !r.again {
			total.Calls++
		}
		if v == nil && !r.again {
			total.Skipped++
		}
		if _, done := counted.get(r.decision.CorrelationID); done || v == nil || v.isAs(r.decision) {
			return nil
		}
		// Each of a call's decisions is judged, and the first that changes stands for it.
		if r.decision.Approval != "" {
			counted.put(r.decision.CorrelationID, struct{}{}, r.at(), longestWait)
		} else {
			counted.put(r.decision.CorrelationID, struct{}{}, r.at(), capabilities.Lifetime)
		}
		shift := shiftOf(r.decision, *v)
		group := cmp.Or(groups[shift], &Group{Shift: shift})
		groups[shift], group.Calls, group.seqs = group, group.Calls+1, append(group.seqs, r.proposal.Seq)
		change := changeOf(r.proposal, shift)
		if v.Outcome == Unknown {
			change.Hidden = v.request.Hidden
			total.Unknown++
		} else {
			total.Changed++
		}
		return each(change)
	})
	total.Unchanged = max(total.Calls-total.Skipped-total.Changed-total.Unknown, 0)
	total.Groups = slices.SortedFunc(maps.Values(groups), func(a, b *Group) int {
		return cmp.Or(cmp.Compare(a.Rule, b.Rule), b.Calls-a.Calls, cmp.Compare(a.seqs[0], b.seqs[0]))
	})
	return total, err
}

func changeOf(proposal *ledger.Record, shift Shift) Change {
	return Change{Correlation: proposal.CorrelationID, Time: proposal.Time, User: proposal.User, Agent: proposal.Agent, Tool: proposal.Tool, Input: proposal.Input, DryRun: proposal.DryRun, Shift: shift}
}

// isAs compares approvers only if the record has them.
func (v Verdict) isAs(decision *ledger.Record) bool {
	return v.Outcome == outcomeOf(decision) && (decision.Asks == nil || slices.Equal(v.approvers(), approversOf(decision)))
}

func approversOf(decision *ledger.Record) (groups []string) {
	for _, ask := range decision.Asks {
		if ask.Group != "" {
			groups = append(groups, ask.Group)
		}
	}
	slices.Sort(groups)
	return groups
}

// Loosens reports whether the calls would get further than they did.
func (s Shift) Loosens() bool {
	return s.To != Unknown && s.To != Invalid && (s.From == Invalid || policy.Stronger(s.To, s.From) > 0)
}

// shiftOf finds the rule to thank or blame.
func shiftOf(was *ledger.Record, now Verdict) Shift {
	s := Shift{From: outcomeOf(was), To: now.Outcome}
	blame := func(cause string, rules ...string) Shift {
		s.Rule, s.Cause = strings.Join(rules, ", "), cause
		return s
	}
	var deciding []string
	for _, rule := range now.Rules {
		if rule.Outcome == now.Outcome {
			deciding = append(deciding, rule.ID)
		}
	}
	lifted := slices.DeleteFunc(reasonsOf(was), func(id string) bool { return slices.Contains(now.reasons(), id) })
	switch {
	case now.hiddenFrom != nil:
		return blame("reads a value that is stored only as a digest", now.hiddenFrom.ID)
	case s.To == Unknown:
		return blame(now.Detail, was.Tool)
	case s.To == Invalid:
		return blame("is gone, or no longer takes this input", was.Tool)
	case s.From == Invalid:
		return blame("takes this input now", was.Tool)
	case now.Failed != nil:
		return blame("has an error", now.Failed.ID)
	case s.To == s.From:
		return blame(fmt.Sprintf("asks %v in place of %v", now.approvers(), approversOf(was)), deciding...)
	case policy.Stronger(s.To, s.From) < 0 && deciding != nil:
		return blame("matches now", deciding...)
	case s.To == api.Deny && now.Missing != "" && now.Missing != was.Missing:
		return blame("is not in the facts now", strings.Split(now.Missing, `::"`)[0])
	case s.To == api.Deny && was.Permits != nil:
		return blame("no longer permits", was.Permits...)
	case s.To == api.Deny:
		return blame("has no permit for this caller now", was.Tool)
	case len(lifted) > 0:
		return blame("no longer matches", lifted...)
	case was.Reasons != nil:
		return blame("has another outcome now", deciding...)
	case now.Permits != nil:
		return blame("permits now", now.Permits...)
	}
	return blame("matches now", deciding...)
}

// Changes reads up to so many of a group's calls again.
func (g *Group) Changes(from store.Reader, most int, each func(Change)) error {
	for _, seq := range g.seqs[:min(most, len(g.seqs))] {
		var proposal ledger.Record
		text, err := ledger.At(from, seq)
		if err != nil {
			return err
		}
		// It may have been pruned since.
		if json.Unmarshal(text, &proposal) == nil {
			each(changeOf(&proposal, g.Shift))
		}
	}
	return nil
}
