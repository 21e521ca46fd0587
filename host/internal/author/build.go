package author

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/discover"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// A language is one that has an SDK.
type language struct {
	// entries are the patterns of the files that mark a plugin's folder.
	entries []string
	open    func(ctx context.Context, folder string) (compiler, error)
	// quickStart marks one whose modules start sooner when interpreted than when compiled.
	quickStart bool
}

// A compiler returns a plugin's module, with an export for each tool.
type compiler func(tools []discover.Tool) ([]byte, error)

var languages = []language{{[]string{"*.go"}, goCompiler, true}, {scriptEntries, scriptCompiler, false}}

func languageOf(folder string) *language {
	for i, l := range languages {
		if findEntry(folder, l.entries) != "" {
			return &languages[i]
		}
	}
	return nil
}

func findEntry(folder string, patterns []string) string {
	for _, pattern := range patterns {
		if found, _ := fs.Glob(os.DirFS(folder), pattern); found != nil {
			return found[0]
		}
	}
	return ""
}

// Sources lists the plugins that have source.
func Sources(dir string) []string {
	return slices.DeleteFunc(workspace.PluginNames(dir), func(name string) bool { return languageOf(filepath.Join(dir, config.PluginsDir, name)) == nil })
}

// CheckSources refuses a name that is not among them.
func CheckSources(dir string, names []string) error {
	sources := Sources(dir)
	for _, name := range names {
		if !slices.Contains(sources, name) {
			return fmt.Errorf(`%s/%s has no source in Go, TypeScript or JavaScript%s`, config.PluginsDir, name, cmp.Or(config.Choices(name, sources), `; start a plugin with "toolgate new"`))
		}
	}
	return nil
}

// Built says what a build made.
type Built struct {
	Plugin string   `json:"plugin"`
	Tools  []string `json:"tools"`
	Bytes  int      `json:"bytes"`
	// Snapshot is false if this Go release leaves the plugin starting anew for each call.
	Snapshot bool `json:"snapshot"`
	// Kept is where a manifest that a person wrote was moved to, if there was one.
	Kept string `json:"kept,omitempty"`
}

// Build compiles plugins of the workspace at the absolute path dir, as many at
// once as there are cores, and reports those that it built in the order of names.
// After a failure it starts no more.
func Build(ctx context.Context, dir string, names []string, report func(*Built) error) error {
	if err := CheckSources(dir, names); err != nil {
		return err
	}
	cache, err := node.StatePath(dir, workspace.CacheDir)
	if err != nil {
		return err
	}
	if err := writeSDK(dir); err != nil {
		return err
	}

	type outcome struct {
		built *Built
		err   error
	}
	outcomes, cores := make(chan chan outcome, len(names)), make(chan struct{}, runtime.GOMAXPROCS(0))
	var failed atomic.Bool
	go func() {
		defer close(outcomes)
		for _, name := range names {
			if cores <- struct{}{}; failed.Load() {
				return
			}
			done := make(chan outcome, 1)
			outcomes <- done
			go func() {
				built, err := buildOne(ctx, dir, cache, name)
				failed.CompareAndSwap(false, err != nil)
				done <- outcome{built, err}
				<-cores
			}()
		}
	}()
	for done := range outcomes {
		o := <-done
		if o.err == nil {
			o.err = report(o.built)
		}
		err = cmp.Or(err, o.err)
	}
	return err
}

const manifestHeading = `Written by "toolgate build"`

