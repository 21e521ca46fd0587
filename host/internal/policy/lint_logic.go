package policy

import (
	"math"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"

	"github.com/toolgate/toolgate/host/api"
)

// checkPossible finds a rule that can never match.
func (l *linter) checkPossible(r *Rule) {
	scope, conditions := r.scope(), r.conditions()
	if i, j := contradiction(slices.Concat(scope, conditions)); j >= len(scope) {
		l.report.Warnf(r.findIn(j-len(scope), ""), "%s can never match: %v and %v exclude each other; should they be joined by ||?", r.name(), slices.Concat(scope, conditions)[i], conditions[j-len(scope)])
		return
	}
	vague := func(g *governed) eval.Env { return l.vague(g, l.Facts, unknown, unknown, unknown) }
	if some(r.tools, func(g *governed) bool {
		matches, fails := g.foresee(vague(g), r)
		return matches != never || fails != never
	}) {
		return
	}
	// Otherwise it is the scope, of which loading has spoken.
	for i, t := range conditions {
		if !some(r.tools, func(g *governed) bool { return foreseeTerm(vague(g), t) != never }) {
			l.report.Warnf(r.findIn(i, ""), "%s can never match: %v is false for each of its tools", r.name(), t)
			return
		}
	}
	if some(r.tools, func(g *governed) bool { return g.inScopeOf(r) }) {
		l.report.Warnf(r.place, "%s can never match: its conditions do not all hold for any of its tools", r.name())
	}
}

// inScopeOf reports whether a rule's scope alone can match a call of the tool.
func (g *governed) inScopeOf(r *Rule) bool {
	anchor, anchored := r.anchor()
	if scope, ok := r.tree().Resource.(ast.ScopeTypeIs); ok {
		return scope.Type == g.ResourceType()
	}
	return !anchored || anchor.Type == g.ResourceType()
}

// contradiction returns two terms that cannot both hold, or -1 for both.
func contradiction(terms []term) (first, second int) {
	claims := make([]claim, len(terms))
	for j, t := range terms {
		claims[j] = claimOf(t)
		if i := slices.IndexFunc(claims[:j], claims[j].excludes); i >= 0 {
			return i, j
		}
	}
	return -1, -1
}

// A claim is what a term says of one expression: that it is a value, is not, or is within bounds.
type claim struct {
	about     string
	value     types.Value
	negated   bool
	low, high float64
}

func (c claim) excludes(other claim) bool {
	switch {
	case c.about != other.about:
		return false
	case c.value != nil && other.value != nil:
		return c.value.Equal(other.value) && c.negated != other.negated || !c.value.Equal(other.value) && !c.negated && !other.negated
	}
	return max(c.low, other.low) > min(c.high, other.high)
}

// comparison returns how a test orders its two sides, as <, <=, > or >=, or else "".
func comparison(n ast.IsNode) string {
	switch n := n.(type) {
	case ast.NodeTypeLessThan:
		return "<"
	case ast.NodeTypeLessThanOrEqual:
		return "<="
	case ast.NodeTypeGreaterThan:
		return ">"
	case ast.NodeTypeGreaterThanOrEqual:
		return ">="
	case ast.NodeTypeExtensionCall:
		return map[types.Path]string{"lessThan": "<", "lessThanOrEqual": "<=", "greaterThan": ">", "greaterThanOrEqual": ">="}[n.Name]
	}
	return ""
}

func claimOf(t term) claim {
	c := claim{about: textOf(t.node), value: types.True, negated: t.negated, low: math.Inf(-1), high: math.Inf(1)}
	_, equal := t.node.(ast.NodeTypeEquals)
	_, unequal := t.node.(ast.NodeTypeNotEquals)
	order := comparison(t.node)
	if !equal && !unequal && order == "" {
		return c
	}
	sides := operands(t.node)
	value, fixed := constant(sides[1])
	below := strings.HasPrefix(order, "<") != t.negated
	if !fixed {
		if value, fixed = constant(sides[0]); !fixed {
			return c
		}
		sides[0], below = sides[1], !below
	}
	steps, ordered := stepsIn(value)
	if c.about, c.value, c.negated = textOf(sides[0]), value, t.negated != unequal; order == "" {
		if ordered && !c.negated {
			c.low, c.high = steps, steps
		}
		return c
	}
	gap := map[bool]float64{false: 1}[strings.HasSuffix(order, "=") != t.negated]
	if c.value = nil; ordered && below {
		c.high = steps - gap
	} else if ordered {
		c.low = steps + gap
	}
	return c
}

