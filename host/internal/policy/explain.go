package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"

	"github.com/toolgate/toolgate/host/api"
)

// A Trace is how one rule fared with one of a request's resources.
type Trace struct {
	Rule     string      `json:"rule"`
	Place    string      `json:"place"`
	Outcome  api.Outcome `json:"outcome"`
	Group    string      `json:"group,omitzero"`
	Resource string      `json:"resource"`
	// State is matched, missed, failed or hidden.
	State   string `json:"state"`
	Failure string `json:"failure,omitzero"`
	// Steps are all that a rule which matched asks for. Of another, they are each part of its scope that does not hold, and its first such condition.
	Steps []Step `json:"conditions,omitzero"`
}

// A Step is one condition, with the values in it.
type Step struct {
	Condition string   `json:"condition"`
	Values    []string `json:"values,omitzero"`
}

// The states of a Trace.
const (
	Matched = "matched"
	Missed  = "missed"
	Failed  = "failed"
	Hidden  = "hidden"
)

// Explain evaluates each rule for the request's tool, as Decide does.
func (s *Set) Explain(r Request) (traces []Trace, _ error) {
	g := s.tools[r.Tool]
	env, err := s.env(g, r)
	if err != nil {
		return nil, err
	}
	for _, resource := range r.Resources {
		env.Resource = resource
		for _, rule := range g.rules() {
			matches, failure := g.evaluate(rule, env, r.Hidden != nil)
			t := Trace{rule.ID, rule.place.String(), rule.Outcome, rule.Group, resource.String(), []string{never: Missed, sometimes: Hidden, always: Matched}[matches], failure, nil}
			if failure != "" {
				t.State = Failed
			}
			t.Steps = stepsOf(rule, env, matches != never)
			traces = append(traces, t)
		}
	}
	return traces, nil
}

func stepsOf(rule *Rule, env eval.Env, all bool) (steps []Step) {
	scope := rule.scope()
	for i, t := range slices.Concat(scope, rule.conditions()) {
		failed := foreseeTerm(env, t) == never
		if failed || all {
			steps = append(steps, Step{t.String(), valuesIn(t, env)})
		}
		// A later condition may count on this one.
		if failed && i >= len(scope) {
			break
		}
	}
	return steps
}

func valuesIn(t term, env eval.Env) (values []string) {
	show := func(n ast.IsNode, about func(types.Value) string) {
		if _, fixed := constant(n); fixed {
			return
		}
		value, err := eval.Eval(n, env)
		line := textOf(n) + " "
		switch {
		case foreseeTerm(env, term{node: ast.NewNode(n).Equal(ast.True()).AsIsNode()}) == sometimes:
			line += "is stored only as a digest"
		case err != nil:
			line += "has no value"
		default:
			line += about(value)
		}
		if !slices.Contains(values, line) {
			values = append(values, line)
		}
	}
	plain := func(value types.Value) string {
		return "is " + clip(string(value.MarshalCedar())) + unknownUser(value, env)
	}
	t.eachTest(func(test term) {
		switch n := test.node.(type) {
		case ast.NodeTypeAccess, ast.NodeTypeGetTag:
			show(n, plain)
		case ast.NodeTypeHas:
			show(n.Arg, func(value types.Value) string {
				has, _ := eval.Eval(n, env)
				return map[bool]string{true: "has ", false: "has no "}[has == types.True] + string(n.Value) + unknownUser(value, env)
			})
		case ast.NodeTypeIn, ast.NodeTypeIsIn:
			parts := operands(n)
			show(parts[0], func(value types.Value) string { return plain(value) + ancestors(value, env) })
			show(parts[1], plain)
		default:
			for _, part := range operands(n) {
				show(part, plain)
			}
		}
	})
	return values
}

func unknownUser(value types.Value, env eval.Env) string {
	uid, isEntity := value.(types.EntityUID)
	if _, known := env.Entities.Get(uid); isEntity && !known && uid.Type == userType {
		return " (not in the facts)"
	}
	return ""
}

func ancestors(value types.Value, env eval.Env) string {
	uid, _ := value.(types.EntityUID)
	var names []string
	for _, ancestor := range lineage(env.Entities, uid)[1:] {
		names = append(names, ancestor.String())
	}
	if slices.Sort(names); names == nil {
		return ""
	}
	return ", in " + clip(strings.Join(names, ", "))
}

func clip(text string) string {
	if short := fmt.Sprintf("%.300s", text); short != text {
		return short + "…"
	}
	return text
}
