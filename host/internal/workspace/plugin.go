package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// DefaultLimits apply to a plugin whose settings give none.
var DefaultLimits = sandbox.Limits{Timeout: 10 * time.Second, Memory: 128 << 20, Output: 4 << 20}

const (
	defaultMaxBody = 8 << 20
	maxModuleBytes = 64 << 20
)

// A Plugin is a manifest with the operator's settings. Its module is read only
// when it is needed, so that listing tools waits for nothing.
type Plugin struct {
	Name string
	// Needs is what its author asks for. It grants nothing.
	Needs config.Needs
	// MaxBody bounds the body of each of its requests and responses.
	MaxBody int

	// runnable gets its digest when the module is first read.
	mu       sync.Mutex
	runnable sandbox.Plugin

	dir, file string
	// found is the module as it was at load, or nil.
	found fs.FileInfo
	rules []*egress.Rule
	tools []*Tool
}

// A Tool is a registered tool with its plugin and its grants.
type Tool struct {
	*registry.Tool
	From  *Plugin
	rules []*egress.Rule
}

func (w *Workspace) addPlugin(dir string, manifest *config.Manifest, tools map[string]*registry.Tool, report *config.Report) {
	settings := w.Settings.Plugins[manifest.Name]
	p := &Plugin{
		Name:    manifest.Name,
		Needs:   manifest.Needs,
		MaxBody: cmp.Or(int(settings.Limits.Response), defaultMaxBody),
		dir:     dir,
		file:    config.PluginsDir + "/" + manifest.Name + "/" + config.ModuleFile,
	}
	w.Plugins = append(w.Plugins, p)
	p.runnable = sandbox.Plugin{Name: p.Name, Config: settings.Config, Snapshot: settings.Snapshot, Limits: sandbox.Limits{
		Timeout: cmp.Or(time.Duration(settings.Limits.Timeout), DefaultLimits.Timeout),
		Memory:  cmp.Or(int(settings.Limits.Memory), DefaultLimits.Memory),
		Output:  cmp.Or(int(settings.Limits.Output), DefaultLimits.Output),
	}}
	var err error
	if p.found, err = os.Stat(config.Path(dir, p.file)); err != nil {
		report.Warnings = append(report.Warnings, p.missing())
	}

	own := maps.Clone(tools)
	maps.DeleteFunc(own, func(_ string, tool *registry.Tool) bool { return tool.Plugin != p.Name })
	names := slices.Sorted(maps.Keys(own))
	for _, source := range settings.HTTP {
		p.rules = append(p.rules, egress.NewRule(dir, source, report))
		for i, name := range source.Tools {
			if own[name] == nil {
				report.Errorf(source.Place.At("tools").Item(i), "plugin %s has no tool %q%s", p.Name, name, config.Choices(name, names))
			}
		}
	}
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
			tool.rules, tool.Egress = append(tool.rules, narrowed), true
		}
	}
	p.tools = append(p.tools, tool)
	return tool
}

// Runnable returns the plugin as the sandbox takes it.
func (p *Plugin) Runnable() (sandbox.Plugin, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runnable.Digest == "" {
		module, err := p.Module()
		if err != nil {
			return sandbox.Plugin{}, err
		}
		p.runnable.Digest = capabilities.Digest(module)
	}
	return p.runnable, nil
}

func (p *Plugin) missing() error {
	return fmt.Errorf(`%s: it is missing; run "toolgate build %s"`, p.file, p.Name)
}

// Module reads the module that was there at load. A newer one might not fit the manifest.
func (p *Plugin) Module() ([]byte, error) {
	if p.found == nil {
		return nil, p.missing()
	}
	if p.found.Size() > maxModuleBytes {
		return nil, fmt.Errorf("%s: it is larger than the limit of %d bytes", p.file, maxModuleBytes)
	}
	path := config.Path(p.dir, p.file)
	module, readErr := os.ReadFile(path)
	now, statErr := os.Stat(path)
	if errors.Join(readErr, statErr) != nil || !now.ModTime().Equal(p.found.ModTime()) || now.Size() != p.found.Size() {
		return nil, fmt.Errorf("%s: it cannot be read, or changed after the workspace was loaded; restart the host", p.file)
	}
	return module, nil
}
