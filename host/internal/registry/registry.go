// Package registry knows the workspace's tools, and turns a proposal's input
// into the one reading of it that policy, approvers and the guest all get.
package registry

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
)

var toolName = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_-]{0,63}$`)

var labelName = regexp.MustCompile(`^[a-z0-9][a-z0-9_.:/-]{0,63}$`)

// CheckName says why a tool cannot have a name, or returns nil.
func CheckName(name string) error {
	if !toolName.MatchString(name) {
		return fmt.Errorf("%q cannot name a tool; use a letter and up to 63 more letters, digits, _ or -", name)
	}
	if slices.Contains([]api.Effect{api.Read, api.Write, api.Destructive}, api.Effect(name)) {
		return fmt.Errorf("%q names a group of actions in policy; give the tool another name", name)
	}
	return nil
}

// A Tool is a manifest's tool with the operator's settings applied.
type Tool struct {
	api.Tool
	Scope    string
	Resource *config.Resource
	// Labels are those of its results, and Rate limits each user's calls of it.
	Labels      []string
	LabelsPlace config.Place
	Rate        config.RateRule
	// Shape is the structure of the arguments.
	Shape        *Shape
	HasWriteOnly bool
	// Withheld marks a tool whose schema would break clients. It is never served.
	Withheld bool

	place       config.Place
	key         string
	abi, export string
	// inBlocks is set if the guest returns an MCP result.
	inBlocks      bool
	input, output *schema
}

// Place is where the tool is named.
func (t *Tool) Place() config.Place { return t.place }

// Load builds the tools of all manifests, by name.
func Load(manifests []*config.Manifest, settings map[string]config.Tool, report *config.Report) map[string]*Tool {
	tools, unused, unset := map[string]*Tool{}, maps.Clone(settings), []string{}
	for _, manifest := range manifests {
		for _, declared := range manifest.Tools {
			chosen, keys := settingsOf(manifest.Name, declared.Name, settings, report)
			for _, key := range keys {
				delete(unused, key)
			}
			tool := newTool(manifest, declared, chosen, report)
			if len(keys) == 0 {
				unset = append(unset, tool.Name, tool.key)
			}
			if other, taken := tools[tool.Name]; taken {
				report.Errorf(tool.place, "the name %s is taken by a tool of plugin %s; rename one in %s:\n    tools:\n      %s: {name: %s_%s}",
					tool.Name, other.Plugin, config.SettingsFile, tool.key, tool.Plugin, declared.Name)
			}
			tools[tool.Name] = tool
		}
	}
	for _, key := range slices.Sorted(maps.Keys(unused)) {
		// A misspelt name would leave the real tool without its scope and resource.
		if meant := config.Nearest(key, slices.Values(unset)); meant != "" {
			report.Errorf(unused[key].Place, "there is no tool %q; did you mean %q? If it was removed, remove these settings too", key, meant)
		} else {
			report.Warnf(unused[key].Place, "there is no tool %q, so these settings do nothing", key)
		}
	}
	return tools
}

// SettingsOf returns the settings that a plugin's tool has, or would have.
func SettingsOf(plugin, name string, settings map[string]config.Tool) config.Tool {
	chosen, _ := settingsOf(plugin, name, settings, &config.Report{})
	return chosen
}

// settingsOf finds a tool's settings, under plugin.tool or under its name, and
// the keys that they came from. A renamed tool may have them under its new name.
func settingsOf(plugin, name string, settings map[string]config.Tool, report *config.Report) (config.Tool, []string) {
	key := plugin + "." + name
	chosen, ok := settings[key]
	if !ok {
		key = name
		if chosen, ok = settings[key]; !ok {
			return chosen, nil
		}
	}
	finalName := cmp.Or(chosen.Name, name)
	more, ok := settings[finalName]
	if !ok || finalName == key || more.Name != "" {
		return chosen, []string{key}
	}
	if !reflect.DeepEqual(chosen, config.Tool{Place: chosen.Place, Name: chosen.Name}) {
		report.Errorf(more.Place, "tool %s also has settings under %s; keep them in one place", finalName, key)
	}
	more.Name = finalName
	return more, []string{key, finalName}
}

func newTool(manifest *config.Manifest, declared config.ManifestTool, settings config.Tool, report *config.Report) *Tool {
	tool := &Tool{
		Name:        cmp.Or(settings.Name, declared.Name),
		Plugin:      manifest.Name,
		Description: declared.Description,
		Effect:      cmp.Or(settings.Effect, declared.Effect, api.Write),
		Scope:       settings.Scope,
		Resource:    settings.Resource,
		Labels:      settings.Labels,
		LabelsPlace: settings.Place.At("labels"),
		Rate:        config.RateRule{Per: []string{"user", "tool"}, Rate: settings.Rate, Concurrency: settings.Concurrency},
		place:       declared.Place.At("name"),
		key:         manifest.Name + "." + declared.Name,
		abi:         manifest.ABI,
		export:      cmp.Or(declared.Export, declared.Name),
		inBlocks:    declared.Result == config.InBlocks || manifest.ABI == config.MCPv1 || manifest.ABI == config.MCPv2,
	}
	if settings.Name != "" {
		tool.place = settings.Place.At("name")
	}
	if err := CheckName(tool.Name); err != nil {
		report.Errorf(tool.place, "%v", err)
	}
	for i, label := range tool.Labels {
		if !labelName.MatchString(label) {
			report.Errorf(settings.Place.At("labels").Item(i), "%q cannot be a label; use lower-case words, as in labels: [untrusted, private]", label)
		}
	}
	if err := tool.compile(declared, report); err != nil {
		tool.Withheld = true
		report.Warnings = append(report.Warnings, err)
		return tool
	}
	tool.checkResource(report)
	return tool
}

func (t *Tool) compile(declared config.ManifestTool, report *config.Report) (err error) {
	input := cmp.Or(declared.Input, &config.JSON{Place: declared.Place, Value: []byte(`{"type":"object","properties":{}}`)})
	if t.input, err = compileSchema(t.Name, input); err != nil {
		return err
	}
	if err := lintInput(t.Name, t.input, input.Place, report); err != nil {
		return err
	}
	t.Input, t.Shape, t.HasWriteOnly = input.Value, t.input.shape, t.input.shape.HoldsWriteOnly()
	if declared.Output != nil {
		t.Output = declared.Output.Value
		t.output, err = compileSchema(t.Name, declared.Output)
	}
	return err
}
