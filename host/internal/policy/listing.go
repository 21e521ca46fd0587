package policy

import (
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"

	"github.com/toolgate/toolgate/host/api"
)

// Could reports whether some call of a tool by this caller might be permitted.
// It evaluates as far as it can with the arguments, time, history and resource unknown.
func (s *Set) Could(caller api.Caller, tool string, facts types.EntityGetter) bool {
	g := s.tools[tool]
	if !g.inScope(caller) {
		return false
	}
	env := eval.Env{
		Entities:  withActions{facts, s.actions},
		Principal: User(caller.User),
		Action:    g.action,
		Resource:  eval.Variable("resource"),
		Context:   g.context(caller, eval.Variable("input"), eval.Variable("now"), eval.Variable("labels"), eval.Variable("usage")),
	}
	if g.Resource == nil {
		env.Resource = g.Entity()
	}
	// Cedar would compare a context that holds unknowns as if they were values.
	if g.reads.whole {
		env.Context = eval.Variable("context")
	}
	permitted := false
	for _, b := range g.buckets {
		for _, r := range b.all {
			matches, fails := g.foresee(env, r)
			if fails || r.Outcome == api.Deny && matches == always {
				return false
			}
			permitted = permitted || r.Outcome == api.Allow && matches != never
		}
	}
	return permitted
}

type likelihood int

const (
	never likelihood = iota
	sometimes
	always
)

// foresee says when a rule matches, and whether it fails on every call.
func (g *governed) foresee(env eval.Env, r *Rule) (matches likelihood, fails bool) {
	rest, possible := eval.PartialPolicy(env, r.tree())
	if !possible {
		return never, false
	}
	matches = always
	switch scope := rest.Resource.(type) {
	case ast.ScopeTypeAll:
	case ast.ScopeTypeIs:
		matches = g.ofType(scope.Type, always)
	case ast.ScopeTypeIsIn:
		matches = g.ofType(scope.Type, sometimes)
	case ast.ScopeTypeEq:
		matches = g.ofType(scope.Entity.Type, sometimes)
	default:
		matches = sometimes
	}
	for i, condition := range rest.Conditions {
		if _, failed := eval.ToPartialError(condition.Body); failed {
			return never, i == 0 && matches == always
		}
	}
	if len(rest.Conditions) > 0 {
		matches = min(matches, sometimes)
	}
	return matches, false
}

func (g *governed) ofType(t types.EntityType, then likelihood) likelihood {
	if g.ResourceType() != t {
		return never
	}
	return then
}
