package workbench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/policy"
)

// maxNear bounds the near misses that are shown unasked.
const maxNear = 10

// An Explanation is a verdict, with what each rule had to do with it.
type Explanation struct {
	Outcome   api.Outcome `json:"outcome"`
	Reasons   []string    `json:"reasons"`
	Detail    string      `json:"detail,omitzero"`
	User      string      `json:"user,omitzero"`
	Agent     string      `json:"agent,omitzero"`
	Tool      string      `json:"tool,omitzero"`
	Resources []string    `json:"resources,omitzero"`
	// Rules has those that matched or failed, and the near misses. Others counts the rest.
	Rules  []policy.Trace `json:"rules"`
	Others int            `json:"other_rules"`
	// Recorded is what the ledger has of a call that was made.
	Recorded *Recorded `json:"recorded,omitzero"`
}

// Explain judges a call. all shows every rule for its tool.
func (b Bench) Explain(c Call, all bool) (*Explanation, error) {
	v, err := b.Judge(c)
	return b.explain(v, all), err
}

func (b Bench) explain(v Verdict, all bool) *Explanation {
	r := v.request
	e := &Explanation{Outcome: v.Outcome, Reasons: v.reasons(), Detail: v.Detail, User: r.Caller.User, Agent: r.Caller.Agent, Tool: r.Tool}
	for _, resource := range r.Resources {
		e.Resources = append(e.Resources, resource.String())
	}
	if r.Facts == nil || v.Outcome == Invalid {
		return e
	}
	traces, _ := b.Policy.Explain(r) // Deciding has had its error.
	// The host evaluates no rule for a resource that it lacks.
	traces = slices.DeleteFunc(traces, func(t policy.Trace) bool { return t.Resource == v.Missing })
	distance := func(t policy.Trace) int {
		if t.State != policy.Missed {
			return 0
		}
		// No call of this tool comes any nearer.
		if slices.ContainsFunc(t.Steps, func(s policy.Step) bool { return s.Condition == "context.egress" }) {
			return len(t.Steps) + 1
		}
		return len(t.Steps)
	}
	restricts := func(t policy.Trace) int { return map[bool]int{true: 1}[t.Outcome != api.Allow] }
	slices.SortStableFunc(traces, func(a, b policy.Trace) int {
		return cmp.Or(distance(a)-distance(b), restricts(a)-restricts(b))
	})
	// With no permit, the nearest one is of interest however far it is.
	lacksPermit, near := !slices.ContainsFunc(traces, func(t policy.Trace) bool { return t.Outcome == api.Allow && distance(t) <= 1 }), 0
	for _, t := range traces {
		wanted := distance(t) == 1 || lacksPermit && t.Outcome == api.Allow
		if all || distance(t) == 0 || wanted && near < maxNear {
			e.Rules, near = append(e.Rules, t), near+min(distance(t), 1)
		}
	}
	e.Others = len(traces) - len(e.Rules)
	return e
}

// Kind names a rule by what it does.
func Kind(outcome api.Outcome, group string) string {
	if outcome == api.Allow {
		return "permit"
	} else if group != "" {
		return "escalate to " + group
	}
	return string(outcome)
}

// Lines is the explanation for a person. It may be nil.
func (e *Explanation) Lines() (lines []string) {
	if e == nil {
		return nil
	}
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if e.Detail != "" {
		say("%s", e.Detail)
	}
	if e.Outcome == api.Deny && len(e.Reasons) == 0 && slices.ContainsFunc(e.Rules, func(t policy.Trace) bool { return t.State == policy.Matched && t.Outcome != api.Allow }) {
		say("Such a caller is told no reason, even of a rule that matched.")
	}
	for _, t := range e.Rules {
		about := ""
		if len(e.Resources) > 1 {
			about = " for " + t.Resource
		}
		say("%-7s  %s (%s, %s)%s", t.State, t.Rule, Kind(t.Outcome, t.Group), t.Place, about)
		for _, step := range t.Steps {
			say("           %s%s", map[string]string{policy.Missed: "false: ", policy.Failed: "error: "}[t.State], step.Condition)
			if step.Values != nil {
				say("             %s", strings.Join(step.Values, "; "))
			}
		}
	}
	if e.Others > 0 {
		say("Rules for this tool that are further from matching: %d. \"policy explain --all\" shows them.", e.Others)
	}
	return lines
}
