package install

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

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
	// Offers are what it asks for and does not have, and Has what the settings say under its names already.
	Offers []*Offer `json:"needs,omitempty"`
	Has    []string `json:"has,omitempty"`
	// Config is from an Extism manifest. It gives no authority.
	Config []string `json:"config,omitempty"`
	// Update is set if a plugin of this name is there. Changes are how this one differs.
	Update  bool     `json:"update,omitzero"`
	Changes []Change `json:"changes,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	// Inherits is set if Has gives authority to what was not installed before. A publisher chooses the names, and so could choose those of a plugin that is gone.
	Inherits bool `json:"-"`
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
	// What came from a stranger stays a stranger's, wherever it is copied from next, and under any name.
	module := capabilities.Digest(s.module)
	for name, pin := range before.lock.Plugins {
		if name == p.Plugin || pin.Module == module {
			s.Isolation = cmp.Or(s.Isolation, pin.Isolation)
		}
	}
	settings := before.settings.Plugins[p.Plugin]
	p.Update, p.Has = installed.there, grantsOf(settings)
	trial := settings
	if !p.Update {
		p.noteInherited(settings)
		trial = config.Plugin{Limits: settings.Limits}
	}
	if p.plugin, err = s.try(ctx, p.Plugin, trial); err != nil {
		return nil, fmt.Errorf("%s is refused: %w", r.Source, err)
	} else if n := len(p.plugin.Tools); n == 0 || n > maxTools {
		return nil, fmt.Errorf("%s is refused: it has %d tools, and a plugin has from 1 to %d", r.Source, n, maxTools)
	}
	p.Pin, p.Version, p.Notes = s.Pin, p.plugin.Version, s.notes
	p.Module = module
	for _, key := range slices.Sorted(maps.Keys(s.config)) {
		if _, set := settings.Config[key]; !set {
			p.Config = append(p.Config, key)
		}
	}
	if err := p.fit(installed); err != nil {
		return nil, err
	}
	if p.Update {
		p.Changes = installed.changes(p)
	}
	return p, nil
}

// noteInherited looks at settings that were written before the plugin was there.
func (p *Plan) noteInherited(settings config.Plugin) {
	p.Inherits = p.Has != nil || settings.Snapshot || p.source.Isolation != "" && cmp.Or(settings.Isolation, config.InWorker) != config.InWorker
	for _, key := range []string{"isolation", "snapshot", "limits", "config"} {
		if value := settings.Place.JSON(key); value != nil {
			p.Has = append(p.Has, fmt.Sprintf("%s: %s", key, value))
		}
	}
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
