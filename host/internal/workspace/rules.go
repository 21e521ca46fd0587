package workspace

import (
	"maps"
	"slices"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/effect/files"
	"github.com/toolgate/toolgate/host/internal/effect/query"
	"github.com/toolgate/toolgate/host/internal/effect/state"
)

// addRules checks the plugin's grants. tools are the names that they may list.
func (p *Plugin) addRules(settings config.Plugin, tools []string, report *config.Report) {
	checkTools := func(at config.Place, listed []string) {
		for i, name := range listed {
			if !slices.Contains(tools, name) {
				report.Errorf(at.At("tools").Item(i), "plugin %s has no tool %q%s", p.Name, name, config.Choices(name, tools))
			}
		}
	}
	placeholders := placeholdersOf(settings, report)
	for _, source := range settings.HTTP {
		p.rules = append(p.rules, egress.NewRule(p.dir, source, placeholders, report))
		checkTools(source.Place, source.Tools)
	}
	for _, source := range settings.Files {
		rule := files.NewRule(source, report)
		if p.rules = append(p.rules, rule); !slices.Contains(p.runnable.Mounts, rule.Mount()) {
			p.runnable.Mounts = append(p.runnable.Mounts, rule.Mount())
		}
		checkTools(source.Place, source.Tools)
	}
	p.Databases = map[string]*query.Database{}
	for _, name := range slices.Sorted(maps.Keys(settings.SQL)) {
		source := settings.SQL[name]
		database, rules := query.NewDatabase(p.dir, name, source, report)
		p.Databases[name], p.rules = database, append(p.rules, rules...)
		checkTools(source.Place, source.Tools)
		for _, statement := range source.Statements {
			checkTools(statement.Place, statement.Tools)
		}
	}
	if settings.State.Granted() {
		p.rules = append(p.rules, state.NewRule(p.Name, settings.State))
		checkTools(settings.State.Place, settings.State.Tools)
	}
}

// placeholdersOf names the secrets that have a placeholder in a plugin's config.
func placeholdersOf(settings config.Plugin, report *config.Report) (names []string) {
	for _, value := range settings.Config {
		if value.Secret == "" {
			continue
		}
		names = append(names, value.Secret)
		if !slices.ContainsFunc(settings.HTTP, func(rule config.HTTPRule) bool { return rule.Secret != nil && rule.Secret.Name == value.Secret }) {
			report.Warnf(value.Place, "no http grant of this plugin has secret: %s, so this placeholder is never swapped", value.Secret)
		}
	}
	return names
}