// buildOne writes a plugin's module and manifest. A build that fails changes neither.
func buildOne(ctx context.Context, dir, cache, name string) (*Built, error) {
	folder := config.PluginsDir + "/" + name
	module, manifest, tools, err := produce(ctx, config.Path(dir, folder), cache, name)
	if err != nil {
		if target, notLink := os.Readlink(config.Path(dir, folder)); notLink == nil {
			err = fmt.Errorf("%w\nIt is a link to %s, from where its go.mod or package.json must lead to this workspace's %s/%s", err, target, workspace.StateDir, sdkDir)
		}
		return nil, fmt.Errorf("build %s: %w", folder, err)
	}
	built := &Built{Plugin: name, Bytes: len(module), Snapshot: bytes.Contains(module, []byte("\x0ftoolgate_reseed\x00"))}
	for _, tool := range tools {
		built.Tools = append(built.Tools, tool.Name)
	}
	manifestFile := folder + "/" + config.ManifestFile
	made := files{folder + "/" + config.ModuleFile: module, manifestFile: manifest}
	if old, err := os.ReadFile(config.Path(dir, manifestFile)); err == nil && !bytes.Contains(old, []byte(manifestHeading)) {
		built.Kept = manifestFile + ".old"
		made[built.Kept] = old
	}
	return built, made.write(dir)
}

func produce(ctx context.Context, folder, cache, name string) (module, manifest []byte, tools []discover.Tool, err error) {
	l := languageOf(folder)
	if l == nil {
		return nil, nil, nil, errors.New("its source is gone")
	}
	compile, err := l.open(ctx, folder)
	if err != nil {
		return nil, nil, nil, err
	}
	// A run in the real sandbox proves the module, and leaves it in the compile cache.
	compiled := func() (*sandbox.Sandbox, error) { return sandbox.New(cache, describeBudget) }
	// Exports are fixed at compile time, and only the running plugin knows its tools. Most often they are those of the last build.
	guess, open := lastTools(folder), compiled
	if guess == nil && l.quickStart {
		open = func() (*sandbox.Sandbox, error) { return sandbox.NewInterpreter(describeBudget) }
	}
	module, plugin, err := describe(ctx, name, compile, guess, open)
	if err != nil {
		return nil, nil, nil, err
	}
	manifest, err = manifestOf(name, plugin)
	if err == nil && !slices.EqualFunc(guess, plugin.Tools, func(a, b discover.Tool) bool { return a.Name == b.Name && a.Called() == b.Called() }) {
		module, _, err = describe(ctx, name, compile, plugin.Tools, compiled)
	}
	return module, manifest, plugin.Tools, err
}

func lastTools(folder string) []discover.Tool {
	text, _ := config.ReadYAMLText(folder, config.ManifestFile)
	report := &config.Report{}
	if last := config.ParseManifest("", text, report); report.Err() == nil && bytes.Contains(text, []byte(manifestHeading)) {
		return discover.Of(last).Tools
	}
	return nil
}

// The author's own module is described under limits that any will pass.
const describeBudget = 4 << 30

func describe(ctx context.Context, name string, compile compiler, tools []discover.Tool, open func() (*sandbox.Sandbox, error)) ([]byte, *discover.Plugin, error) {
	module, err := compile(tools)
	if err != nil {
		return nil, nil, err
	}
	box, err := open()
	if err != nil {
		return nil, nil, err
	}
	defer box.Close()
	limits := sandbox.DefaultLimits
	limits.Timeout, limits.Memory, limits.Compile = time.Minute, describeBudget/4, time.Hour
	plugin, err := discover.Module{Sandbox: box, Plugin: sandbox.Plugin{Name: name, Digest: capabilities.Digest(module), Limits: limits}, Bytes: module}.AskSDK(ctx)
	return module, plugin, err
}

// manifestOf returns plugin.yaml, once it has loaded as the host will load it.
func manifestOf(name string, p *discover.Plugin) ([]byte, error) {
	if p.Name = name; len(p.Tools) == 0 {
		return nil, errors.New("it has no tools; in Go, call sdk.Tool in an init function, as main does not run; in TypeScript, call tool at the top level")
	}
	for i, tool := range p.Tools {
		if err := registry.CheckName(tool.Name); err != nil {
			return nil, err
		} else if slices.ContainsFunc(p.Tools[:i], func(other discover.Tool) bool { return other.Name == tool.Name }) {
			return nil, fmt.Errorf("two tools are called %s; rename one", tool.Name)
		}
	}
	report := &config.Report{}
	text, _ := p.Write(manifestHeading+" from the source. Change that, not this.", report)
	return text, errors.Join(append(report.Warnings, report.Err())...)
}
