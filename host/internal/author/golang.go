package author

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/discover"
)

// goCompiler returns a compiler for the package in folder.
func goCompiler(ctx context.Context, folder string) (compiler, error) {
	packages, err := goCommand(ctx, folder, "list", "-deps", "-e", ".")
	imports := fmt.Sprintf("import toolgate_sdk %q\n", rootModule+"/sdk")
	if bytes.Contains(packages, []byte("\nlog/slog\n")) {
		imports += fmt.Sprintf("import _ %q\n", rootModule+"/sdk/sdklog")
	}
	return func(tools []discover.Tool) ([]byte, error) {
		stubs := fmt.Appendf(nil, "package main\n\n%s\nvar _ = toolgate_sdk.Serve\n", imports)
		for i, tool := range tools {
			stubs = fmt.Appendf(stubs, "\n//go:wasmexport %s\nfunc toolgate_export%d() int32 { return toolgate_sdk.Serve(%q) }\n", tool.Called(), i, tool.Name)
		}
		return goBuild(ctx, folder, stubs)
	}, err
}

// goBuild builds the package in folder with one more file, which exists only in an overlay.
func goBuild(ctx context.Context, folder string, stubs []byte) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "toolgate-build-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	// Go matches an overlay against the folder's real path.
	if folder, err = filepath.EvalSymlinks(folder); err != nil {
		return nil, err
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(folder, "toolgate_exports.go"): filepath.Join(scratch, "exports.go")}})
	if err != nil {
		return nil, err
	}
	if err := (files{"exports.go": stubs, "overlay.json": overlay}).write(scratch); err != nil {
		return nil, err
	}

	module := filepath.Join(scratch, config.ModuleFile)
	if _, err := goCommand(ctx, folder, "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false",
		"-tags=toolgate_reseed", "-ldflags=-s -checklinkname=0", "-overlay="+filepath.Join(scratch, "overlay.json"), "-o="+module, "."); err != nil {
		return nil, err
	}
	return os.ReadFile(module)
}

func goCommand(ctx context.Context, folder string, args ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, "go", args...) //nolint:gosec // The arguments are this file's own.
	command.Dir = folder
	command.Env = append(command.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0", "GOWORK=off")
	output, err := command.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New(`Go is not on the PATH; install Go 1.27 or later, and run "toolgate build"`) //nolint:staticcheck // Go is a name.
	} else if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, bytes.TrimSpace(output))
	}
	return output, nil
}