// stepsIn counts the smallest steps of its type that are in a value.
func stepsIn(value types.Value) (float64, bool) {
	switch value := value.(type) {
	case types.Long:
		return float64(value), true
	case types.Decimal:
		return math.Round(value.Float() * 1e4), true
	case types.Datetime:
		return float64(value.Milliseconds()), true
	case types.Duration:
		return float64(value.ToMilliseconds()), true
	}
	return 0, false
}

// checkAbsence finds a limit on an argument that a caller can leave out.
func (l *linter) checkAbsence(r *Rule) {
	conditions, seen := r.conditions(), map[string]bool{}
	// A restriction holds by matching, and a permit by not matching.
	lifted := map[bool]likelihood{true: always, false: never}[r.Outcome == api.Allow]
	for i, t := range conditions {
		t.eachTest(func(test term) {
			path := limited(test, r.Outcome == api.Allow)
			name := strings.Join(path, ".")
			if path == nil || seen[name] || !slices.ContainsFunc(conditions, func(t term) bool { return without(path, t) == lifted }) {
				return
			}
			seen[name] = true
			for g := range r.tools {
				if g.optional(path) && !l.Needs(g.Name, name) && !g.minds(path, r) {
					l.report.Warnf(r.findIn(i, path[len(path)-1]), `a call of %s that leaves out %q avoids the limit in %s; add: forbid (principal, action == %v, resource) unless { context.input has %[2]v };`,
						g.Name, name, r.name(), g.action)
					return
				}
			}
		})
	}
}

// limited returns the argument that a test bounds, or holds to some values. To bar one value is no
// limit, as a call that leaves the argument out does not have that value.
func limited(test term, permits bool) (path []string) {
	if _, presence := test.node.(ast.NodeTypeHas); presence {
		return nil
	}
	barsOne := test.negated == permits
	if _, unequal := test.node.(ast.NodeTypeNotEquals); unequal {
		barsOne = !barsOne
	}
	ast.Inspect(ast.NewNode(test.node), func(n ast.IsNode) bool {
		if literal, ok := n.(ast.NodeValue); ok && literal.Value == types.False {
			barsOne = !barsOne
		}
		found, isArgument := argumentPath(n)
		if isArgument && path == nil {
			path = found
		}
		return !isArgument
	})
	if len(path) == 0 || barsOne && comparison(test.node) == "" {
		return nil
	}
	return path
}

// without says whether a term holds in a call that lacks an argument.
func without(path []string, t term) likelihood {
	return truth(t.positive().AsIsNode(), func(n ast.IsNode) likelihood {
		if has, ok := n.(ast.NodeTypeHas); ok {
			if above, isArgument := argumentPath(has.Arg); isArgument && slices.Equal(append(above, string(has.Value)), path[:min(len(path), len(above)+1)]) {
				return never
			}
		}
		return sometimes
	})
}

func (g *governed) optional(path []string) bool {
	for i, key := range path {
		if above := g.shapeAt(path[:i]); above == nil || !above.Allows(key) {
			return false
		}
	}
	for i, key := range path {
		if !g.shapeAt(path[:i]).Required[key] {
			return true
		}
	}
	return false
}

// minds reports whether a call without the argument gets no further than one that a rule limits.
func (g *governed) minds(path []string, limit *Rule) bool {
	permitted, enough := false, limit.Outcome
	if enough == api.Allow {
		enough = api.Acknowledge
	}
	for _, r := range g.rules() {
		likely, about := always, false
		for _, t := range r.conditions() {
			one := without(path, t)
			likely, about = min(likely, one), about || one == always
		}
		if r.Outcome == api.Allow {
			permitted = permitted || likely != never
		} else if about && likely != never && Stronger(r.Outcome, enough) <= 0 {
			return true
		}
	}
	return !permitted
}
