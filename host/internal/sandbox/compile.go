package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

const (
	// With two, no one plugin keeps another from being compiled.
	maxCompiling = 2
	// A module may take this much memory to compile, or a plugin's share of the budget if that is more.
	compileMemory = 1 << 30
)

// compileTime is some ten times what an ordinary module of that size takes.
func compileTime(size int) time.Duration {
	return min(5*time.Second+time.Duration(size>>20)*10*time.Second, 2*time.Minute)
}

// compile loads the program's code. Nothing of a module is read in this
// process until a compiler process has got through all of it.
func (p *program) compile(module []byte) error {
	s := p.sandbox
	codeSize, err := p.precompile(module)
	if err != nil {
		return err
	}
	if err := p.reserveFixed(codeSize); err != nil {
		return err
	}
	rewritten, err := rewrite.Module(module, offers())
	if err != nil {
		return err
	}
	p.overhead, p.absent = rewritten.Overhead, rewritten.Absent
	p.compiled, err = s.runtime.CompileModule(s.lifetime, rewritten.Module)
	return err
}

// precompile sees to it that the module is in the cache, and returns the size
// of its code. A file beside that remembers both.
func (p *program) precompile(module []byte) (int, error) {
	s := p.sandbox
	if s.budget.lender != nil {
		return soloSize(module), nil
	}
	if s.cacheDir == "" {
		return 0, validate(module)
	}
	marker := filepath.Join(s.cacheDir, "compiled-"+codeVersion()+strings.TrimPrefix(p.Digest, "sha256:"))
	noted, _ := os.ReadFile(marker)
	if size, err := strconv.Atoi(string(noted)); err == nil {
		return size, nil
	}
	scratch, err := os.MkdirTemp(s.cacheDir, "compiling-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	if err := p.limitCompiler(len(module), func(ctx context.Context, memory int) error { return runCompiler(ctx, scratch, module, memory) }); err != nil {
		return 0, err
	}
	size, err := adopt(filepath.Join(scratch, compilerOutput), s.cacheDir)
	if err != nil {
		return 0, fmt.Errorf("fill the compile cache: %w", err)
	}
	return size, os.WriteFile(marker, []byte(strconv.Itoa(size)), 0o600)
}

// codeVersion names all that decides a module's code. With another, the engine's cache lacks the module, and this process would compile it.
var codeVersion = sync.OnceValue(func() string {
	engine := ""
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dependency := range build.Deps {
			if strings.HasSuffix(dependency.Path, "/wazero") {
				engine = dependency.Version
			}
		}
	}
	return fmt.Sprintf("%.4x-", sha256.Sum256(fmt.Append(nil, rewrite.Version, engine, Offered())))
})

// limitCompiler waits for a turn, and gives a compiler process the time and memory for a module of that size.
func (p *program) limitCompiler(size int, run func(ctx context.Context, memory int) error) error {
	s := p.sandbox
	select {
	case s.compiling <- struct{}{}:
		defer func() { <-s.compiling }()
	case <-s.lifetime.Done():
		return errShuttingDown
	}
	allowed, memory := cmp.Or(p.Limits.Compile, compileTime(size)), max(compileMemory, s.budget.share())
	ctx, cancel := context.WithTimeout(s.lifetime, allowed)
	defer cancel()
	switch err := run(ctx, memory); {
	case s.lifetime.Err() != nil:
		return errShuttingDown
	case err != nil && ctx.Err() != nil:
		return errorf(OverLimit, "plugin %s takes more than %v to compile (limits.compile)", p.Name, allowed)
	case errors.Is(err, errCompilerFull):
		return errorf(OverLimit, "plugin %s takes more than %d bytes of memory to compile (1GiB, or half of the host's limits.memory)", p.Name, memory)
	default:
		return err
	}
}

// adopt moves the files of one cache into another, and returns their size.
func adopt(from, to string) (size int, err error) {
	err = fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return errors.Join(err, os.MkdirAll(filepath.Join(to, name), 0o700))
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		size += int(info.Size())
		return os.Rename(filepath.Join(from, name), filepath.Join(to, name))
	})
	return size, err
}
