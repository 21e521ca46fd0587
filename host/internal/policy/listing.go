package policy

import (
	"slices"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"

	"github.com/toolgate/toolgate/host/api"
)

// Could reports whether some call of a tool by this caller might be permitted.
// It evaluates as far as it can with the arguments, time, history and resource unknown.
func (s *Set) Could(caller api.Caller, tool string, facts types.EntityGetter) bool {
	g := s.tools[tool]
	return g.inScope(caller) && g.outlook(s.vague(g, facts, User(caller.User), agent(caller.Agent), stringSet(caller.Scopes))).Best != api.Deny
}

// An Outlook is what a tool's calls can come to, whatever their arguments.
type Outlook struct {
	Best, Worst api.Outcome
	// Rules are those that can match.
	Rules []*Rule

	env eval.Env
}

// Foresee is Could at length. A caller's user, agent or scopes that are not given may be any.
func (s *Set) Foresee(caller api.Caller, tool string, facts types.EntityGetter) Outlook {
	g, user, through, scopes := s.tools[tool], unknown, unknown, unknown
	if caller.User != "" {
		user = User(caller.User)
	}
	if caller.Agent != "" {
		through = agent(caller.Agent)
	}
	if caller.Scopes != nil {
		if scopes = stringSet(caller.Scopes); !g.inScope(caller) {
			return Outlook{Best: api.Deny, Worst: api.Deny}
		}
	}
	o := g.outlook(s.vague(g, facts, user, through, scopes))
	if g.Scope != "" && caller.Scopes == nil {
		o.Worst = api.Deny
	}
	slices.SortFunc(o.Rules, func(a, b *Rule) int { return a.order - b.order })
	o.Rules = slices.Compact(o.Rules)
	return o
}

// Open returns what it still depends on whether a rule matches.
func (o Outlook) Open(r *Rule) (conditions []string) {
	for _, t := range slices.Concat(r.scope(), r.conditions()) {
		if foreseeTerm(o.env, t) != always {
			conditions = append(conditions, t.conjunct())
		}
	}
	return conditions
}

// vague is a request of which only the caller is known.
func (s *Set) vague(g *governed, facts types.EntityGetter, principal, agent, scopes types.Value) eval.Env {
	env := eval.Env{Entities: seen{s, facts}, Principal: principal, Action: g.action, Resource: unknown, Context: unknown}
	if g.Resource == nil {
		env.Resource = g.Entity()
	}
	// Cedar would compare a context that holds unknowns as if they were values.
	if !g.reads.whole {
		env.Context = types.NewRecord(types.RecordMap{
			"agent": agent, "scopes": scopes, "egress": types.Boolean(g.Egress),
			"input": unknown, "now": unknown, "local": unknown, "labels": unknown, "usage": unknown,
		})
	}
	return env
}

func (g *governed) outlook(env eval.Env) Outlook {
	o, permitted := Outlook{Best: api.Allow, Worst: api.Allow, env: env}, never
	stronger := func(a, b api.Outcome) api.Outcome { return slices.MinFunc([]api.Outcome{a, b}, Stronger) }
	for _, b := range g.buckets {
		for _, r := range b.all {
			matches, fails := g.foresee(env, r)
			if matches != never {
				o.Rules, o.Worst = append(o.Rules, r), stronger(o.Worst, r.Outcome)
			}
			if r.Outcome == api.Allow {
				permitted = max(permitted, matches)
			} else if matches == always {
				o.Best = stronger(o.Best, r.Outcome)
			}
			if fails == always {
				o.Best = api.Deny
			}
			if fails != never {
				o.Worst = api.Deny
			}
		}
	}
	if permitted == never {
		o.Best = api.Deny
	}
	if g.Resource != nil && g.Resource.Missing != "empty" {
		o.Worst = stronger(o.Worst, map[bool]api.Outcome{true: api.Defer, false: api.Deny}[g.Resource.Missing == "defer"])
	}
	if permitted != always || o.Best == api.Deny {
		o.Worst = api.Deny
	}
	return o
}

// foresee says when a rule matches, and when it fails.
func (g *governed) foresee(env eval.Env, r *Rule) (matches, fails likelihood) {
	rest, possible := eval.PartialPolicy(env, r.tree())
	if !possible {
		return never, never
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
	if _, anyone := rest.Principal.(ast.ScopeTypeAll); !anyone && rest.Principal != (ast.ScopeTypeIs{Type: userType}) {
		matches = min(matches, sometimes)
	}
	for i, condition := range rest.Conditions {
		if _, failed := eval.ToPartialError(condition.Body); failed && i == 0 {
			return never, matches
		} else if failed {
			return never, min(matches, sometimes)
		}
	}
	if slices.ContainsFunc(rest.Conditions, g.canFail) {
		fails = min(matches, sometimes)
	}
	return min(matches, holds(rest)), fails
}

// foreseeTerm is foresee for one term, which never holds if it fails.
func foreseeTerm(env eval.Env, t term) likelihood {
	rest, possible := eval.PartialPolicy(env, ast.Permit().When(t.positive()))
	if !possible {
		return never
	}
	for _, c := range rest.Conditions {
		if _, failed := eval.ToPartialError(c.Body); failed {
			return never
		}
	}
	return holds(rest)
}

// holds sees through what Cedar leaves open, such as "unknown && false".
func holds(rest *ast.Policy) likelihood {
	all := always
	for _, c := range rest.Conditions {
		one := truth(c.Body, func(ast.IsNode) likelihood { return sometimes })
		if c.Condition == ast.ConditionUnless {
			one = always - one
		}
		all = min(all, one)
	}
	return all
}

func (g *governed) ofType(t types.EntityType, then likelihood) likelihood {
	if g.ResourceType() != t {
		return never
	}
	return then
}

// canFail reports whether what is left of a valid condition has a step that fails for some values, as by overflow, or for a resource with no facts.
func (g *governed) canFail(c ast.ConditionType) (found bool) {
	ast.Inspect(ast.NewNode(c.Body), func(n ast.IsNode) bool {
		switch n := n.(type) {
		case ast.NodeTypeAdd, ast.NodeTypeSub, ast.NodeTypeMult, ast.NodeTypeNegate, ast.NodeTypeExtensionCall:
			_, fixed := constant(n)
			found = found || comparison(n) == "" && !fixed
		case ast.NodeTypeAccess:
			of, _ := n.Arg.(ast.NodeTypeVariable)
			found = found || of.Name == "resource" && g.Resource != nil && g.Resource.Missing == "empty"
		}
		return !found
	})
	return found
}
