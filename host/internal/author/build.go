package author

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// Sources lists the plugins that have Go source.
func Sources(dir string) []string {
	found, _ := fs.Glob(os.DirFS(dir), config.PluginsDir+"/[^.]*/*.go")
	for i, file := range found {
		found[i] = path.Base(path.Dir(file))
	}
	return slices.Compact(found)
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
	sources := Sources(dir)
	for _, name := range names {
		if !slices.Contains(sources, name) {
			return fmt.Errorf(`%s/%s has no Go source%s`, config.PluginsDir, name, cmp.Or(config.Choices(name, sources), `; start a plugin with "toolgate new"`))
		}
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

// buildOne writes a plugin's module and manifest. A build that fails changes neither.
func buildOne(ctx context.Context, dir, cache, name string) (*Built, error) {
	folder := config.PluginsDir + "/" + name
	// Exports are fixed at compile time, and only the running plugin knows its tools.
	draft, err := compile(ctx, config.Path(dir, folder), nil)
	if err != nil {
		return nil, fmt.Errorf("build %s: %w", folder, err)
	}
	described, err := describe(ctx, func() (*sandbox.Sandbox, error) { return sandbox.NewInterpreter(describeBudget) }, name, draft)
	if err != nil {
		return nil, err
	}
	manifest, exports, err := manifestOf(name, described)
	if err != nil {
		return nil, err
	}
	module, err := compile(ctx, config.Path(dir, folder), exports)
	if err != nil {
		return nil, fmt.Errorf("build %s: %w", folder, err)
	}
	// This run proves the module in the real sandbox, and leaves it in the compile cache.
	if _, err := describe(ctx, func() (*sandbox.Sandbox, error) { return sandbox.New(cache, describeBudget) }, name, module); err != nil {
		return nil, err
	}
	built := &Built{Plugin: name, Bytes: len(module), Snapshot: bytes.Contains(module, []byte("\x0ftoolgate_reseed\x00"))}
	for _, e := range exports {
		built.Tools = append(built.Tools, e.tool)
	}
	manifestFile := folder + "/" + config.ManifestFile
	made := files{folder + "/" + config.ModuleFile: module, manifestFile: manifest}
	if old, err := os.ReadFile(config.Path(dir, manifestFile)); err == nil && !bytes.Contains(old, []byte(manifestHeading)) {
		built.Kept = manifestFile + ".old"
		made[built.Kept] = old
	}
	return built, made.write(dir)
}

// An export is the function of a module that runs a tool.
type export struct{ tool, name string }

var takenExports = regexp.MustCompile(`^(memory|resume|getsp|run|hs_init|toolgate_.*|tool_.*)$`)

func exportOf(tool string) export {
	if takenExports.MatchString(tool) {
		return export{tool, "tool_" + tool}
	}
	return export{tool, tool}
}

// compile builds the package in folder. The exports exist only in an overlay.
func compile(ctx context.Context, folder string, exports []export) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "toolgate-build-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	// Go matches an overlay against the folder's real path.
	if folder, err = filepath.EvalSymlinks(folder); err != nil {
		return nil, err
	}
	stubs := fmt.Appendf(nil, "package main\n\nimport toolgate_sdk %q\n\nvar _ = toolgate_sdk.Serve\n", rootModule+"/sdk")
	for i, e := range exports {
		stubs = fmt.Appendf(stubs, "\n//go:wasmexport %s\nfunc toolgate_export%d() int32 { return toolgate_sdk.Serve(%q) }\n", e.name, i, e.tool)
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(folder, "toolgate_exports.go"): filepath.Join(scratch, "exports.go")}})
	if err != nil {
		return nil, err
	}
	if err := (files{"exports.go": stubs, "overlay.json": overlay}).write(scratch); err != nil {
		return nil, err
	}

	module := filepath.Join(scratch, config.ModuleFile)
	command := exec.CommandContext(ctx, "go", "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", //nolint:gosec // The paths are this function's own.
		"-tags=toolgate_reseed", "-ldflags=-s -checklinkname=0", "-overlay="+filepath.Join(scratch, "overlay.json"), "-o="+module, ".")
	command.Dir = folder
	command.Env = append(command.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0", "GOWORK=off")
	if output, err := command.CombinedOutput(); errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New(`Go is not on the PATH; install Go 1.26 or later, and run "toolgate build"`) //nolint:staticcheck // Go is a name.
	} else if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, bytes.TrimSpace(output))
	}
	return os.ReadFile(module)
}
