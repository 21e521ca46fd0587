package sandbox

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

const (
	// stepsPerRefuel takes well under a millisecond in ordinary code. Only while
	// the guest is back in Go can the scheduler and the collector stop it.
	stepsPerRefuel = 1 << 16
	yieldAfter     = 5 * time.Millisecond
	maxStack       = 16 << 20
	// maxKeptLog is how much of what a call logs reaches the operator.
	maxKeptLog = 64 << 10
)

// A visit is the host's side of one call. All of it is dropped when the call ends.
type visit struct {
	ctx     context.Context
	timeout time.Duration
	effects Effects
	// stopped is why the host ended the guest.
	stopped error
	// starved is set once memory was refused, which guests report in their own ways.
	starved bool

	// stack is the running export's, and stackSize what has been paid for it.
	stack     *[]byte
	stackSize int
	began     time.Time

	kernel    kernel
	variables variables
	response  Response
	// failure says why the last effect was refused, or failed.
	failure     string
	descriptors map[uint32]*descriptor
	printed     []byte
	logged      int
}

// begin starts the clock on a visit, and returns the function that ends it.
func (in *instance) begin(ctx context.Context, timeout time.Duration, effects Effects) (end func()) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	in.ctx, in.timeout, in.effects, in.began = ctx, timeout, effects, time.Now()
	return func() {
		cancel()
		if len(in.printed) > 0 {
			effects.Log(slog.LevelInfo, string(in.printed))
		}
		if in.logged > maxKeptLog {
			effects.Log(slog.LevelWarn, fmt.Sprintf("(its log is cut at %d bytes)", maxKeptLog))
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

// resume lets the guest go on after an effect, unless that or the deadline says otherwise.
func (in *instance) resume(err error) {
	if err != nil {
		in.stop(err)
	}
	in.stopIfDue()
}

func (in *instance) stopIfDue() {
	if err := due(in.ctx, in.timeout); err != nil {
		in.stop(err)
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
	if in.references.Get() > rewrite.MaxReferences {
		in.stop(errorf(OverLimit, "the plugin made more than %d function references", rewrite.MaxReferences))
	}
	// Left alone, each busy guest would keep a processor for ten milliseconds at a time, with all other work behind it.
	if time.Since(in.began) > yieldAfter {
		runtime.Gosched()
	}
	stack[0] = stepsPerRefuel
}

func (in *instance) stackGrew() {
	if in.stackSize = len(*in.stack); in.stackSize > maxStack {
		in.stop(errTooDeep)
	}
	in.afford(0)
}

// room is how many more bytes of linear memory and blocks the guest may have.
func (in *instance) room() int {
	return in.program.Limits.Memory - len(in.memory.bytes()) - in.kernel.size()
}

// keptOfLog counts text against the call's limit, and returns as much as the operator is shown.
func (in *instance) keptOfLog(text []byte) []byte {
	kept := text[:min(len(text), max(maxKeptLog-in.logged, 0))]
	if in.logged += len(text); in.logged > in.program.Limits.Log {
		in.stop(errorf(OverLimit, "the plugin logged more than %d bytes (limits.log)", in.program.Limits.Log))
	}
	return kept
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
	if more := int(size) - in.resident; more > 0 {
		in.afford(more)
		in.resident += more
	}
	return in.memory.resize(int(size))
}

func (a *allocation) Free() { a.memory.free() }
