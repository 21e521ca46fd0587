package policy

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/api"
)

// A Request is a call as policy sees it.
type Request struct {
	Caller    api.Caller
	Tool      string
	Resources []types.EntityUID
	Input     map[string]any
	Now       time.Time
	Facts     types.EntityGetter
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
}

var strongestFirst = []api.Outcome{api.Deny, api.Defer, api.Escalate, api.Acknowledge, api.Warn, api.Allow}

func byStrength(a, b api.Outcome) int {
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
func FactsMissing(detail string) Decision {
	return Decision{Outcome: api.Defer, Rules: []*Rule{factsMissing}, Detail: detail}
}

// refuse is a denial that tells the caller nothing.
func refuse(detail string, args ...any) Decision {
	return Decision{Outcome: api.Deny, Detail: fmt.Sprintf(detail, args...)}
}

// Decide evaluates a request. Its only error is an *InputError.
func (s *Set) Decide(r Request) (Decision, error) {
	g := s.tools[r.Tool]
	if !g.inScope(r.Caller) {
		return Decision{Outcome: api.Deny, Rules: []*Rule{scopeRequired}, Detail: "the caller needs the scope " + g.Scope}, nil
	}
	var input types.Value = types.Record{}
	if read := g.reads.child("input"); read != nil {
		var err error
		if input, err = convertObject(r.Input, g.Shape, read, nil); err != nil {
			return Decision{}, err
		}
	}
	facts := withActions{r.Facts, s.actions}
	request := cedar.Request{Principal: User(r.Caller.User), Action: g.action, Context: g.context(r.Caller, input, types.NewDatetime(r.Now), stringSet(r.Labels), s.usage(r.Usage))}

	d := Decision{Outcome: api.Allow}
	for _, request.Resource = range r.Resources {
		one := s.decideOne(g, r, facts, request)
		if one.Outcome == api.Deny && len(one.Rules) == 0 {
			return one, nil
		}
		if byStrength(one.Outcome, d.Outcome) < 0 {
			d.Outcome, d.Detail = one.Outcome, one.Detail
		}
		d.Rules, d.Permits = append(d.Rules, one.Rules...), append(d.Permits, one.Permits...)
	}
	if len(r.Resources) == 0 {
		return refuse("the call names no resource"), nil
	}
	slices.Sort(d.Permits)
	slices.SortFunc(d.Rules, func(a, b *Rule) int {
		return cmp.Or(byStrength(a.Outcome, b.Outcome), a.order-b.order, cmp.Compare(a.ID, b.ID))
	})
	d.Rules, d.Permits = slices.Compact(d.Rules), slices.Compact(d.Permits)
	if d.Outcome == api.Deny || d.Outcome == api.Defer {
		d.Rules = slices.DeleteFunc(d.Rules, func(r *Rule) bool { return r.Outcome != d.Outcome })
	}
	return d, nil
}

func (s *Set) decideOne(g *governed, r Request, facts withActions, request cedar.Request) Decision {
	if _, known := facts.Get(request.Resource); !known && g.Resource != nil && g.Resource.Missing != "empty" {
		if g.Resource.Missing == "defer" && s.Could(r.Caller, r.Tool, r.Facts) {
			return FactsMissing(fmt.Sprintf("%v is not among the facts", request.Resource))
		}
		return refuse("%v is not among the facts", request.Resource)
	}
	d := Decision{Outcome: api.Allow}
	// Cedar would skip a forbid that fails, and hide permits behind one that
	// matches. So each rule is evaluated on its own.
	for rule := range g.candidates(facts, request.Resource) {
		_, found := cedar.Authorize(alone{rule.policy}, facts, request)
		switch {
		case len(found.Errors) > 0 && g.HasWriteOnly:
			return refuse("rule %s failed", rule.ID) // Cedar's message may hold values.
		case len(found.Errors) > 0:
			return refuse("rule %s failed: %s", rule.ID, found.Errors[0].Message)
		case len(found.Reasons) == 0:
		case rule.Outcome == api.Allow:
			d.Permits = append(d.Permits, rule.ID)
		default:
			d.Rules = append(d.Rules, rule)
			d.Outcome = slices.MinFunc([]api.Outcome{d.Outcome, rule.Outcome}, byStrength)
		}
	}
	if len(d.Permits) == 0 {
		return refuse("no rule permits it; this one would: permit (principal == %v, action == %v, resource);", request.Principal, request.Action)
	}
	return d
}

// alone is a policy set of one.
type alone struct{ policy *cedar.Policy }

func (a alone) All() iter.Seq2[cedar.PolicyID, *cedar.Policy] {
	return func(yield func(cedar.PolicyID, *cedar.Policy) bool) { yield("", a.policy) }
}

func (g *governed) inScope(caller api.Caller) bool {
	return g.Scope == "" || slices.Contains(caller.Scopes, g.Scope)
}

func (g *governed) context(caller api.Caller, input, now, labels, usage types.Value) types.Record {
	return types.NewRecord(types.RecordMap{
		"input":  input,
		"agent":  agent(caller.Agent),
		"scopes": stringSet(caller.Scopes),
		"now":    now,
		"egress": types.Boolean(g.Egress),
		"labels": labels,
		"usage":  usage,
	})
}

func stringSet(texts []string) types.Set {
	values := make([]types.Value, len(texts))
	for i, text := range texts {
		values[i] = types.String(text)
	}
	return types.NewSet(values...)
}
