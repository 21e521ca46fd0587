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
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/toolgate/toolgate/host/internal/child"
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
	limit, _ := strconv.Atoi(memory)
	go exitWhenFull(context.Background(), limit)
	go exitWhenOrphaned(scratch)
	if err := compileIn(scratch); err != nil {
		_ = os.WriteFile(filepath.Join(scratch, compilerError), []byte(err.Error()), 0o600) //nolint:gosec // The parent chose the folder.
		syscall.Exit(exitRefused)
	}
	syscall.Exit(0)
}

// exitWhenFull ends the process if it takes too much memory before ctx ends.
func exitWhenFull(ctx context.Context, limit int) {
	debug.SetMemoryLimit(int64(limit) * 3 / 4)
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if metrics.Read(samples); samples[0].Value.Uint64()-samples[1].Value.Uint64() > uint64(limit) {
			syscall.Exit(exitFull)
		}
	}
}

func exitWhenOrphaned(scratch string) {
	for parent := os.Getppid(); os.Getppid() == parent; {
		time.Sleep(50 * time.Millisecond)
	}
	_ = os.RemoveAll(scratch) //nolint:gosec // The parent made the folder.
	syscall.Exit(exitRefused)
}

func compileIn(scratch string) error {
	module, err := os.ReadFile(filepath.Join(scratch, compilerInput)) //nolint:gosec // The parent chose the folder.
	if err != nil {
		return err
	}
	cache, err := wazero.NewCompilationCacheWithDir(filepath.Join(scratch, compilerOutput))
	if err != nil {
		return err
	}
	return compileWith(wazero.NewRuntimeWithConfig(context.Background(), wazero.NewRuntimeConfig().WithCompilationCache(cache)), module)
}

// compileWith leaves a module's code in the engine's cache.
func compileWith(engine wazero.Runtime, module []byte) error {
	if err := validate(module); err != nil {
		return err
	}
	rewritten, err := rewrite.Module(module, offers())
	if err == nil {
		_, err = engine.CompileModule(experimental.WithCompilationWorkers(context.Background(), min(runtime.GOMAXPROCS(0), 4)), rewritten.Module)
	}
	return err
}

// validate checks the module as its author wrote it, since invalid code might
// become valid among the rewrite's additions.
func validate(module []byte) error {
	if err := rewrite.CheckHeader(module); err != nil {
		return err
	}
	ctx := context.Background()
	validator := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter().WithDebugInfoEnabled(false))
	if _, err := validator.CompileModule(ctx, module); err != nil {
		return fmt.Errorf("it is not a valid WebAssembly 2.0 core module: %w", err)
	}
	return validator.Close(ctx)
}

func runCompiler(ctx context.Context, scratch string, module []byte, memory int) error {
	program, err := child.Self()
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(scratch, compilerInput), module, 0o600); err != nil {
		return err
	}
	compiler := exec.CommandContext(ctx, program) //nolint:gosec // It is this program.
	compiler.Env = append(child.SelfEnv(), fmt.Sprintf("%s=%d %s", compilerVariable, memory, scratch), "GOTRACEBACK=none")
	output, err := compiler.CombinedOutput()
	switch {
	case compiler.ProcessState == nil || err == nil:
		return err
	case compiler.ProcessState.ExitCode() == exitRefused:
		refusal, _ := os.ReadFile(filepath.Join(scratch, compilerError))
		return errors.New(excerpt(refusal))
	}
	crash, _, _ := strings.Cut(string(output), "\n")
	return CompilerFailure(compiler.ProcessState, crash)
}

// CompilerFailure explains a process that ended while it compiled, by its state and the first line that it printed.
func CompilerFailure(state *os.ProcessState, crash string) error {
	if state.ExitCode() == exitFull || strings.Contains(crash, "out of memory") {
		return errCompilerFull
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("the compiler failed: %v %s", state, excerpt([]byte(crash)))))
}
