package workbench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// explained is how many failures come with their explanation.
const explained = 20

// A Case is one call of a suite, by one user through one agent.
type Case struct {
	File    string      `json:"file"`
	Name    string      `json:"name"`
	Outcome api.Outcome `json:"outcome"`
	// Failure says what was expected instead, at Line.
	Failure     string       `json:"failure,omitzero"`
	Line        int          `json:"line,omitzero"`
	Explanation *Explanation `json:"explanation,omitzero"`
}

// Coverage is how many cases a rule has had a say in.
type Coverage struct {
	Rule  string `json:"rule"`
	Place string `json:"place"`
	Cases int    `json:"cases"`
}

// A TestRun is what some suites came to.
type TestRun struct {
	Cases    []Case
	Failed   int
	Coverage []Coverage
}

// Test runs suites, unless one of them adds an error to the report. It uses only the facts in files.
func Test(dir string, w *workspace.Workspace, files []string, report *config.Report) *TestRun {
	var suites []*suite
	names := namesIn(w)
	for _, file := range files {
		suites = append(suites, readSuite(dir, file, names, report))
	}
	if report.Err() != nil {
		return nil
	}
	run, said := &TestRun{}, map[string]int{}
	for _, s := range suites {
		for _, call := range s.calls {
			bench := Bench{w, func(func() []types.EntityUID) (types.EntityGetter, error) { return call.facts, nil }}
			for _, call.Caller.User = range s.Users {
				for _, call.Caller.Agent = range s.Agents {
					v, _ := bench.judge(call.Call) // These facts cannot fail.
					run.add(s, call, bench, v)
					for _, rule := range v.deciding() {
						said[rule]++
					}
				}
			}
		}
	}
	for _, rule := range w.Policy.Rules() {
		run.Coverage = append(run.Coverage, Coverage{rule.ID, rule.Place().String(), said[rule.ID]})
	}
	return run
}

// Uncovered lists the rules that had a say in no case.
func (run *TestRun) Uncovered() (rules []string) {
	for _, c := range run.Coverage {
		if c.Cases == 0 {
			rules = append(rules, c.Rule)
		}
	}
	return rules
}

// deciding leaves out the permits of a call that is blocked all the same.
func (v Verdict) deciding() []string {
	if v.Outcome == api.Deny || v.Outcome == api.Defer {
		return v.reasons()
	}
	return slices.Concat(v.Permits, v.reasons())
}

// In a suite, these denials have outcomes of their own, or a slip in a name or a rule would pass for what is meant.
const (
	missing api.Outcome = "missing"
	failed  api.Outcome = "error"
)

func (b Bench) outcomeInSuite(v Verdict) api.Outcome {
	switch {
	case v.Outcome != api.Deny:
	case v.Failed != nil && v.Missing == "":
		return failed
	case v.Missing != "" && v.Missing != policy.User(v.request.Caller.User).String() && b.Tools[v.request.Tool].Resource.Missing != "defer":
		return missing
	}
	return v.Outcome
}

func (run *TestRun) add(s *suite, call suiteCall, bench Bench, v Verdict) {
	one := cell{call.Caller.User, call.Caller.Agent, call.name}
	c := Case{File: s.file, Name: one.String(), Outcome: bench.outcomeInSuite(v)}
	sorted := func(names []string) []string { return slices.Sorted(slices.Values(names)) }
	want, got := s.expected[one], Describe(c.Outcome, sorted(v.reasons()))
	switch {
	case want == nil && c.Outcome != api.Deny:
		c.Line, c.Failure = call.place.Line, "it is not listed, so it must be denied, and got "+got
	case want == nil:
	case api.Outcome(want.Outcome) != c.Outcome || want.Reasons != nil && !slices.Equal(sorted(v.reasons()), sorted(want.Reasons)):
		expected := Describe(api.Outcome(want.Outcome), want.Reasons)
		if want.Reasons != nil && len(want.Reasons) == 0 {
			expected += " []"
		}
		c.Line, c.Failure = want.Place.Line, fmt.Sprintf("expected %s, and got %s", expected, got)
	case want.Approvers != nil && !slices.Equal(v.approvers(), sorted(want.Approvers)):
		c.Line, c.Failure = want.Place.Line, fmt.Sprintf("expected the approvers %v, and got %v", want.Approvers, v.approvers())
	}
	if c.Failure != "" {
		if run.Failed++; run.Failed <= explained {
			c.Explanation = bench.explain(v, false)
		}
	}
	run.Cases = append(run.Cases, c)
}

// Describe writes an outcome with its reasons.
func Describe(outcome api.Outcome, reasons []string) string {
	if len(reasons) == 0 {
		return string(outcome)
	}
	return fmt.Sprintf("%s [%s]", outcome, strings.Join(reasons, ", "))
}
