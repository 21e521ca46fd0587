// Package workbench lets a security team check, test and explain policies, and try
// them on recorded calls. It runs no tool, and decides by the evaluator that serves calls.
package workbench

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/label"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/usage"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// Besides those of policy, a call here can have these outcomes.
const (
	// Invalid is that of a call which the host would refuse for its tool or its input.
	Invalid api.Outcome = "invalid"
	// Unknown is that of a recorded call which cannot be judged.
	Unknown api.Outcome = "unknown"
)

// A Bench is a workspace with a source of facts.
type Bench struct {
	*workspace.Workspace
	// Facts covers roots, and all that they refer to.
	Facts func(roots func() []types.EntityUID) (types.EntityGetter, error)
}

// Caching returns a bench that asks its resolvers about the same entities only once, within bounds.
func (b Bench) Caching() Bench {
	if len(b.Settings.Facts) == 0 {
		return b
	}
	const most = 5000
	ask, known := b.Facts, map[string]types.EntityGetter{}
	b.Facts = func(roots func() []types.EntityUID) (types.EntityGetter, error) {
		key := fmt.Sprint(roots())
		if facts, ok := known[key]; ok {
			return facts, nil
		} else if len(known) >= most {
			clear(known)
		}
		facts, err := ask(roots)
		if err == nil {
			known[key] = facts
		}
		return facts, err
	}
	return b
}

// A Call is a proposal, with what the host would know besides.
type Call struct {
	Caller api.Caller
	Tool   string
	Input  []byte
	Now    time.Time
	// Labels and Spent are from before the call.
	Labels []string
	Spent  usage.Spent

	// recorded is its decision, if the input is as the ledger has it.
	recorded *ledger.Record
	// repeats is set if an earlier call's result answered it, so that it is not counted again.
	repeats bool
}

// A Verdict is what policy makes of a Call.
type Verdict struct {
	policy.Decision
	request policy.Request
	// gives and charges are what the call would add to the history.
	gives   []string
	charges []usage.Charge
	// hiddenFrom is the rule for which an Unknown call lacks a value.
	hiddenFrom *policy.Rule
}

func (v Verdict) ended(outcome api.Outcome, cause error) Verdict {
	v.Outcome, v.Detail = outcome, cause.Error()
	return v
}

func (b Bench) tool(name string) (*workspace.Tool, error) {
	if tool := b.Tools[name]; tool != nil {
		return tool, nil
	}
	return nil, fmt.Errorf("there is no tool %q%s", name, config.Suggest(name, maps.Keys(b.Tools)))
}

// Judge takes a call as far as the host does before it asks anybody. An error is that of the facts.
func (b Bench) Judge(c Call) (Verdict, error) {
	v, err := b.judge(c)
	if caller := v.request.Caller; err == nil && caller.User != "" && (v.Outcome == Invalid || v.Outcome == Unknown) {
		facts, err := b.factsFor(caller, func() []types.EntityUID { return b.Policy.Roots(caller, c.Tool, nil) })
		if err == nil && !b.Policy.Could(caller, c.Tool, facts) {
			v.hiddenFrom, v.Decision = nil, policy.Decision{Outcome: api.Deny, Detail: "no call of this tool is permitted to this caller; besides, " + v.Detail}
		}
		return v, err
	}
	return v, err
}

// judge tells of a fault in the input even to a caller whom the host would only deny.
func (b Bench) judge(c Call) (v Verdict, _ error) {
	c.Caller.Agent = cmp.Or(c.Caller.Agent, api.DefaultAgent)
	tool, err := b.tool(c.Tool)
	if err != nil {
		return v.ended(Invalid, err), nil
	}
	r := &v.request
	*r = policy.Request{Caller: c.Caller, Tool: c.Tool, Now: c.Now}
	arguments, err := b.read(tool, c, &v)
	if err != nil && r.Hidden != nil {
		return v.ended(Unknown, errors.New("its resource or its amount is stored only as a digest")), nil
	} else if err != nil {
		return v.ended(Invalid, err), nil
	}
	if r.Facts, err = b.factsFor(c.Caller, func() []types.EntityUID { return b.Policy.Roots(c.Caller, c.Tool, r.Resources) }); err != nil {
		return v, err
	}
	own, err := b.Policy.LabelsOf(r.Resources, r.Facts)
	if err != nil {
		v.Decision = policy.FactsUnavailable(err)
		return v, nil
	}
	spent := usage.Spent{}
	maps.Copy(spent, c.Spent)
	v.gives = label.Union(own, tool.Labels)
	if r.History = (policy.History{Labels: label.Union(c.Labels, v.gives), Usage: spent.With(v.charges)}); c.recorded != nil {
		r.Labels = label.Union(r.Labels, b.recordedHistory(c).Labels)
		maps.Copy(r.Usage, b.recordedHistory(c).Usage)
	}
	return b.decide(tool, arguments, v), nil
}

