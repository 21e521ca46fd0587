package policy

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/eval"

	"github.com/toolgate/toolgate/host/api"
)

// A Request is a call as policy sees it.
type Request struct {
	Caller    api.Caller
	Tool      string
	Resources []types.EntityUID
	Input     map[string]any
	// Hidden has the paths of the arguments that are known only by a digest, as in a recorded call.
	Hidden []string
	Now    time.Time
	Facts  types.EntityGetter
	History
}

// A Decision is the strongest outcome over a request's resources.
type Decision struct {
	Outcome api.Outcome
	// Rules are the restrictions that the caller may be told of, strongest first.
	Rules []*Rule
	// Permits and Detail are for the ledger and the operator, not for the caller.
	Permits []string
	Detail  string
	// Missing is the entity, or its attribute, for want of which the call is blocked.
	Missing string
	// Failed is the rule that could not be evaluated.
	Failed *Rule
}

var strongestFirst = []api.Outcome{api.Deny, api.Defer, api.Escalate, api.Acknowledge, api.Warn, api.Allow}

// Stronger orders outcomes, strongest first.
func Stronger(a, b api.Outcome) int {
	return slices.Index(strongestFirst, a) - slices.Index(strongestFirst, b)
}

// The restrictions that come from the host and not from a policy file.
var (
	scopeRequired = &Rule{ID: "scope-required", Outcome: api.Deny, Text: "The caller's token lacks the scope that this tool needs."}
	factsMissing  = &Rule{ID: "facts-missing", Outcome: api.Defer, Text: "The host does not have the facts to decide this yet."}
	factsFailed   = &Rule{ID: "facts-unavailable", Outcome: api.Defer, Text: "The host cannot read its facts at the moment."}
	unsettled     = &Rule{ID: "history-changing", Outcome: api.Defer, Text: "Other calls keep changing what policy says of this one."}
	outOfDate     = &Rule{ID: "version-inactive", Outcome: api.Defer, Text: "This host does not have the policies that are in force."}
)

// Reasons lists, in order, the ids that a caller can be told for what a call is.
func (s *Set) Reasons() []string {
	ids := []string{scopeRequired.ID, factsMissing.ID, factsFailed.ID}
	for _, r := range s.rules {
		ids = append(ids, r.ID)
	}
	slices.Sort(ids)
	return ids
}

// Circumstantial reports whether a reason is about the state of the host, and not about the call.
func Circumstantial(reason string) bool {
	return reason == factsFailed.ID || reason == unsettled.ID || reason == outOfDate.ID
}

// OutOfDate is the decision of a host whose files are not the active version.
func OutOfDate(cause error) Decision {
	return Decision{Outcome: api.Defer, Rules: []*Rule{outOfDate}, Detail: cause.Error()}
}

// Unsettled is the decision for a call whose labels or usage changed under each of its decisions.
func Unsettled() Decision { return Decision{Outcome: api.Defer, Rules: []*Rule{unsettled}} }

// FactsUnavailable is the decision for a call whose facts could not be read.
func FactsUnavailable(cause error) Decision {
	return Decision{Outcome: api.Defer, Rules: []*Rule{factsFailed}, Detail: cause.Error()}
}

// FactsMissing is the decision for a call that needs a fact which the host lacks.
func FactsMissing(fact, detail string) Decision {
	return Decision{Outcome: api.Defer, Rules: []*Rule{factsMissing}, Detail: detail, Missing: fact}
}

// refuse is a denial that tells the caller nothing.
func refuse(detail string, args ...any) Decision {
	return Decision{Outcome: api.Deny, Detail: fmt.Sprintf(detail, args...)}
}

// A HiddenError says that a decision turns on an argument which is hidden.
type HiddenError struct{ Rule *Rule }

func (e *HiddenError) Error() string {
	return e.Rule.name() + " reads a value that is stored only as a digest"
}

