package install

import (
	"cmp"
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

// fit names the plugin's tools among the others, and works out what they would have.
func (p *Plan) fit(installed *installed) error {
	others, err := workspace.Try(p.before.dir, p.before.text, p.Plugin, installed.manifest)
	if err != nil {
		return fmt.Errorf("the workspace must load before a plugin is added:\n%w", err)
	}
	taken := slices.DeleteFunc(slices.Collect(maps.Keys(others.Tools)), func(name string) bool { return others.Tools[name].Plugin == p.Plugin })
	p.plugin.Name = p.Plugin
	originals := nameTools(p.plugin, installed.Tools, taken)
	text, manifest, err := p.readBack()
	if err != nil {
		return err
	}
	p.ID = strings.TrimPrefix(capabilities.Digest(fmt.Appendf(text, "%q %q %q", p.Module, p.Source, p.source.config)), "sha256:")[:32]
	p.Offers = Offers(manifest, p.before.settings.Plugins[p.Plugin])

	actions := []string{"plugin:" + p.Plugin}
	for _, tool := range p.plugin.Tools {
		p.addTool(tool, originals[tool.Name], installed)
		actions = append(actions, cmp.Or(registry.SettingsOf(p.Plugin, tool.Name, p.before.settings.Tools).Name, tool.Name))
	}
	for _, warning := range others.Warnings {
		problem, ok := errors.AsType[*config.Problem](warning)
		if ok && strings.HasPrefix(problem.Place.File, workspace.PoliciesDir+"/") &&
			slices.ContainsFunc(actions, func(action string) bool { return strings.Contains(problem.Text, `Action::"`+action+`"`) }) {
			p.Notes = append(p.Notes, fmt.Sprintf("The rule at %v names it already, and would apply at once.", problem.Place))
		}
	}
	return nil
}

// readBack makes the plugin what the host would read of it, so that this is what is shown. It drops the tools that could not be served.
func (p *Plan) readBack() ([]byte, *config.Manifest, error) {
	report := &config.Report{}
	text, manifest := p.plugin.Write(heading, report)
	if report.Err() != nil {
		return nil, nil, report.Err()
	}
	for _, warning := range report.Warnings {
		if problem, ok := errors.AsType[*config.Problem](warning); ok {
			p.Notes = append(p.Notes, problem.Text)
		}
	}
	tools := registry.Load([]*config.Manifest{manifest}, nil, &config.Report{})
	p.plugin = discover.Of(manifest)
	p.plugin.Locked, p.plugin.Tools = true, slices.DeleteFunc(p.plugin.Tools, func(t discover.Tool) bool { return tools[t.Name].Withheld })
	if len(p.plugin.Tools) == 0 {
		return nil, nil, fmt.Errorf("none of its tools can be served:\n%s", strings.Join(p.Notes, "\n"))
	}
	return text, manifest, nil
}

func (p *Plan) addTool(tool discover.Tool, original string, installed *installed) {
	t := &Tool{Name: tool.Name, Original: original, Description: tool.Description, Claimed: tool.Effect, Effect: api.Write}
	p.Tools = append(p.Tools, t)
	old := installed.tool(tool.Name)
	t.Settled = old != nil && installed.intact && toolChanges(*old, tool) == nil &&
		(installed.Module == p.Module || installed.Source == p.Source && installed.Signer == p.Signer)
	switch {
	case t.Settled && (tool.Effect != api.Destructive || installed.Module == p.Module):
		t.Effect = cmp.Or(old.Effect, api.Write)
	case tool.Effect == api.Destructive || old != nil && old.Effect == api.Destructive:
		t.Effect = api.Destructive
	}
	if settings := registry.SettingsOf(p.Plugin, tool.Name, p.before.settings.Tools); settings.Place.JSON() != nil {
		p.Has = append(p.Has, fmt.Sprintf("for %s, which overrules its manifest: %s", tool.Name, settings.Place.JSON()))
		weaker := settings.Effect != "" && settings.Effect != api.Destructive && settings.Effect != t.Effect
		p.Inherits = p.Inherits || old == nil && (weaker || settings.Name != "")
	}
}
