package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/discover"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/worker"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// inspect returns the exports that could be tools, and notes the imports that the host lacks.
func (s *source) inspect() (exports []string, _ error) {
	if len(s.module) > config.MaxModuleBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d bytes", config.MaxModuleBytes)
	}
	functions, absent, err := sandbox.Outline(s.module)
	for _, f := range functions {
		if f.Signature == ":i" || f.Signature == ":" {
			exports = append(exports, f.Name)
		}
	}
	for _, name := range absent {
		s.notes = append(s.notes, "It imports "+name+"; a call that uses it fails.")
	}
	if err != nil || s.manifest == nil {
		return exports, err
	}
	for _, tool := range registry.Load([]*config.Manifest{s.manifest}, nil, &config.Report{}) {
		if export, _ := tool.Request(nil); !slices.Contains(exports, export) {
			err = errors.Join(err, fmt.Errorf("its module does not export %q, which the tool %s needs", export, tool.Name))
		}
	}
	return exports, err
}

// try starts the module with no authority, and returns its tools. It leaves nothing in the workspace.
func (s *source) try(ctx context.Context, name string, settings config.Plugin) (*discover.Plugin, error) {
	exports, err := s.inspect()
	if err != nil {
		return nil, err
	}
	cache, err := os.MkdirTemp("", "toolgate-add-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(cache)
	box, err := sandbox.New(cache, 2*sandbox.DefaultBudget)
	if err != nil {
		return nil, err
	}
	defer box.Close()
	box.StartWorker = worker.Starter(slog.New(slog.DiscardHandler))
	module := discover.Module{Sandbox: box, Bytes: s.module, Plugin: sandbox.Plugin{
		Name: name, Digest: capabilities.Digest(s.module), Config: workspace.GuestConfig(settings), Limits: workspace.GuestLimits(settings, sandbox.DefaultBudget),
		Isolated: cmp.Or(settings.Isolation, s.Isolation) == config.InWorker,
	}}
	for key, value := range s.config {
		module.Plugin.Config[key] = cmp.Or(module.Plugin.Config[key], value)
	}
	if err := box.Prepare(ctx, module.Plugin, sandbox.Inert(s.module).Module); err != nil {
		return nil, err
	}
	if s.manifest == nil {
		plugin, err := module.Ask(ctx, exports)
		if err == nil && s.needs != nil {
			plugin.Needs = s.needs
		}
		return plugin, err
	}
	return discover.Of(s.manifest), nil
}
