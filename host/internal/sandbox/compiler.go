package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

// A few kilobytes of Wasm can cost the compiler hours or gigabytes, and it
// cannot be interrupted. So it runs in a copy of this program, which can be
// killed. The two talk through files in a scratch folder.
const (
	// compilerVariable holds the memory limit and the folder.
	compilerVariable = "TOOLGATE_COMPILER"

	compilerInput, compilerOutput, compilerError = "module.wasm", "cache", "error"

	exitRefused, exitFull = 70, 71
)

var errCompilerFull = errors.New("the compiler ran out of memory")

// init turns the copy into the compiler, before the main function of whatever program this is.
func init() {
	memory, scratch, isCompiler := strings.Cut(os.Getenv(compilerVariable), " ")
	if !isCompiler {
		return
	}
	limit, _ := strconv.ParseInt(memory, 10, 64)
	go watch(limit, scratch)
	if err := compileIn(scratch); err != nil {
		_ = os.WriteFile(filepath.Join(scratch, compilerError), []byte(err.Error()), 0o600) //nolint:gosec // The parent chose the folder.
		syscall.Exit(exitRefused)
	}
	syscall.Exit(0)
}

// watch ends the compiler when it takes too much memory, or outlives the host.
func watch(limit int64, scratch string) {
	parent := os.Getppid()
	debug.SetMemoryLimit(limit * 3 / 4)
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(5 * time.Millisecond) {
		if metrics.Read(samples); samples[0].Value.Uint64()-samples[1].Value.Uint64() > uint64(limit) {
			syscall.Exit(exitFull)
		}
		if os.Getppid() != parent {
			_ = os.RemoveAll(scratch) //nolint:gosec // The parent made the folder.
			syscall.Exit(exitRefused)
		}
	}
}

func compileIn(scratch string) error {
	module, err := os.ReadFile(filepath.Join(scratch, compilerInput)) //nolint:gosec // The parent chose the folder.
	if err != nil {
		return err
	}
	if err := validate(module); err != nil {
		return err
	}
	rewritten, err := rewrite.Module(module)
	if err != nil {
		return err
	}
	cache, err := wazero.NewCompilationCacheWithDir(filepath.Join(scratch, compilerOutput))
	if err != nil {
		return err
	}
	ctx := experimental.WithCompilationWorkers(context.Background(), min(runtime.GOMAXPROCS(0), 4))
	_, err = wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().WithCompilationCache(cache)).CompileModule(ctx, rewritten.Module)
	return err
}

// validate checks the module as its author wrote it, since invalid code might
// become valid among the rewrite's additions.
func validate(module []byte) error {
	ctx := context.Background()
	validator := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter().WithDebugInfoEnabled(false))
	if _, err := validator.CompileModule(ctx, module); err != nil {
		return fmt.Errorf("it is not a valid WebAssembly 2.0 core module: %w", err)
	}
	return validator.Close(ctx)
}

func runCompiler(ctx context.Context, scratch string, module []byte, memory int) error {
	program, err := self()
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(scratch, compilerInput), module, 0o600); err != nil {
		return err
	}
	compiler := exec.CommandContext(ctx, program) //nolint:gosec // It is this program.
	compiler.Env = append(os.Environ(), fmt.Sprintf("%s=%d %s", compilerVariable, memory, scratch), "GOTRACEBACK=none")
	output, err := compiler.CombinedOutput()
	crash, _, _ := strings.Cut(string(output), "\n")
	switch status := compiler.ProcessState.ExitCode(); {
	case err == nil:
		return nil
	case status == exitFull || strings.Contains(crash, "out of memory"):
		return errCompilerFull
	case status == exitRefused:
		refusal, _ := os.ReadFile(filepath.Join(scratch, compilerError))
		return errors.New(excerpt(refusal))
	}
	return fmt.Errorf("the compiler failed: %w %s", err, excerpt([]byte(crash)))
}

// self is this program, even after an upgrade has replaced its file.
func self() (string, error) {
	if build, ok := debug.ReadBuildInfo(); ok && slices.ContainsFunc(build.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-buildmode" && s.Value != "exe" && s.Value != "pie"
	}) {
		return "", errors.New("modules can be compiled only in a Go program, and not in a library for another language")
	}
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}
