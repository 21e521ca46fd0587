package worker

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/host/internal/sandbox"
)

const (
	pulseEvery = time.Second
	checkEvery = 250 * time.Millisecond
)

// supervise lends the worker memory, and ends it if it falls silent or takes more than its sandbox ever would.
func (w *Worker) supervise(budget int, lend sandbox.Lender) {
	// Checks are counted, and not time, so that a machine that slept does not wake to kill its workers.
	var silent atomic.Int64
	w.supervised.Go(func() {
		defer lend(0)
		w.failOn(serveControl(w.control, &silent, budget, lend))
	})
	w.supervised.Go(func() {
		for {
			select {
			case <-w.process.Ended():
				return
			case <-w.short:
				_ = w.control.send(order{Shed: true}) // Its reader reports a fault.
			}
		}
	})
	// Its share of the budget, or a compiler's memory, and as much again in garbage.
	w.supervised.Go(func() { w.watch(&silent, usage{max(budget, 2<<30), 4*laneCount + 2*runtime.NumCPU()}) })
}

func serveControl(control *lane, silent *atomic.Int64, budget int, lend sandbox.Lender) (err error) {
	for err == nil {
		var r report
		if err = control.receive(&r); err == nil && r.Holds != nil {
			err = control.send(order{Reply: &reply{Refused: *r.Holds < 0 || *r.Holds > budget || !lend(*r.Holds)}})
		}
		silent.Store(0)
	}
	return err
}

// usage is what a process takes of the machine.
type usage struct{ memory, threads int }

func (w *Worker) watch(silent *atomic.Int64, most usage) {
	for checks := time.Tick(checkEvery); ; {
		select {
		case <-w.process.Ended():
			return
		case <-checks:
		}
		switch now := usageOf(w.process.ID()); {
		case time.Duration(silent.Add(1))*checkEvery > patience:
			w.fail(sandbox.TimedOut, "stopped answering")
		case now.memory > most.memory:
			w.fail(sandbox.OverLimit, fmt.Sprintf("took more than %d bytes of memory", most.memory))
		case now.threads > most.threads:
			w.fail(sandbox.OverLimit, fmt.Sprintf("took more than %d threads", most.threads))
		}
	}
}

var errClosed = &sandbox.Error{Kind: sandbox.Cancelled, Message: "the plugin's worker was closed"}

// end kills the worker, which fails every call that it has. The first cause is the one that they get.
func (w *Worker) end(cause *sandbox.Error) (first bool) {
	first = w.cause.CompareAndSwap(nil, cause)
	w.process.Kill()
	for _, l := range w.lanes {
		_ = l.Close()
	}
	return first
}

func (w *Worker) fail(kind sandbox.Kind, what string) {
	if w.end(&sandbox.Error{Kind: kind, Message: "the plugin's worker " + what}) {
		w.log.Warn("a worker failed, and the next call gets a new one", "plugin", w.plugin.Name, "why", "it "+what)
	}
}

// failOn ends the worker after an error on one of its lanes.
func (w *Worker) failOn(fault error) {
	if errors.Is(fault, errRogue) {
		w.fail(sandbox.Trapped, fault.Error())
	} else {
		w.lost()
	}
}

// lost ends a worker whose connection has closed. A process that is on its way out keeps its own status.
func (w *Worker) lost() {
	w.process.Kill()
	w.fail(sandbox.Trapped, strings.TrimSpace(fmt.Sprintf("ended (%v) %s", w.process.State(), w.crash.String())))
}

// firstLine keeps the start of what a process prints. Read it once that has ended.
type firstLine struct{ kept []byte }

func (f *firstLine) Write(text []byte) (int, error) {
	const limit = 200
	f.kept = append(f.kept, text[:min(len(text), limit-len(f.kept))]...)
	return len(text), nil
}

func (f *firstLine) String() string {
	line, _, _ := strings.Cut(strings.ToValidUTF8(string(f.kept), ""), "\n")
	return line
}
