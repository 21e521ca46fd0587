package workbench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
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
	for _, file := range files {
		suites = append(suites, readSuite(dir, file, w, report))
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
					v, _ := bench.Judge(call.Call) // These facts cannot fail.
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

// deciding leaves out the permits of a call that is blocked all the same.
func (v Verdict) deciding() []string {
	if v.Outcome == api.Deny || v.Outcome == api.Defer {
		return v.reasons()
	}
	return slices.Concat(v.Permits, v.reasons())
}

func (run *TestRun) add(s *suite, call suiteCall, bench Bench, v Verdict) {
	one := cell{call.Caller.User, call.Caller.Agent, call.name}
	c := Case{File: s.file, Name: one.String(), Outcome: v.Outcome}
	want, got := s.expected[one], slices.Sorted(slices.Values(v.reasons()))
	switch {
	case want == nil && v.Outcome != api.Deny:
		c.Line, c.Failure = call.place.Line, fmt.Sprintf("it is not listed, so it must be denied, and got %s", Describe(v.Outcome, got))
	case want != nil && (api.Outcome(want.Outcome) != v.Outcome || want.Reasons != nil && !slices.Equal(got, slices.Sorted(slices.Values(want.Reasons)))):
		expected := Describe(api.Outcome(want.Outcome), want.Reasons)
		if want.Reasons != nil && len(want.Reasons) == 0 {
			expected += " []"
		}
		c.Line, c.Failure = want.Place.Line, fmt.Sprintf("expected %s, and got %s", expected, Describe(v.Outcome, got))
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
