package sandbox

import (
	"context"
	"errors"
)

// A Worker is a Solo in another process. The host's own Sandbox still queues
// its calls, bounds its compiling, and lends it memory.
type Worker interface {
	Compile(ctx context.Context, module []byte, memory int) error
	Run(ctx context.Context, export string, input []byte, effects Effects) ([]byte, error)
	// Shed asks it to close its idle instances, and does not wait.
	Shed()
	Ended() bool
	// Close returns once the process has ended.
	Close()
}

// A Lender is told all the memory that a worker would hold, and reports whether it may.
type Lender func(bytes int) bool

// StartWorker starts the worker of a plugin, in a host with the given budget.
type StartWorker func(plugin Plugin, budget int, lend Lender) (Worker, error)

// ErrWorkerGone is a Worker's error for a job that it did not begin.
var ErrWorkerGone = errorf(Busy, "the plugin's worker ended before the call began")

func (p *program) startWorker(module []byte) error {
	s := p.sandbox
	if s.StartWorker == nil {
		return errors.New("it must run in a worker, and this sandbox starts none")
	}
	if err := p.limitCompiler(len(module), func(ctx context.Context, memory int) (err error) {
		if p.worker, err = s.StartWorker(p.Plugin, s.budget.total, p.lend); err != nil {
			return err
		}
		return p.worker.Compile(ctx, module, memory)
	}); err != nil {
		return err
	}
	_, err := p.worker.Run(s.lifetime, "", nil, Inert{})
	return err
}

// loadWorker gives a plugin whose worker was killed as it started one more try at once.
func (p *program) loadWorker(module []byte) error {
	err := p.startWorker(module)
	if errors.Is(err, ErrWorkerGone) && p.failedBefore {
		return errors.New("its worker keeps ending as it starts; the operator's log has the cause")
	}
	return err
}

// lend counts all of a worker's memory as fixed, since none of it can be had back at once.
func (p *program) lend(bytes int) bool {
	p.sandbox.mu.Lock()
	defer p.sandbox.mu.Unlock()
	p.users++ // Or making room could unload this very plugin.
	defer func() { p.users-- }()
	if p.unloaded || bytes > p.used && !p.makeRoom(bytes-p.used) {
		return false
	}
	p.fixed = bytes
	p.hold(bytes - p.used)
	return true
}
