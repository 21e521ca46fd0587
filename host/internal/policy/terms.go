package policy

import (
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go"
	public "github.com/cedar-policy/cedar-go/ast"
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"
)

// A term is one of the things that must all hold for a rule to match.
type term struct {
	node    ast.IsNode
	negated bool
}

// termsOf splits an expression, and keeps the order in which Cedar evaluates it.
func termsOf(n ast.IsNode, negated bool) []term {
	switch n := n.(type) {
	case ast.NodeTypeNot:
		return termsOf(n.Arg, !negated)
	case ast.NodeTypeAnd:
		if !negated {
			return append(termsOf(n.Left, false), termsOf(n.Right, false)...)
		}
	case ast.NodeTypeOr:
		if negated {
			return append(termsOf(n.Left, true), termsOf(n.Right, true)...)
		}
	}
	return []term{{n, negated}}
}

func (r *Rule) conditions() (terms []term) {
	for _, c := range r.tree().Conditions {
		terms = append(terms, termsOf(c.Body, c.Condition == ast.ConditionUnless)...)
	}
	return terms
}

// scope returns what the rule asks of the principal and the resource.
func (r *Rule) scope() []term {
	bare := ast.Permit()
	bare.Principal, bare.Resource = r.tree().Principal, r.tree().Resource
	all := eval.PolicyToNode(bare).AsIsNode()
	if _, open := all.(ast.NodeValue); open {
		return nil
	}
	return termsOf(all, false)
}

// named returns the entities in the rule's conditions, and those that its scope has for the principal and the resource.
func (r *Rule) named() []types.EntityUID {
	named := slices.Clone(r.mentions)
	for _, t := range r.scope() {
		for _, part := range operands(t.node) {
			if literal, ok := part.(ast.NodeValue); ok {
				named = slices.AppendSeq(named, referenced(literal.Value))
			}
		}
	}
	return named
}

func (t term) positive() ast.Node {
	if t.negated {
		return ast.Not(ast.NewNode(t.node))
	}
	return ast.NewNode(t.node)
}

func (t term) String() string { return textOf(t.positive().AsIsNode()) }

// conjunct is String for a place between two &&.
func (t term) conjunct() string {
	return strings.TrimPrefix(textOf(ast.True().And(t.positive()).AsIsNode()), "true && ")
}

// textOf writes an expression. Cedar writes only whole policies.
func textOf(n ast.IsNode) string {
	whole := cedar.NewPolicyFromAST((*public.Policy)(ast.Permit().When(ast.NewNode(n)))).MarshalCedar()
	_, body, _ := strings.Cut(string(whole), "when { ")
	return strings.TrimSuffix(body, " };")
}

type likelihood int

const (
	never likelihood = iota
	sometimes
	always
)

// truth works out what the operators of logic make of an expression's tests.
func truth(n ast.IsNode, test func(ast.IsNode) likelihood) likelihood {
	switch n := n.(type) {
	case ast.NodeTypeNot:
		return always - truth(n.Arg, test)
	case ast.NodeTypeAnd:
		return min(truth(n.Left, test), truth(n.Right, test))
	case ast.NodeTypeOr:
		return max(truth(n.Left, test), truth(n.Right, test))
	case ast.NodeTypeIfThenElse:
		condition, then, otherwise := truth(n.If, test), truth(n.Then, test), truth(n.Else, test)
		switch {
		case condition == always || then == otherwise:
			return then
		case condition == never:
			return otherwise
		}
		return sometimes
	case ast.NodeValue:
		if known, ok := n.Value.(types.Boolean); ok {
			return map[types.Boolean]likelihood{true: always, false: never}[known]
		}
	}
	return test(n)
}

// eachTest visits what the operators of logic join in a term, and says whether that is negated.
func (t term) eachTest(visit func(term)) {
	var parts []term
	switch n := t.node.(type) {
	case ast.NodeTypeNot:
		parts = []term{{n.Arg, !t.negated}}
	case ast.NodeTypeAnd:
		parts = []term{{n.Left, t.negated}, {n.Right, t.negated}}
	case ast.NodeTypeOr:
		parts = []term{{n.Left, t.negated}, {n.Right, t.negated}}
	case ast.NodeTypeIfThenElse:
		parts = []term{{n.If, t.negated}, {n.Then, t.negated}, {n.Else, t.negated}}
	default:
		visit(t)
	}
	for _, part := range parts {
		part.eachTest(visit)
	}
}

// operands returns an expression's direct parts.
func operands(n ast.IsNode) (parts []ast.IsNode) {
	top := true
	ast.Inspect(ast.NewNode(n), func(part ast.IsNode) (enter bool) {
		if enter, top = top, false; !enter {
			parts = append(parts, part)
		}
		return enter
	})
	return parts
}

// constant returns the value of an expression that needs no request and no facts.
func constant(n ast.IsNode) (types.Value, bool) {
	fixed := true
	ast.Inspect(ast.NewNode(n), func(part ast.IsNode) bool {
		switch part.(type) {
		case ast.NodeTypeVariable, ast.NodeTypeAccess, ast.NodeTypeHas, ast.NodeTypeGetTag, ast.NodeTypeHasTag, ast.NodeTypeIn, ast.NodeTypeIsIn:
			fixed = false
		}
		return fixed
	})
	if !fixed {
		return nil, false
	}
	value, err := eval.Eval(n, eval.Env{})
	return value, err == nil
}
