package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
)

// A Rule is one Cedar policy, with what its annotations mean.
type Rule struct {
	ID string
	// Outcome is Allow for a permit, and how it restricts for a forbid.
	Outcome api.Outcome
	// rest is what is left to evaluate, once the index has matched the action.
	rest *cedar.Policy
	// Text is what the caller sees, and what a person accepts: the outcome's own text, and @reason.
	Text string
	// Group answers an escalation.
	Group string
	// Digest names the rule's text, annotations included.
	Digest string

	place config.Place
	// file has its text, from start to end.
	file       *File
	start, end int
	order      int
	policy     *cedar.Policy
	// mentions are the entities that its conditions name.
	mentions []types.EntityUID
	reads    *reads
	buckets  []*bucket
}

// Place is where the rule starts.
func (r *Rule) Place() config.Place { return r.place }

// name is for messages that already have the rule's place.
func (r *Rule) name() string {
	if r.ID == r.place.String() {
		return "this rule"
	}
	return "rule " + r.ID
}

func (r *Rule) tree() *ast.Policy { return (*ast.Policy)(r.policy.AST()) }

var restrictions = []string{string(api.Defer), string(api.Escalate), string(api.Acknowledge), string(api.Warn)}

func parseRules(files []File, report *config.Report) []*Rule {
	var rules []*Rule
	byID := map[string]*Rule{}
	for _, file := range files {
		policies, err := cedar.NewPolicyListFromBytes(file.Name, file.Content)
		if err != nil {
			report.Add(syntaxError(file, err))
		}
		for i, p := range policies {
			r := &Rule{file: &file, start: p.Position().Offset, end: len(file.Content)}
			if i+1 < len(policies) {
				r.end = policies[i+1].Position().Offset
			}
			r.read(p, report)
			if first, taken := byID[r.ID]; taken {
				report.Errorf(r.findAnnotation("id"), "the rule at %v has the id %q too; give each its own @id", first.place, r.ID)
			}
			r.order, byID[r.ID] = len(rules), r
			rules = append(rules, r)
		}
	}
	return rules
}

func (r *Rule) read(p *cedar.Policy, report *config.Report) {
	position, annotations := p.Position(), p.Annotations()
	r.Outcome, r.policy, r.Digest = api.Deny, p, capabilities.Digest(p.MarshalCedar())
	r.place = config.Place{File: position.Filename, Line: position.Line, Column: position.Column}
	r.ID = cmp.Or(string(annotations["id"]), r.place.String())
	if p.Effect() == cedar.Permit {
		r.Outcome = api.Allow
	}
	for _, annotation := range r.tree().Annotations {
		r.annotate(string(annotation.Key), string(annotation.Value), report)
	}
	r.Text = strings.TrimSpace(r.Text + " " + string(annotations["reason"]))
	r.inspect()
}

// restrictionLike returns the restriction that key is a misspelling or another form of, or "".
func restrictionLike(key string) string {
	for stem, outcome := range map[string]api.Outcome{"defer": api.Defer, "escal": api.Escalate, "ack": api.Acknowledge, "warn": api.Warn} {
		if strings.HasPrefix(strings.ToLower(key), stem) {
			return string(outcome)
		}
	}
	return config.Nearest(key, slices.Values(restrictions))
}

func (r *Rule) annotate(key, value string, report *config.Report) {
	if !slices.Contains(restrictions, key) {
		if meant := restrictionLike(key); meant != "" && r.Outcome == api.Allow {
			report.Errorf(r.findAnnotation(key), "@%s looks like @%s, and a permit cannot restrict; put @%[2]s on a forbid", key, meant)
		} else if meant != "" {
			report.Warnf(r.findAnnotation(key), "@%s means nothing, so this rule denies; did you mean @%s?", key, meant)
		}
		return
	}
	switch outcome := api.Outcome(key); {
	case r.Outcome == api.Allow:
		report.Errorf(r.findAnnotation(key), "a permit cannot have @%s; put it on a forbid with the same scope", key)
	case r.Outcome != api.Deny:
		report.Errorf(r.findAnnotation(key), "this rule has both @%s and @%s; make it two rules", r.Outcome, key)
	case outcome == api.Escalate && value == "":
		report.Errorf(r.findAnnotation(key), `@escalate needs the group that answers, as in @escalate("security")`)
	case outcome == api.Escalate:
		r.Outcome, r.Group = outcome, value
	case outcome == api.Acknowledge && value == "":
		report.Errorf(r.findAnnotation(key), `@acknowledge needs the text to accept, as in @acknowledge("This leaves the organisation.")`)
	default:
		r.Outcome, r.Text = outcome, value
	}
}

// inspect notes which entities and arguments the conditions use.
func (r *Rule) inspect() {
	r.reads = &reads{}
	for _, condition := range r.tree().Conditions {
		ast.Inspect(ast.NewNode(condition.Body), func(n ast.IsNode) bool {
			if literal, ok := n.(ast.NodeValue); ok {
				r.mentions = slices.AppendSeq(r.mentions, referenced(literal.Value))
			}
			return !r.reads.note(n)
		})
	}
}

// actions returns the actions in the rule's scope, or nil for all.
func (r *Rule) actions() []types.EntityUID {
	switch scope := r.tree().Action.(type) {
	case ast.ScopeTypeEq:
		return []types.EntityUID{scope.Entity}
	case ast.ScopeTypeIn:
		return []types.EntityUID{scope.Entity}
	case ast.ScopeTypeInSet:
		return append([]types.EntityUID{}, scope.Entities...)
	}
	return nil
}

// anchor returns the entity that a resource must be, or be in, for the rule to match.
func (r *Rule) anchor() (types.EntityUID, bool) {
	switch scope := r.tree().Resource.(type) {
	case ast.ScopeTypeEq:
		return scope.Entity, true
	case ast.ScopeTypeIn:
		return scope.Entity, true
	case ast.ScopeTypeIsIn:
		return scope.Entity, true
	}
	return types.EntityUID{}, false
}
