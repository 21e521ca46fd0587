package workbench

import (
	"errors"
	"maps"
	"slices"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// AnyoneElse stands for the users who are not in the files' facts.
const AnyoneElse = "(anyone else)"

// Access is the range of outcomes that a user can get from a tool.
type Access struct {
	User  string      `json:"user,omitzero"`
	Tool  string      `json:"tool"`
	Scope string      `json:"scope,omitzero"`
	Best  api.Outcome `json:"best"`
	Worst api.Outcome `json:"worst"`
	Rules []Condition `json:"rules"`
}

// A Condition is a rule that can match, with what that still depends on.
type Condition struct {
	Rule    string      `json:"rule"`
	Outcome api.Outcome `json:"outcome"`
	Group   string      `json:"group,omitzero"`
	When    []string    `json:"when"`
}

// Access leaves open whichever of the caller's user, agent and scopes is not given.
func (b Bench) Access(caller api.Caller, name string) (Access, error) {
	tool, err := b.tool(name)
	if err != nil {
		return Access{}, err
	}
	facts, err := b.factsFor(caller, func() []types.EntityUID { return b.Policy.Roots(caller, name, nil) })
	if err != nil {
		return Access{}, err
	}
	outlook := b.Policy.Foresee(caller, name, facts)
	a := Access{User: caller.User, Tool: name, Scope: tool.Scope, Best: outlook.Best, Worst: outlook.Worst}
	_, err = tool.Grants(&registry.Arguments{}, caller.User, []types.EntityUID{{}}, facts)
	if errors.As(err, new(*workspace.MissingFactError)) && a.Worst != api.Deny {
		a.Worst = api.Defer
	}
	for _, rule := range outlook.Rules {
		a.Rules = append(a.Rules, Condition{rule.ID, rule.Outcome, rule.Group, outlook.Open(rule)})
	}
	return a, nil
}

// WhatMay lists the tools that a user may call.
func (b Bench) WhatMay(caller api.Caller) (all []Access, _ error) {
	for _, name := range slices.Sorted(maps.Keys(b.Tools)) {
		if a, err := b.Access(caller, name); err != nil {
			return nil, err
		} else if a.Best != api.Deny {
			all = append(all, a)
		}
	}
	return all, nil
}

// WhoMay lists those who may call a tool, among the users that the facts or the rules name.
func (b Bench) WhoMay(caller api.Caller, tool string) (all []Access, _ error) {
	for _, caller.User = range append(b.Policy.Names("User"), policy.Stranger) {
		a, err := b.Access(caller, tool)
		if err != nil {
			return nil, err
		}
		if a.User == policy.Stranger {
			a.User = AnyoneElse
		}
		if a.Best != api.Deny {
			all = append(all, a)
		}
	}
	return all, nil
}
