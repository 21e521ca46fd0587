// Package discover asks a module for its tools, with no authority, and writes them as plugin.yaml.
package discover

import (
	"bytes"
	"encoding/json/jsontext"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/registry"
)

// A Plugin is a manifest that is being written.
type Plugin struct {
	Name    string         `json:"name"`
	Version string         `json:"version,omitzero"`
	ABI     string         `json:"abi,omitzero"`
	Locked  bool           `json:"locked,omitzero"`
	Tools   []Tool         `json:"tools"`
	Needs   jsontext.Value `json:"needs,omitzero"`
}

// A Tool is one of its tools.
type Tool struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Export      string         `json:"export,omitzero"`
	Effect      api.Effect     `json:"effect,omitzero"`
	Input       jsontext.Value `json:"input,omitzero"`
	Output      jsontext.Value `json:"output,omitzero"`
	Result      string         `json:"result,omitzero"`
}

// Of returns a manifest that was read.
func Of(m *config.Manifest) *Plugin {
	p := &Plugin{Name: m.Name, Version: m.Version, ABI: m.ABI, Needs: m.Place.JSON("needs")}
	for _, t := range m.Tools {
		p.Tools = append(p.Tools, Tool{t.Name, t.Description, t.Export, t.Effect, t.Place.JSON("input"), t.Place.JSON("output"), t.Result})
	}
	return p
}

// Write returns plugin.yaml, and what the host will read in it. The report has a warning for each tool that would be left out.
func (p *Plugin) Write(comment string, report *config.Report) ([]byte, *config.Manifest) {
	file := config.PluginsDir + "/" + p.Name + "/" + config.ManifestFile + " (as it would be)"
	text, err := config.Write(comment, p)
	if err == nil {
		text, err = config.Text(file, bytes.NewReader(text), config.MaxYAMLBytes)
	}
	if report.Add(err); err != nil {
		return nil, nil
	}
	manifest := config.ParseManifest(file, text, report)
	if report.Err() == nil {
		registry.Load([]*config.Manifest{manifest}, nil, report)
	}
	return text, manifest
}
