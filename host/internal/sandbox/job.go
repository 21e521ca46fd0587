package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A Plugin is a module and the settings that it starts with. A name, a
// digest and a revision stand for the same settings for the life of a Sandbox.
type Plugin struct {
	Name string
	// Digest is the module's, as a capability has it.
	Digest   string
	Revision string
	Config   map[string]string
	// Mounts are the paths at which a call may be shown folders. Guests read them once, as they start.
	Mounts []string
	Limits Limits
	// Snapshot restores the module even if that replays its random stream.
	Snapshot bool
	// Isolated compiles and runs the module in a Worker.
	Isolated bool
}

// Limits bound one call.
type Limits struct {
	Timeout time.Duration
	// Memory covers linear memory and Extism blocks together.
	Memory int
	Output int
	// Request is the most content that Effects takes in a request or a query.
	Request int
	// Log covers what the guest logs and prints.
	Log int
	// Compile is how long the module may take to compile. Zero goes by its size.
	Compile time.Duration
}

// A timeout that suits a quick tool may be too short for its runtime to start.
func (l Limits) startTimeout() time.Duration { return max(l.Timeout, time.Second) }

// Due returns the error that ends a call whose context has ended, or nil.
func (l Limits) Due(ctx context.Context) error { return due(ctx, l.Timeout) }

func due(ctx context.Context, timeout time.Duration) error {
	switch err := ctx.Err(); {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return errorf(TimedOut, "the plugin ran out of time; it has %v (limits.timeout)", timeout)
	}
	return errCancelled
}

// DefaultLimits suit most plugins.
var DefaultLimits = Limits{Timeout: 10 * time.Second, Memory: 128 << 20, Output: 4 << 20, Log: 1 << 20}

// A Job is one call of an export.
type Job struct {
	Plugin Plugin
	Export string
	Input  []byte

	began func()
}

// Kind says how a job went wrong.
type Kind int

// The kinds of Error.
const (
	// Failed means that the guest finished and reported a failure.
	Failed Kind = iota
	// Trapped means that the guest crashed.
	Trapped
	// TimedOut means that the guest was stopped at its deadline.
	TimedOut
	// Cancelled means that the caller gave up.
	Cancelled
	// OverLimit means that the guest asked for more than its limits allow.
	OverLimit
	// Unusable means that the module cannot be loaded or started.
	Unusable
	// Busy means that no instance became free. The guest did not run.
	Busy
)

// An Error is a job that gave no output.
type Error struct {
	Kind    Kind
	Message string
}

func (e *Error) Error() string { return e.Message }

// NewError cuts a cause, which a guest may have written, to a length that suits an Error.
func NewError(kind Kind, cause error) *Error { return &Error{kind, excerpt([]byte(cause.Error()))} }

func errorf(kind Kind, format string, args ...any) *Error {
	return &Error{kind, fmt.Sprintf(format, args...)}
}

var (
	errCancelled    = errorf(Cancelled, "the call was cancelled")
	errShuttingDown = errorf(Busy, "the host is shutting down")
	errTooDeep      = errorf(OverLimit, "the plugin's calls are nested too deeply; its stack may take %d bytes", maxStack)
)