func (b Bench) factsFor(caller api.Caller, roots func() []types.EntityUID) (types.EntityGetter, error) {
	facts, err := b.Facts(roots)
	return b.Policy.WithClaims(facts, caller), err
}

// read fills in the verdict's input, resources and charges.
func (b Bench) read(tool *workspace.Tool, c Call, v *Verdict) (arguments *registry.Arguments, err error) {
	r := &v.request
	if c.recorded != nil {
		arguments, r.Hidden = registry.Recorded(c.Input)
	}
	if r.Hidden == nil {
		if arguments, err = tool.Arguments(c.Input); err != nil {
			return nil, err
		}
	}
	r.Input = arguments.Values
	if r.Resources, err = tool.Resources(arguments); err != nil && r.Hidden != nil {
		r.Resources, err = recordedResources(c.recorded.Resources, tool)
	}
	if err != nil {
		return nil, err
	}
	counters := tool.Counters
	if r.Hidden != nil {
		// An amount may be lost with the input, and is needed only if a rule reads a total that is not on record.
		counters = slices.DeleteFunc(slices.Clone(counters), func(name string) bool {
			sum := b.Settings.Usage[name].Sum
			return sum != "" && arguments.Lookup(sum) == nil && (!b.Policy.Heeds(tool.Name).Usage || b.recordedHistory(c).Usage[name] > 0)
		})
	}
	if v.charges, err = usage.ChargesOf(counters, b.Settings.Usage, arguments.Lookup); c.repeats {
		v.charges = nil
	}
	return arguments, err
}

// recordedHistory is of use only while counters and labels mean what they did.
func (b Bench) recordedHistory(c Call) policy.History {
	if c.recorded.History != b.History {
		return policy.History{}
	}
	return policy.History{Labels: c.recorded.Labels, Usage: c.recorded.Usage}
}

func recordedResources(names []string, tool *workspace.Tool) ([]types.EntityUID, error) {
	resources := make([]types.EntityUID, len(names))
	for i, name := range names {
		if err := resources[i].UnmarshalCedar([]byte(name)); err != nil || resources[i].Type != tool.ResourceType() {
			return nil, cmp.Or(err, errors.New("the tool has another kind of resource now"))
		}
	}
	return resources, nil
}

func (b Bench) decide(tool *workspace.Tool, arguments *registry.Arguments, v Verdict) Verdict {
	r := v.request
	var err error
	v.Decision, err = b.Policy.Decide(r)
	if hidden, ok := errors.AsType[*policy.HiddenError](err); ok {
		v.hiddenFrom = hidden.Rule
		return v.ended(Unknown, err)
	} else if err != nil {
		return v.ended(Invalid, err)
	}
	if v.Outcome == api.Deny || v.Outcome == api.Defer {
		return v
	}
	_, err = tool.Grants(arguments, r.Caller.User, r.Resources, r.Facts)
	if missing, ok := errors.AsType[*workspace.MissingFactError](err); ok {
		v.Decision = missing.Decision()
	} else if err != nil && r.Hidden == nil {
		v.Decision = policy.Decision{}
		return v.ended(Invalid, err)
	}
	return v
}

// reasons are the ids that the caller is told.
func (v Verdict) reasons() []string {
	ids := make([]string, len(v.Rules))
	for i, rule := range v.Rules {
		ids[i] = rule.ID
	}
	return ids
}

// approvers are the groups of its escalations, in order, with one entry for each person.
func (v Verdict) approvers() (groups []string) {
	for _, rule := range v.Rules {
		if rule.Group != "" {
			groups = append(groups, rule.Group)
		}
	}
	slices.Sort(groups)
	return groups
}
