package workspace

import (
	"cmp"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/effect/query"
	"github.com/toolgate/toolgate/host/internal/effect/state"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
)

// A Plugin is a manifest with the operator's settings. Its module is compiled only
// when it is needed, so that listing tools waits for nothing.
type Plugin struct {
	Name     string
	Manifest *config.Manifest
	// Pin is nil unless the lock file has the plugin.
	Pin *config.Pin
	// Limits bound its effects, and Databases are what its SQL grants name.
	Limits    effect.Limits
	Databases map[string]*query.Database

	runnable sandbox.Plugin
	// fault is why its module could not be read at load.
	fault error

	dir, file string
	rules     []grant.Rule
	tools     []*Tool
}

// A Tool is a registered tool with its plugin and its grants.
type Tool struct {
	*registry.Tool
	From *Plugin
	// Reach is the most that its grants let it do.
	Reach grant.Reach
	// Rates are the limits that cover it, and Counters the names of those that count it.
	Rates    []config.RateRule
	Counters []string
	// Stateful is set if it has a grant of state.
	Stateful bool
	rules    []grant.Rule
}

func (w *Workspace) addPlugin(dir string, manifest *config.Manifest, tools map[string]*registry.Tool, report *config.Report) {
	settings := w.Settings.Plugins[manifest.Name]
	p := &Plugin{
		Name:     manifest.Name,
		Manifest: manifest,
		dir:      dir,
		file:     config.PluginsDir + "/" + manifest.Name + "/" + config.ModuleFile,
	}
	w.Plugins = append(w.Plugins, p)
	pin, pinned := w.pins[p.Name]
	if pinned {
		p.Pin = &pin
	}
	p.runnable = sandbox.Plugin{Name: p.Name, Config: GuestConfig(settings), Snapshot: settings.Snapshot, Isolated: cmp.Or(settings.Isolation, pin.Isolation) == config.InWorker}
	p.runnable.Limits, p.Limits = w.limitsOf(settings, report)

	own := maps.Clone(tools)
	maps.DeleteFunc(own, func(_ string, tool *registry.Tool) bool { return tool.Plugin != p.Name })
	names := slices.Sorted(maps.Keys(own))
	p.addRules(settings, names, report)
	for _, name := range names {
		if !own[name].Withheld {
			w.Tools[name] = p.addTool(own[name])
		}
	}
}

func (p *Plugin) addTool(registered *registry.Tool) *Tool {
	tool := &Tool{Tool: registered, From: p}
	for _, rule := range p.rules {
		if narrowed := rule.For(registered); narrowed != nil {
			tool.rules, tool.Reach = append(tool.rules, narrowed), max(tool.Reach, narrowed.Reach())
			if _, ok := narrowed.(state.Rule); ok {
				tool.Stateful = true
			}
		}
	}
	tool.Egress = tool.Reach == grant.LetsOut
	p.tools = append(p.tools, tool)
	return tool
}

// Runnable returns the plugin as the sandbox takes it.
func (p *Plugin) Runnable() (sandbox.Plugin, error) { return p.runnable, p.fault }

// GuestConfig is a plugin's config as its module reads it.
func GuestConfig(settings config.Plugin) map[string]string {
	values := map[string]string{}
	for key, value := range settings.Config {
		if values[key] = value.Text; value.Secret != "" {
			values[key] = secret.Placeholder(value.Secret)
		}
	}
	return values
}
