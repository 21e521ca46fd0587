package sandbox

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tetratelabs/wazero"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

// A program is a compiled plugin with its snapshot and its instances.
type program struct {
	sandbox *Sandbox
	Plugin
	failedBefore bool

	// loaded is closed once the fields down to worker are final.
	loaded chan struct{}
	err    error
	// retryAt keeps a broken module from being compiled again for every call.
	retryAt  time.Time
	loadTime time.Duration
	compiled wazero.CompiledModule
	// overhead is what an instance takes beside its linear memory, which starts at declaredSize.
	overhead, declaredSize int
	// absent are the imports that the host does not offer.
	absent []rewrite.Function
	// fixed is the memory of the code and the snapshot.
	fixed int
	// snapshot is nil if the module cannot be restored, and so starts anew for each call.
	snapshot *snapshot
	// worker, if there is one, has all of the above in its stead.
	worker Worker

	running chan struct{}
	waiting atomic.Int32

	// Sandbox.mu guards the rest.
	idle []*instance
	// used is all that it holds of the budget.
	used int
	// users counts the jobs and tasks that keep it loaded.
	users    int
	usedAt   time.Time
	unloaded bool
}

func newProgram(s *Sandbox, plugin Plugin) *program {
	return &program{
		sandbox: s,
		Plugin:  plugin,
		loaded:  make(chan struct{}),
		running: make(chan struct{}, MaxRunningPerPlugin),
	}
}

// use needs Sandbox.mu, and is owed a done.
func (p *program) use() {
	p.users++
	p.sandbox.work.Add(1)
}

func (p *program) done() {
	s := p.sandbox
	s.mu.Lock()
	if p.users--; p.users == 0 {
		p.usedAt = time.Now()
		s.budget.wake()
	}
	s.mu.Unlock()
	s.work.Done()
}

func (p *program) load(source func() ([]byte, error)) {
	began := time.Now()
	defer p.done()
	defer close(p.loaded)
	defer func() {
		// The module is a stranger's, and the engine reports some faults by panicking.
		if cause := recover(); cause != nil {
			p.err = p.unusable(fmt.Errorf("%v", cause))
		}
		if p.loadTime = time.Since(began); p.err == nil {
			return
		}
		// However costly it is to fail, that takes a small part of the host's time.
		p.retryAt = time.Now().Add(max(5*time.Second, 10*p.loadTime))
		if failure, ok := errors.AsType[*Error](p.err); ok && failure.Kind == Busy {
			p.retryAt = began
		}
		p.sandbox.mu.Lock()
		defer p.sandbox.mu.Unlock()
		p.unload()
	}()
	module, err := source()
	switch {
	case err != nil:
	case capabilities.Digest(module) != p.Digest:
		err = errors.New("its module is not the one that its digest names")
	case p.Isolated:
		err = p.loadWorker(module)
	default:
		err = p.compileAndStart(module)
	}
	if err != nil {
		p.err = p.unusable(err)
	}
}

func (p *program) compileAndStart(module []byte) error {
	if err := p.compile(module); err != nil {
		return err
	}
	if memory, ok := p.compiled.ExportedMemories()[rewrite.Memory]; ok {
		p.declaredSize = int(memory.Min()) * pageSize
	}
	if p.declaredSize > p.Limits.Memory {
		return p.overMemory()
	}
	first, err := p.take(p.sandbox.lifetime, maxWait)
	if err != nil {
		return err
	}
	if !first.restorable() {
		p.park(first)
		return nil
	}
	p.snapshot, err = takeSnapshot(first)
	first.close()
	// The snapshot takes the first instance's place in the budget.
	p.sandbox.mu.Lock()
	defer p.sandbox.mu.Unlock()
	first.setHold(p.snapshot.size + p.snapshot.variables.size)
	p.fixed += first.held
	return err
}

// unload frees all of a program that nothing uses. It needs Sandbox.mu.
func (p *program) unload() {
	for len(p.idle) > 0 {
		p.closeOldest()
	}
	if p.snapshot != nil {
		p.snapshot.image.close()
	}
	if p.compiled != nil {
		_ = p.compiled.Close(context.Background())
	}
	if p.worker != nil {
		p.sandbox.work.Go(p.worker.Close) // It may be waiting for this lock.
	}
	p.hold(-p.used)
	p.fixed, p.snapshot, p.compiled, p.unloaded = 0, nil, nil, true
}

func (p *program) isLoaded() bool {
	select {
	case <-p.loaded:
		return true
	default:
		return false
	}
}

func (p *program) dueForRetry() bool {
	return p.isLoaded() && (p.err != nil || p.worker != nil && p.worker.Ended()) && time.Now().After(p.retryAt)
}

// unusable leaves alone an error that has its kind.
func (p *program) unusable(cause error) *Error {
	if known, ok := errors.AsType[*Error](cause); ok {
		return known
	}
	return errorf(Unusable, "plugin %s cannot be loaded: %s", p.Name, excerpt([]byte(cause.Error())))
}

func (p *program) overMemory() *Error {
	return errorf(OverLimit, "the plugin needs more than its %d bytes of memory (limits.memory)", p.Limits.Memory)
}
