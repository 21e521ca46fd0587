package policy

import (
	"slices"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
)

// History is what rules see of earlier calls, together with this one.
type History struct {
	Labels []string
	Usage  map[string]int64
}

// Heeds says which parts of a History can change a decision. The host looks up no others.
type Heeds struct{ Labels, Usage bool }

// Heeds returns those of a tool's rules.
func (s *Set) Heeds(tool string) Heeds { return s.tools[tool].heeds }

func (h *Heeds) note(r *reads) {
	h.Labels, h.Usage = h.Labels || r.child("labels") != nil, h.Usage || r.child("usage") != nil
}

// needsEgress reports whether the rule can match only if context.egress holds.
func (r *Rule) needsEgress() bool {
	var needs func(ast.IsNode) bool
	needs = func(n ast.IsNode) bool {
		if both, ok := n.(ast.NodeTypeAnd); ok {
			return needs(both.Left) || needs(both.Right)
		}
		path, ok := contextPath(n)
		return ok && slices.Equal(path, []string{"egress"})
	}
	return slices.ContainsFunc(r.tree().Conditions, func(c ast.ConditionType) bool { return c.Condition == ast.ConditionWhen && needs(c.Body) })
}

func (s *Set) usage(totals map[string]int64) types.Record {
	if len(s.counters) == 0 {
		return types.Record{}
	}
	record := types.RecordMap{}
	for _, name := range s.counters {
		record[types.String(name)] = types.Long(totals[name])
	}
	return types.NewRecord(record)
}
