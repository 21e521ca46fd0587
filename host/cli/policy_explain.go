package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/workbench"
)

type explaining struct {
	*app
	call       workbench.Call
	input, now string
	usage      map[string]string
	all        bool
	given      func(flags ...string) bool
}

func (a *app) policyExplain() *cobra.Command {
	e := &explaining{app: a}
	c := verb("explain TOOL --user U --input JSON|@FILE|- | explain CORRELATION_ID | explain TOOL | explain --user U",
		"Say why a call gets its outcome, who may call a tool, or what a user may call", 0, 1, e.run)
	callerFlags(c, &e.call.Caller)
	c.Flags().StringSliceVar(&e.call.Caller.Groups, "group", nil, "a group that an identity provider claims for the user")
	c.Flags().StringVar(&e.call.Caller.Tenant, "tenant", "", "the tenant that it claims")
	c.Flags().StringVar(&e.input, "input", "", "the arguments: JSON, @FILE, or - for standard input")
	c.Flags().StringVar(&e.now, "now", "", "the time, as in 2030-01-07T09:30:00Z")
	c.Flags().StringSliceVar(&e.call.Labels, "label", nil, "the labels that the agent holds, in place of those in the store")
	c.Flags().StringToStringVar(&e.usage, "usage", nil, "where a counter stands before the call, as in refunded=450")
	c.Flags().BoolVar(&e.all, "all", false, "show every rule for the tool")
	e.given = func(flags ...string) bool { return slices.ContainsFunc(flags, c.Flags().Changed) }
	return c
}

func (e *explaining) run(ctx context.Context, args []string) error {
	subject, caller := append(args, "")[0], e.call.Caller
	id, notID := uuid.Parse(subject)
	switch {
	case notID == nil && e.given("user", "agent", "scope", "group", "tenant", "input", "now", "label", "usage"):
		return errors.New("a recorded call has its own caller, input and history; give only its id")
	case !e.given("input") && e.given("now", "label", "usage"):
		return errors.New("--now, --label and --usage are for one call; add --input")
	case subject == "" && (caller.User == "" || e.given("input")):
		return errors.New("name a tool or a call's correlation id, or a user with --user")
	case e.given("input", "user", "group", "tenant"):
		if caller.User == "" {
			return errNoUser
		} else if err := identity.Check(caller); err != nil {
			return err
		}
	}
	return e.withBench(ctx, func(b workbench.Bench, n *node.Node) error {
		switch {
		case notID == nil:
			explanation, err := b.ExplainRecorded(ctx, n.Store, id.String(), e.all)
			return e.print(b, explanation, err)
		case e.given("input"):
			return e.proposed(b, n, subject)
		case subject == "":
			all, err := b.WhatMay(caller)
			if _, listed := b.Policy.Facts[policy.User(caller.User)]; all == nil && !listed {
				tell("note: %s is not in the files' facts; --group and --tenant stand for a provider's claims", caller.User)
			}
			return e.printAccess(all, err, "TOOL", func(a workbench.Access) string { return a.Tool })
		}
		return e.whoMay(b, subject)
	})
}

func (e *explaining) proposed(b workbench.Bench, n *node.Node, tool string) (err error) {
	c := e.call
	c.Tool, c.Now = tool, n.Store.Now()
	if c.Input, err = readInput(e.input); err != nil {
		return err
	} else if err := b.Recall(n.Store, &c); err != nil {
		return err
	}
	if e.given("label") {
		c.Labels = e.call.Labels
	}
	for _, name := range e.call.Labels {
		err = errors.Join(err, workbench.CheckLabel(b.Policy.Labels(), name))
	}
	if e.given("now") {
		err = errors.Join(err, (*config.Moment)(&c.Now).UnmarshalText([]byte(e.now)))
	}
	for _, name := range slices.Sorted(maps.Keys(e.usage)) {
		err = errors.Join(err, workbench.SetUsage(c.Spent, b.Workspace, name, e.usage[name]))
	}
	if err != nil {
		return err
	}
	explanation, err := b.Explain(c, e.all)
	return e.print(b, explanation, err)
}

func (e *explaining) print(b workbench.Bench, x *workbench.Explanation, err error) error {
	if err != nil {
		return err
	} else if e.json {
		return e.emit(x)
	}
	if x.Tool != "" {
		e.say("%s by %s through %s%s", x.Tool, x.User, x.Agent, strings.TrimSuffix(", on "+strings.Join(x.Resources, ", "), ", on "))
	}
	if r := x.Recorded; r != nil {
		e.say("recorded: %s, at %s", workbench.Describe(cmp.Or(r.Outcome, api.Outcome(r.Code)), r.Reasons), r.Time.Format(time.RFC3339))
		if r.Detail != "" && (x.Outcome == "" || r.Outcome != x.Outcome) {
			e.say("%s", r.Detail)
		}
		if x.Outcome == "" {
			return nil
		} else if r.Version != b.Version {
			e.say("The files have changed since. What follows is by those of today.")
		}
	}
	e.say("outcome: %s", workbench.Describe(x.Outcome, x.Reasons))
	for _, line := range x.Lines() {
		e.say("%s", line)
	}
	return nil
}

func (e *explaining) whoMay(b workbench.Bench, tool string) error {
	access, err := b.Access(e.call.Caller, tool)
	switch {
	case err != nil:
		return err
	case e.json && access.User != "":
		return e.emit(access)
	case !e.json:
		e.say("%s by %s: %s", tool, cmp.Or(access.User, "somebody"), rangeOf(access))
		if access.Scope != "" {
			e.say("  It needs the scope %s.", access.Scope)
		}
		for _, rule := range access.Rules {
			e.say("  %s (%s): %s", rule.Rule, workbench.Kind(rule.Outcome, rule.Group), cmp.Or(strings.Join(rule.When, " && "), "always"))
		}
	}
	if access.User != "" {
		return nil
	}
	if b.Settings.OIDC != nil || b.Settings.Facts != nil {
		tell("note: users whom only a resolver or an identity provider knows are not listed; ask about one with --user")
	}
	all, err := b.WhoMay(e.call.Caller, tool)
	return e.printAccess(all, err, "USER", func(a workbench.Access) string { return a.User })
}

func rangeOf(a workbench.Access) string {
	if a.Best == a.Worst {
		return string(a.Best)
	}
	return fmt.Sprintf("%s at best, %s at worst", a.Best, a.Worst)
}

func (e *explaining) printAccess(all []workbench.Access, err error, heading string, name func(workbench.Access) string) error {
	if err != nil {
		return err
	}
	return list(e.app, all, heading+" BEST WORST RULES", func(a workbench.Access) []string {
		var rules []string
		for _, rule := range a.Rules {
			rules = append(rules, rule.Rule)
		}
		return []string{name(a), string(a.Best), string(a.Worst), strings.Join(rules, ", ")}
	})
}
