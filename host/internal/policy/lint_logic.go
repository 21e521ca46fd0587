package policy

import (
	"math"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"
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
		return matches != never || fails == always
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
