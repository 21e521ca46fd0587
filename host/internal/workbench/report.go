package workbench

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
)

// maxRows bounds a table whose names a caller can make up.
const maxRows = 10_000

// A Report is what policy did with a ledger's calls.
type Report struct {
	Calls   int       `json:"calls"`
	DryRuns int       `json:"dry_runs"`
	First   time.Time `json:"first,omitzero"`
	Last    time.Time `json:"last,omitzero"`
	// Each has the most frequent first. A rule counts the calls that it matched.
	Tools     []*Outcomes `json:"tools"`
	Rules     []*Outcomes `json:"rules"`
	Missing   []*Outcomes `json:"missing_facts"`
	Approvals []*Volume   `json:"approvals"`
}

// Outcomes counts the calls of one tool, rule or missing fact.
type Outcomes struct {
	Name     string              `json:"name"`
	Calls    int                 `json:"calls"`
	Outcomes map[api.Outcome]int `json:"outcomes"`
}

// Volume is what one rule has asked of people. A dry run counts as asked.
type Volume struct {
	Rule string `json:"rule"`
	// Busiest is the most that were asked in one day of UTC.
	Asked    int `json:"asked"`
	Busiest  int `json:"busiest_day"`
	Accepted int `json:"accepted"`
	Rejected int `json:"rejected"`
	// MedianWait is from a request to its answer.
	MedianWait float64 `json:"median_wait_seconds,omitzero"`

	days  map[string]int
	waits []float64
}

type table map[string]*Outcomes

func (t table) count(name string, outcome api.Outcome) {
	if t[name] == nil && len(t) >= maxRows {
		name = "(others)"
	}
	row := cmp.Or(t[name], &Outcomes{Name: name})
	if t[name] = row; row.Outcomes == nil {
		row.Outcomes = map[api.Outcome]int{}
	}
	row.Calls++
	row.Outcomes[outcome]++
}

func (t table) rows() []*Outcomes {
	return slices.SortedFunc(maps.Values(t), func(a, b *Outcomes) int { return cmp.Or(b.Calls-a.Calls, cmp.Compare(a.Name, b.Name)) })
}

// A request is an approval, with the rules that still wait.
type request struct {
	open  []api.Ask
	asked time.Time
}

// Other is the outcome of a call that was stopped before policy, and not for its input.
const Other api.Outcome = "other"

// Summarise reads the ledger once.
func Summarise(ctx context.Context, from store.Reader, span Span) (*Report, error) {
	report, tools, rules, missing := &Report{}, table{}, table{}, table{}
	volumes, requests := volumes{}, recent[*request]{}
	err := walk{Span: span, also: []ledger.Stage{ledger.Approval}, other: func(r *ledger.Record) {
		if asked, found := requests.get(r.CorrelationID); found {
			volumes.answer(asked, r)
		}
	}, ruling: func(r ruling) error {
		decision := r.decision
		if stopped := decision.Status == api.Blocked && decision.Code != api.ApprovalRejected; !span.has(r.proposal) || r.again && !stopped {
			return nil
		}
		report.note(r.proposal)
		outcome, tool := cmp.Or(outcomeOf(decision), Other), r.proposal.Tool
		if decision.Code == api.ToolUnknown {
			tool = "(unknown)"
		}
		tools.count(tool, outcome)
		for _, rule := range rulesOf(decision) {
			rules.count(rule, outcome)
		}
		if decision.Missing != "" {
			missing.count(decision.Missing, outcome)
		}
		if decision.Status == api.Pending {
			if volumes.ask(decision); !decision.DryRun {
				requests.put(decision.CorrelationID, &request{decision.Asks, r.at()}, r.at(), longestWait)
			}
		}
		return nil
	}}.through(ctx, from)
	report.Tools, report.Rules, report.Missing, report.Approvals = tools.rows(), rules.rows(), missing.rows(), volumes.rows()
	return report, err
}

// rulesOf also names the denials that no rule is given for.
func rulesOf(decision *ledger.Record) []string {
	switch {
	case decision.Outcome != api.Deny || decision.Reasons != nil:
		return slices.Concat(decision.Permits, reasonsOf(decision))
	case decision.Failed != "":
		return []string{decision.Failed + " (failed)"}
	case slices.Contains(decision.Resources, decision.Missing):
		return []string{"(missing resource)"}
	}
	return []string{"(no permit)"}
}

func (r *Report) note(proposal *ledger.Record) {
	if r.Calls++; proposal.DryRun {
		r.DryRuns++
	}
	if r.First.IsZero() {
		r.First = proposal.Time
	}
	r.Last = proposal.Time
}

type volumes map[string]*Volume

func (all volumes) ask(decision *ledger.Record) {
	for _, ask := range decision.Asks {
		rule := ask.Rule
		v, day := cmp.Or(all[rule], &Volume{Rule: rule, days: map[string]int{}}), decision.Time.UTC().Format(time.DateOnly)
		v.days[day]++
		all[rule], v.Asked, v.Busiest = v, v.Asked+1, max(v.Busiest, v.days[day])
	}
}

// answer counts the rules that an answer settles. A rejection settles all.
func (all volumes) answer(asked *request, answer *ledger.Record) {
	asked.open = slices.DeleteFunc(asked.open, func(ask api.Ask) bool {
		v := all[ask.Rule]
		switch {
		case answer.Action == "reject":
			v.Rejected++
		case answer.Action == "accept" && !slices.Contains(answer.Asks, ask):
			v.Accepted++
		default:
			return false
		}
		v.waits = append(v.waits, answer.Time.Sub(asked.asked).Seconds())
		return true
	})
}

func (all volumes) rows() []*Volume {
	for _, v := range all {
		if slices.Sort(v.waits); v.waits != nil {
			v.MedianWait = v.waits[len(v.waits)/2]
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b *Volume) int { return cmp.Or(b.Asked-a.Asked, cmp.Compare(a.Rule, b.Rule)) })
}
