package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/discover"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// A Plan is what adding a plugin would do. Set the effects and accept the offers that the operator confirms, and Apply it.
type Plan struct {
	Plugin  string `json:"plugin"`
	Version string `json:"version,omitempty"`
	config.Pin
	Tools []*Tool `json:"tools"`
	// Offers are what it asks for and does not have, and Has the grants that stand under its name.
	Offers []*Offer `json:"needs,omitempty"`
	Has    []string `json:"has,omitempty"`
	// Config is from an Extism manifest. It gives no authority.
	Config []string `json:"config,omitempty"`
	// Update is set if a plugin of this name is there. Changes are how this one differs.
	Update  bool     `json:"update,omitzero"`
	Changes []Change `json:"changes,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	// ID names exactly this module and manifest, for accepting them with no terminal.
	ID string `json:"id"`

	before *state
	source *source
	plugin *discover.Plugin
}

// A Tool is one that would be installed.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Original is what its author calls it, if that is something else.
	Original string `json:"original,omitempty"`
	// Claimed is what its author says, and Effect what it will have.
	Claimed api.Effect `json:"claimed,omitempty"`
	Effect  api.Effect `json:"effect"`
	// Settled marks one that is installed just as it is, and keeps its effect.
	Settled bool `json:"-"`
}

const maxTools = 1000

// Prepare fetches and tries a plugin, and changes nothing.
func Prepare(ctx context.Context, r Request) (*Plan, error) {
	before, err := readState(r.Dir)
	if err != nil {
		return nil, err
	} else if r.Name != "" && registry.CheckName(r.Name) != nil {
		return nil, fmt.Errorf("%q cannot name a plugin; try --name %s", r.Name, legal(r.Name))
	}
	s, err := r.fetch(ctx, before.settings)
	if err != nil {
		return nil, err
	}
	p := &Plan{Plugin: cmp.Or(r.Name, legal(s.name)), before: before, source: s}
	installed, err := before.installed(p.Plugin)
	if err != nil {
		return nil, err
	}
	// What came from a stranger stays a stranger's, wherever it is copied from next.
	s.Isolation = cmp.Or(s.Isolation, before.lock.Plugins[p.Plugin].Isolation)
	settings := before.settings.Plugins[p.Plugin]
	if p.plugin, err = s.try(ctx, p.Plugin, settings); err != nil {
		return nil, fmt.Errorf("%s is refused: %w", r.Source, err)
	} else if n := len(p.plugin.Tools); n == 0 || n > maxTools {
		return nil, fmt.Errorf("%s is refused: it has %d tools, and a plugin has from 1 to %d", r.Source, n, maxTools)
	}
	p.Pin, p.Version, p.Has, p.Notes = s.Pin, p.plugin.Version, grantsOf(settings), s.notes
	p.Module = capabilities.Digest(s.module)
	for _, key := range slices.Sorted(maps.Keys(s.config)) {
		if _, set := settings.Config[key]; !set {
			p.Config = append(p.Config, key)
		}
	}
	return p, p.compare(installed)
}

// compare fits the plugin in among the others, and sets it beside the one that it would replace.
func (p *Plan) compare(installed *installed) error {
	others, err := workspace.Try(p.before.dir, p.before.text, p.Plugin, installed.manifest)
	if err != nil {
		return fmt.Errorf("the workspace must load before a plugin is added:\n%w", err)
	}
	var taken []string
	for name, tool := range others.Tools {
		if tool.Plugin != p.Plugin {
			taken = append(taken, name)
		}
	}
	original := slices.Clone(p.plugin.Tools)
	p.plugin.Name, p.plugin.Locked = p.Plugin, true
	nameTools(p.plugin, installed.Tools, taken)

	// What is shown is what the host reads back.
	report := &config.Report{}
	text, manifest := p.plugin.Write(heading, report)
	if report.Err() != nil {
		return report.Err()
	}
	for _, warning := range report.Warnings {
		p.Notes = append(p.Notes, warning.Error())
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(registry.Load([]*config.Manifest{manifest}, nil, report))), func(t *registry.Tool) bool { return !t.Withheld }) {
		return fmt.Errorf("none of its tools can be served:\n%w", errors.New(strings.Join(p.Notes, "\n")))
	}
	p.plugin = discover.Of(manifest)
	p.plugin.Locked = true
	p.ID = strings.TrimPrefix(capabilities.Digest(fmt.Appendf(text, "%q %q", p.Module, p.Source)), "sha256:")[:32]
	p.Offers = Offers(manifest, p.before.settings.Plugins[p.Plugin])

	for i, tool := range p.plugin.Tools {
		t := &Tool{Name: tool.Name, Description: tool.Description, Claimed: tool.Effect, Effect: api.Write}
		if original[i].Name != tool.Name {
			t.Original = original[i].Name
		}
		old := installed.tool(tool.Name)
		if t.Settled = installed.intact && old != nil && toolChanges(*old, tool) == nil; t.Settled {
			t.Effect = cmp.Or(old.Effect, api.Write)
		}
		if tool.Effect == api.Destructive && (!t.Settled || installed.Module != p.Module) || old != nil && !t.Settled && old.Effect == api.Destructive {
			t.Effect = api.Destructive
		}
		p.Tools = append(p.Tools, t)
	}
	if p.Update = installed.there; p.Update {
		p.Changes = installed.changes(p)
	}
	return nil
}

const heading = `Written by "toolgate add", with the effects that the operator confirmed. ` + config.LockFile + " pins it."

// Apply installs the plugin, if the workspace loads with it, and returns the workspace as it then is.
func (p *Plan) Apply() (*workspace.Workspace, error) {
	for i, tool := range p.Tools {
		p.plugin.Tools[i].Effect = tool.Effect
	}
	report := &config.Report{}
	text, manifest := p.plugin.Write(heading, report)
	if report.Err() != nil {
		return nil, report.Err()
	}
	settings, err := p.settings()
	if err != nil {
		return nil, err
	}
	w, err := workspace.Try(p.before.dir, settings, p.Plugin, manifest)
	if err != nil {
		return nil, fmt.Errorf("nothing was changed, since the workspace would not load:\n%w", err)
	}
	p.Manifest = manifest.Digest
	return w, p.before.put(p.Plugin, p.Pin, p.source.module, text, settings)
}
