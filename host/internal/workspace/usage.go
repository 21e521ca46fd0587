package workspace

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/policy"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// covered returns the tools in a list. A name that is none is an error, as a limit would silently not hold.
func (w *Workspace) covered(at config.Place, listed []string, known map[string]*registry.Tool, report *config.Report) (tools []*Tool) {
	for i, name := range listed {
		if known[name] == nil {
			report.Errorf(at.At("tools").Item(i), "there is no tool %q%s", name, cmp.Or(config.Suggest(name, maps.Keys(known)), "; correct it, or remove it here too"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.Tools)) {
		if grant.Covers(listed, w.Tools[name].Tool) {
			tools = append(tools, w.Tools[name])
		}
	}
	return tools
}

func limits(rule config.RateRule) bool { return rule.Rate.Calls > 0 || rule.Concurrency > 0 }

func (w *Workspace) addRates(known map[string]*registry.Tool, report *config.Report) {
	for _, tool := range w.Tools {
		if own := tool.Rate; limits(own) {
			own.Tools = []string{tool.Name}
			tool.Rates = append(tool.Rates, own)
		}
	}
	for _, rule := range w.Settings.Rates {
		if !limits(rule) {
			report.Errorf(rule.Place, "this limits nothing; add rate, as in 60/min, or concurrency")
		}
		for key, list := range map[string][]string{"tools": rule.Tools, "users": rule.Users, "agents": rule.Agents} {
			refuseEmpty(rule.Place, key, list, report)
		}
		for _, tool := range w.covered(rule.Place, rule.Tools, known, report) {
			tool.Rates = append(tool.Rates, rule)
		}
	}
}

// checkRateUsers refuses a group among a rule's users, which would limit nobody.
func (w *Workspace) checkRateUsers(report *config.Report) {
	for _, rule := range w.Settings.Rates {
		for i, name := range rule.Users {
			_, isUser := w.Policy.Facts[policy.User(name)]
			if _, isGroup := w.Policy.Facts[policy.Group(name)]; isGroup && !isUser {
				report.Errorf(rule.Place.At("users").Item(i), "%q is a group, and users takes the ids of users", name)
			}
		}
	}
}

func refuseEmpty(at config.Place, key string, list []string, report *config.Report) {
	if list != nil && len(list) == 0 {
		report.Errorf(at.At(key), "%s is empty, so this covers no call; name some, or remove it to cover all", key)
	}
}

var counterName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]{0,63}$`)

func (w *Workspace) addCounters(known map[string]*registry.Tool, report *config.Report) {
	for _, name := range slices.Sorted(maps.Keys(w.Settings.Usage)) {
		counter := w.Settings.Usage[name]
		if !counterName.MatchString(name) {
			report.Errorf(counter.Place, "a rule could not read context.usage.%s; name it with letters, digits and _", name)
		}
		if refuseEmpty(counter.Place, "tools", counter.Tools, report); counter.Sum != "" && counter.Tools == nil {
			report.Errorf(counter.Place, "say whose argument %q is added up, as in tools: [payment_refund]", counter.Sum)
			continue
		}
		for _, tool := range w.covered(counter.Place, counter.Tools, known, report) {
			if tool.Counters = append(tool.Counters, name); counter.Sum == "" {
				continue
			}
			if shape, err := tool.Argument(counter.Sum); err != nil {
				report.Errorf(counter.Place.At("sum"), "%v", err)
			} else if shape.Type != "integer" && shape.Type != "number" {
				report.Errorf(counter.Place.At("sum"), "argument %q of tool %s is not a number, so it cannot be added up", counter.Sum, tool.Name)
			}
		}
	}
}
