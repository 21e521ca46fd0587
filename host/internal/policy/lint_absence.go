package policy

import (
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"

	"github.com/toolgate/toolgate/host/api"
)

// checkAbsence finds a limit on an argument that a caller can leave out.
func (l *linter) checkAbsence(r *Rule) {
	conditions, told, permits := r.conditions(), map[string]bool{}, r.Outcome == api.Allow
	for i, t := range conditions {
		t.eachTest(func(test term) {
			path := limited(test, permits)
			name := strings.Join(path, ".")
			if path == nil || told[name] || !lifted(path, t, conditions, permits) {
				return
			}
			told[name] = true
			for g := range r.tools {
				if g.optional(path) && !l.Needs(g.Name, name) && !l.absenceOf(g, path).covers(r) {
					l.report.Warnf(r.findIn(i, path[len(path)-1]), `a call of %s that leaves out %q avoids the limit in %s; write %s { context.input has %[2]v && ... }, with what is within the limit`,
						g.Name, name, r.name(), map[bool]string{true: "when", false: "unless"}[permits])
					return
				}
			}
		})
	}
}

// lifted reports whether the limit in one of a rule's terms is gone without the argument. A restriction holds by matching, and a permit by not matching.
func lifted(path []string, t term, all []term, permits bool) bool {
	if permits {
		return without(path, t) == always
	}
	gone := func(t term) bool { return without(path, t) == never }
	// Negated, the term falls into its alternatives.
	return slices.ContainsFunc(all, gone) || without(path, t) != always && slices.ContainsFunc(termsOf(t.node, !t.negated), func(other term) bool {
		return gone(term{other.node, !other.negated})
	})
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

// An absence is what becomes of a tool's calls that lack an argument.
type absence struct {
	permitted bool
	// guards are the restrictions that then match, but for the terms beside them.
	guards map[*Rule][]string
}

func (l *linter) absenceOf(g *governed, path []string) absence {
	key := [2]string{g.Name, strings.Join(path, ".")}
	a, known := l.absence[key]
	if known {
		return a
	}
	a.guards = map[*Rule][]string{}
	for _, r := range g.rules() {
		terms := slices.Concat(r.scope(), r.conditions())
		open := slices.DeleteFunc(slices.Clone(terms), func(t term) bool { return without(path, t) == always })
		switch {
		case slices.ContainsFunc(open, func(t term) bool { return without(path, t) == never }):
		case r.Outcome == api.Allow:
			a.permitted = true
		case len(open) < len(terms):
			a.guards[r] = textsOf(open)
		}
	}
	l.absence[key] = a
	return a
}

// covers reports whether those calls get no further than the ones that a rule limits.
func (a absence) covers(limit *Rule) bool {
	enough, asked := limit.Outcome, textsOf(slices.Concat(limit.scope(), limit.conditions()))
	if enough == api.Allow {
		enough = api.Acknowledge
	}
	for guard, beside := range a.guards {
		if Stronger(guard.Outcome, enough) <= 0 && !slices.ContainsFunc(beside, func(text string) bool { return !slices.Contains(asked, text) }) {
			return true
		}
	}
	return !a.permitted
}

func textsOf(terms []term) (texts []string) {
	for _, t := range terms {
		texts = append(texts, t.String())
	}
	return texts
}
