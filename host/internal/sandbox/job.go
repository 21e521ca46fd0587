package sandbox

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

// A Plugin is a module and the settings that it starts with. A name and a
// digest stand for the same settings for the life of a Sandbox.
type Plugin struct {
	Name string
	// Digest is the module's, as a capability has it.
	Digest string
	Config map[string]string
	Limits Limits
	// Snapshot restores the module even if that replays its random stream.
	Snapshot bool
}

// Limits bound one call.
type Limits struct {
	Timeout time.Duration
	// Memory covers linear memory, Extism blocks and variables together.
	Memory int
	Output int
}

// A Job is one call of an export.
type Job struct {
	Plugin Plugin
	Export string
	Input  []byte
}

// Effects is everything outside that a job can reach.
type Effects interface {
	// Module returns the plugin's bytes. It is asked only when they must be compiled.
	Module() ([]byte, error)
	// HTTP performs a request. An error stops the guest, and Run returns it.
	HTTP(context.Context, Request) (Response, error)
	// Log receives what the guest logs or prints.
	Log(slog.Level, string)
}

// A Request is an HTTP request as the guest wrote it.
type Request struct {
	Method  string            `json:"method"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
	Body    []byte            `json:"-"`
}

// A Response is what the guest gets back.
type Response struct {
	Status  int
	Headers map[string]string
	Body    []byte
	// Failure says why there is no answer, for the guest to handle.
	Failure string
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

func errorf(kind Kind, format string, args ...any) *Error {
	return &Error{kind, fmt.Sprintf(format, args...)}
}

var (
	errCancelled = errorf(Cancelled, "the call was cancelled")
	errTooDeep   = errorf(OverLimit, "the plugin's calls are nested too deeply")
)
