// Package sandbox runs Extism plugins on wazero, with no authority but what
// Effects lends them. Every call starts from the module's snapshot, can be
// stopped at any point, and leaves nothing behind.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/tetratelabs/wazero"
)

// A Sandbox compiles plugins on first use and runs their jobs.
type Sandbox struct {
	// StartWorker is needed for a plugin that is Isolated.
	StartWorker StartWorker

	runtime  wazero.Runtime
	cache    wazero.CompilationCache
	cacheDir string
	// portable restores memory by copying all of it, as on other systems than Linux.
	portable  bool
	imageFile func() *os.File
	// running bounds the instances in use, over all plugins.
	running   chan struct{}
	compiling chan struct{}

	lifetime context.Context
	shutdown context.CancelFunc
	// work counts jobs and background tasks, which all end before memory is unmapped.
	work sync.WaitGroup

	mu       sync.Mutex
	programs map[programKey]*program
	budget   budget
}

type programKey struct{ name, digest, revision string }

func (p Plugin) key() programKey { return programKey{p.Name, p.Digest, p.Revision} }

// New returns a Sandbox that keeps compiled code in cacheDir. That is native
// code, so only the host's own account may be able to write there. memory is
// the budget of all its plugins together.
func New(cacheDir string, memory int) (*Sandbox, error) {
	cache, err := wazero.NewCompilationCacheWithDir(cacheDir)
	if err != nil {
		return nil, fmt.Errorf("open the compile cache: %w", err)
	}
	return open(wazero.NewRuntimeConfig(), cache, cacheDir, memory)
}

// NewInterpreter returns a Sandbox that compiles nothing, and so is the
// quicker way to run a little of a module once. The module must be a trusted one.
func NewInterpreter(memory int) (*Sandbox, error) {
	return open(wazero.NewRuntimeConfigInterpreter(), wazero.NewCompilationCache(), "", memory)
}

func open(engine wazero.RuntimeConfig, cache wazero.CompilationCache, cacheDir string, memory int) (*Sandbox, error) {
	s := &Sandbox{
		cache:     cache,
		cacheDir:  cacheDir,
		imageFile: newImageFile,
		running:   make(chan struct{}, maxRunning),
		compiling: make(chan struct{}, maxCompiling),
		budget:    budget{total: memory},
		programs:  map[programKey]*program{},
	}
	s.lifetime, s.shutdown = context.WithCancel(context.Background())
	s.runtime = wazero.NewRuntimeWithConfig(s.lifetime, engine.WithCompilationCache(cache))
	if err := offerImports(s.lifetime, s.runtime); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.work.Go(s.sweep)
	return s, nil
}

// Run performs one job and returns its output. The error is an *Error, or one
// that effects returned. Compiling and queueing are outside the job's timeout.
func (s *Sandbox) Run(ctx context.Context, job Job, effects Effects) ([]byte, error) {
	output, err := s.run(ctx, job, effects)
	if errors.Is(err, ErrWorkerGone) {
		return s.run(ctx, job, effects)
	}
	return output, err
}

func (s *Sandbox) run(ctx context.Context, job Job, effects Effects) ([]byte, error) {
	p, err := s.program(ctx, job.Plugin, effects.Module)
	if err != nil {
		return nil, err
	}
	defer p.done()
	if err := p.admit(ctx); err != nil {
		return nil, err
	}
	defer p.leave()
	if p.worker != nil {
		return p.worker.Run(ctx, job.Export, job.Input, effects)
	}
	in, err := p.take(ctx, maxWait)
	if err != nil {
		return nil, err
	}
	defer p.giveBack(in)
	return in.call(ctx, job, effects)
}

// Prepare compiles and starts a plugin ahead of its first job.
func (s *Sandbox) Prepare(ctx context.Context, plugin Plugin, module func() ([]byte, error)) error {
	p, err := s.program(ctx, plugin, module)
	if errors.Is(err, ErrWorkerGone) {
		p, err = s.program(ctx, plugin, module)
	}
	if err == nil {
		p.done()
	}
	return err
}

// program waits until the plugin is loaded. On success the caller owes a p.done.
func (s *Sandbox) program(ctx context.Context, plugin Plugin, module func() ([]byte, error)) (*program, error) {
	s.mu.Lock()
	if s.lifetime.Err() != nil {
		s.mu.Unlock()
		return nil, errShuttingDown
	}
	key := plugin.key()
	p := s.programs[key]
	if p == nil || p.dueForRetry() {
		failed := p != nil && p.err != nil
		p = newProgram(s, plugin)
		p.failedBefore = failed
		s.programs[key] = p
		p.use()
		go p.load(module)
	}
	p.use()
	s.mu.Unlock()

	err := p.awaitLoad(ctx)
	if err != nil {
		p.done()
	}
	return p, err
}

// awaitLoad counts as waiting, so that calls do not pile up behind a slow compilation.
func (p *program) awaitLoad(ctx context.Context) error {
	if p.isLoaded() {
		return p.err
	}
	defer p.waiting.Add(-1)
	if p.waiting.Add(1) > maxWaitingPerPlugin {
		return p.tooManyWaiting()
	}
	select {
	case <-p.loaded:
		return p.err
	case <-ctx.Done():
		return errCancelled
	}
}

// sweep gives back the instances of plugins that have gone quiet.
func (s *Sandbox) sweep() {
	ticker := time.NewTicker(idleLifetime)
	defer ticker.Stop()
	for {
		select {
		case <-s.lifetime.Done():
			return
		case now := <-ticker.C:
			s.closeIdleSince(now.Add(-idleLifetime))
		}
	}
}

func (s *Sandbox) closeIdleSince(moment time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.programs {
		for len(p.idle) > 0 && p.idle[0].parkedAt.Before(moment) {
			p.closeOldest()
		}
	}
}

// Retain unloads every plugin but these, and those in use.
func (s *Sandbox) Retain(plugins []Plugin) {
	kept := map[programKey]bool{}
	for _, plugin := range plugins {
		kept[plugin.key()] = true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, p := range s.programs {
		if !kept[key] && p.users == 0 {
			p.unload()
			delete(s.programs, key)
		}
	}
}

// Close waits for running jobs, refuses new ones and frees every instance.
func (s *Sandbox) Close() error {
	s.mu.Lock()
	s.shutdown()
	s.mu.Unlock()
	s.work.Wait()
	defer s.work.Wait() // For the workers.
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.programs {
		p.unload()
	}
	clear(s.programs)
	ctx := context.Background()
	return errors.Join(s.runtime.Close(ctx), s.cache.Close(ctx))
}
