package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/tetratelabs/wazero/api"
)

const (
	// stepsPerRefuel takes well under a millisecond in ordinary code. Only while
	// the guest is back in Go can the scheduler and the collector stop it.
	stepsPerRefuel = 1 << 16
	maxReferences  = 1 << 16
	maxStack       = 16 << 20
	maxLogBytes    = 64 << 10
)

// A visit is the host's side of one call. All of it is dropped when the call ends.
type visit struct {
	ctx     context.Context
	timeout time.Duration
	// effects is nil while the module starts.
	effects Effects
	// stopped is why the host ended the guest.
	stopped error
	// starved is set once memory was refused, which guests report in their own ways.
	starved bool

	running   api.Function
	kernel    kernel
	variables variables
	response  Response
	printed   []byte
	logged    int
}

// begin starts the clock on a visit, and returns the function that ends it.
func (in *instance) begin(ctx context.Context, timeout time.Duration, effects Effects) (end func()) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	in.ctx, in.timeout, in.effects = ctx, timeout, effects
	return func() {
		cancel()
		if effects != nil && len(in.printed) > 0 {
			effects.Log(slog.LevelInfo, string(in.printed))
		}
		// Variables set while starting belong to the snapshot, which resets them.
		in.visit = visit{kernel: in.kernel.emptied(), variables: in.variables}
	}
}

// stop ends the guest from inside a host function.
func (in *instance) stop(cause error) {
	in.stopped = cause
	panic(cause)
}

func (in *instance) stopIfDue() {
	switch err := in.ctx.Err(); {
	case err == nil:
	case errors.Is(err, context.DeadlineExceeded):
		in.stop(errorf(TimedOut, "the plugin ran out of time; it has %v (limits.timeout)", in.timeout))
	default:
		in.stop(errCancelled)
	}
}

func (in *instance) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-in.ctx.Done():
		in.stopIfDue()
	}
}

// refuel is the meter's import. Like every import, it first checks the deadline.
func (in *instance) refuel(stack []uint64) {
	if in.references.Get() > maxReferences {
		in.stop(errorf(OverLimit, "the plugin made more than %d function references", maxReferences))
	}
	if stackSize(in.running) > maxStack {
		in.stop(errTooDeep)
	}
	stack[0] = stepsPerRefuel
}

// room is how many more bytes the guest may have, in any form.
func (in *instance) room() int {
	return in.program.Limits.Memory - len(in.memory.bytes()) - in.kernel.size() - in.variables.size
}

// withinLogLimit returns as much of text as this call may still log or print.
func (in *instance) withinLogLimit(text []byte) []byte {
	text = text[:min(len(text), maxLogBytes-in.logged)]
	in.logged += len(text)
	return text
}

// allocation is an instance as wazero's allocator sees it.
type allocation instance

func (a *allocation) Reallocate(size uint64) []byte {
	in := (*instance)(a)
	if in.rewinding {
		return in.memory.bytes()
	}
	if int64(size)-int64(len(in.memory.bytes())) > int64(in.room()) {
		in.starved = true
		return nil
	}
	return in.memory.resize(int(size))
}

func (a *allocation) Free() { a.memory.free() }