// Decide evaluates a request. An error is an *InputError or, if the request has something hidden, a *HiddenError.
func (s *Set) Decide(r Request) (Decision, error) {
	g := s.tools[r.Tool]
	if !g.inScope(r.Caller) {
		return Decision{Outcome: api.Deny, Rules: []*Rule{scopeRequired}, Detail: "the caller needs the scope " + g.Scope}, nil
	}
	env, err := s.env(g, r)
	if err != nil {
		return Decision{}, err
	}
	var unsure *Rule
	d := Decision{Outcome: api.Allow}
	for _, resource := range r.Resources {
		env.Resource = resource
		one, open := s.decideOne(g, r, env)
		if unsure = cmp.Or(unsure, open); one.Outcome == api.Deny && len(one.Rules) == 0 {
			return one, nil
		}
		if Stronger(one.Outcome, d.Outcome) < 0 {
			d.Outcome, d.Detail, d.Missing = one.Outcome, one.Detail, one.Missing
		}
		d.Rules, d.Permits = append(d.Rules, one.Rules...), append(d.Permits, one.Permits...)
	}
	if len(r.Resources) == 0 {
		return refuse("the call names no resource"), nil
	} else if unsure != nil && d.Outcome != api.Deny {
		return Decision{}, &HiddenError{unsure}
	}
	slices.Sort(d.Permits)
	slices.SortFunc(d.Rules, func(a, b *Rule) int {
		return cmp.Or(Stronger(a.Outcome, b.Outcome), a.order-b.order, cmp.Compare(a.ID, b.ID))
	})
	d.Rules, d.Permits = slices.Compact(d.Rules), slices.Compact(d.Permits)
	if d.Outcome == api.Deny || d.Outcome == api.Defer {
		d.Rules = slices.DeleteFunc(d.Rules, func(r *Rule) bool { return r.Outcome != d.Outcome })
	}
	return d, nil
}

// decideOne also returns a rule that could change its answer, but for what is hidden.
func (s *Set) decideOne(g *governed, r Request, env eval.Env) (d Decision, unsure *Rule) {
	resource, _ := env.Resource.(types.EntityUID)
	if _, known := r.Facts.Get(resource); !known && g.Resource != nil && g.Resource.Missing != "empty" {
		d = FactsMissing(resource.String(), fmt.Sprintf("%v is not among the facts", resource))
		if g.Resource.Missing != "defer" || !s.Could(r.Caller, r.Tool, r.Facts) {
			d.Outcome, d.Rules = api.Deny, nil
		}
		return d, nil
	}
	d.Outcome = api.Allow
	mayPermit := false
	// Cedar would skip a forbid that fails, and hide permits behind one that
	// matches. So each rule is evaluated on its own.
	for rule := range g.candidates(env.Entities, resource) {
		switch matches, failure := g.evaluate(rule, env, r.Hidden != nil); {
		case failure != "":
			d = r.unpermitted("rule %s failed: %s", rule.ID, failure)
			d.Failed = rule
			return d, nil
		case matches == never:
		case matches == sometimes:
			unsure, mayPermit = cmp.Or(unsure, rule), mayPermit || rule.Outcome == api.Allow
		case rule.Outcome == api.Allow:
			d.Permits = append(d.Permits, rule.ID)
		default:
			d.Rules = append(d.Rules, rule)
			d.Outcome = slices.MinFunc([]api.Outcome{d.Outcome, rule.Outcome}, Stronger)
		}
	}
	if len(d.Permits) == 0 && !mayPermit {
		return r.unpermitted("no rule permits it; this one would: permit (principal == %v, action == %v, resource);", env.Principal, env.Action), nil
	}
	return d, unsure
}

// unpermitted is refuse, and notes a user of whom nothing is known.
func (r Request) unpermitted(detail string, args ...any) Decision {
	d := refuse(detail, args...)
	if _, known := r.Facts.Get(User(r.Caller.User)); !known {
		d.Missing = User(r.Caller.User).String()
	}
	return d
}

// evaluate says whether one rule matches. That is only sometimes if it turns on what is hidden.
func (g *governed) evaluate(rule *Rule, env eval.Env, hidden bool) (matches likelihood, failure string) {
	if hidden && rule.reads.child("input") != nil {
		if rule.reads.whole {
			env.Context = unknown
		}
		matches, fails := g.foresee(env, rule)
		if fails == always {
			return never, "it has an error for these values"
		}
		if fails == sometimes {
			return sometimes, ""
		}
		return matches, ""
	}
	principal, _ := env.Principal.(types.EntityUID)
	resource, _ := env.Resource.(types.EntityUID)
	context, _ := env.Context.(types.Record)
	switch _, found := cedar.Authorize(alone{rule.rest}, env.Entities, cedar.Request{Principal: principal, Action: g.action, Resource: resource, Context: context}); {
	case len(found.Errors) > 0 && g.HasWriteOnly:
		return never, "its message is left out, as that may hold a writeOnly value"
	case len(found.Errors) > 0:
		return never, found.Errors[0].Message
	case len(found.Reasons) > 0:
		return always, ""
	}
	return never, ""
}

// alone is a policy set of one.
type alone struct{ policy *cedar.Policy }

func (a alone) All() iter.Seq2[cedar.PolicyID, *cedar.Policy] {
	return func(yield func(cedar.PolicyID, *cedar.Policy) bool) { yield("", a.policy) }
}

func (g *governed) inScope(caller api.Caller) bool {
	return g.Scope == "" || slices.Contains(caller.Scopes, g.Scope)
}
