// Package worker is the second wall: it runs a plugin's sandbox in a confined
// copy of this program, which has no secret, key or store. Every effect comes
// back to the host, to be checked against the call's capability there.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/rpc"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/host/internal/child"
	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// patience is how long a worker may be silent, or late with an outcome.
const patience = 5 * time.Second

// A Worker is the host's side of one such process. It implements sandbox.Worker.
type Worker struct {
	plugin  sandbox.Plugin
	log     *slog.Logger
	process *child.Process
	crash   firstLine
	// setUp is go-plugin's connection. It is closed before any of the guest's code runs.
	setUp       *rpc.Client
	confinement Confinement

	// control carries the worker's pulse, and its requests for memory.
	control *lane
	short   chan struct{}
	lanes   []*lane
	free    chan *lane

	// cause is why the worker was ended, once it has been.
	cause      atomic.Pointer[sandbox.Error]
	supervised sync.WaitGroup
}

// Starter returns a function that starts workers, and logs why any of them fails.
func Starter(log *slog.Logger) sandbox.StartWorker {
	return func(plugin sandbox.Plugin, budget int, lend sandbox.Lender) (sandbox.Worker, error) {
		w := &Worker{plugin: plugin, log: log, short: make(chan struct{}, 1)}
		if err := w.start(budget); err != nil {
			return nil, fmt.Errorf("start its worker: %w", err)
		}
		w.supervise(budget, lend)
		return w, nil
	}
}

// Compile implements sandbox.Worker.
func (w *Worker) Compile(ctx context.Context, module []byte, memory int) error {
	defer context.AfterFunc(ctx, func() { w.end(errClosed) })()
	err := w.setUp.Call("Plugin.Compile", Source{module, memory}, new(bool))
	if err == nil {
		return w.process.Close()
	}
	if _, refused := errors.AsType[rpc.ServerError](err); refused {
		return err
	}
	if w.lost(); w.cause.Load().Kind == sandbox.OverLimit {
		return w.cause.Load()
	} else if !w.process.State().Exited() {
		return sandbox.ErrWorkerGone
	}
	return sandbox.CompilerFailure(w.process.State(), w.crash.String())
}

// Run implements sandbox.Worker. The sandbox admits no more calls than there are lanes.
func (w *Worker) Run(ctx context.Context, export string, input []byte, effects sandbox.Effects) ([]byte, error) {
	c := call{lane: <-w.free, limits: w.plugin.Limits, effects: effects}
	defer func() { w.free <- c.lane }()
	c.stuck = time.AfterFunc(c.limits.LongestWait()+patience, func() {
		w.fail(sandbox.TimedOut, "did not stop a call at its timeout (limits.timeout)")
	})
	defer c.stuck.Stop()

	done, fault := c.follow(ctx, job{export, input})
	if fault != nil {
		w.failOn(fault)
	}
	switch {
	case c.stopped != nil:
		return nil, c.stopped
	case done == nil && c.running == nil:
		return nil, sandbox.ErrWorkerGone
	case done == nil:
		return nil, w.cause.Load()
	case done.Error != nil:
		return nil, done.Error
	}
	return done.Output, nil
}

// Shed implements sandbox.Worker.
func (w *Worker) Shed() {
	select {
	case w.short <- struct{}{}:
	default:
	}
}

// Ended implements sandbox.Worker.
func (w *Worker) Ended() bool { return w.cause.Load() != nil }

// Close implements sandbox.Worker.
func (w *Worker) Close() {
	w.end(errClosed)
	w.supervised.Wait()
}
