// Package grant has what every kind of effect shares: how a grant is narrowed
// to one call, and how an effect is announced or refused.
package grant

import (
	"cmp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/host/api"
)

// A Deed names an effect: a method and a URL, or an action such as file.read and its object.
type Deed struct {
	HTTP           bool
	Action, Target string
}

func (d Deed) String() string { return strings.TrimSpace(d.Action + " " + d.Target) }

// An Act is an effect that its grant allows.
type Act struct {
	Deed
	// Secret names the secret that goes with it.
	Secret string
	// Capability is the id of one that goes with it.
	Capability string
	Write      bool
	// IdempotencyKey is set by Announce, for a request that writes.
	IdempotencyKey string
	// Local marks an effect that nothing outside this machine's files and the store can see.
	Local bool
	// Status is a request's HTTP status, or 0 until an answer comes.
	Status int
	// Outcome says what came of it, after "it was". It is empty while that is unknown.
	Outcome string

	left atomic.Bool
}

// Leave notes that from now on the act may have taken place.
func (a *Act) Leave() { a.left.Store(true) }

// Done notes that the act has taken place.
func (a *Act) Done() {
	a.Leave()
	a.Outcome = "done"
}

// Left reports whether the act may have taken place.
func (a *Act) Left() bool { return a.left.Load() }

// Announce puts an act on record, with a digest of its content. It comes
// before the act, which must not go ahead on an error.
type Announce func(act *Act, content []byte) error

// A Refusal is an effect that the grants or the limits do not allow. The plugin can handle it.
type Refusal struct {
	// Deed is empty for a request that could not be read.
	Deed
	Reason string
	// Remedy tells the operator what would allow it.
	Remedy string
	// OverLimit marks one that a limit refused, and Write one that a read tool can never be granted.
	OverLimit, Write bool
	// RetryAfter is set for a service that is paused.
	RetryAfter time.Duration
}

func (r *Refusal) Error() string {
	return cmp.Or(r.String(), "the request") + " is refused: " + r.Reason
}

// Code is that of a call that fails after the refusal.
func (r *Refusal) Code() api.Code {
	if r.OverLimit {
		return api.ToolLimit
	}
	if r.RetryAfter > 0 {
		return api.UpstreamUnavailable
	}
	return api.EgressDenied
}

// Refuse returns a refusal of the deed.
func (d Deed) Refuse(reason, remedy string) *Refusal {
	return &Refusal{Deed: d, Reason: reason, Remedy: remedy}
}

// RefuseWrite is Refuse for a deed that would change something.
func (d Deed) RefuseWrite(reason, remedy string) *Refusal {
	return &Refusal{Deed: d, Reason: reason, Remedy: remedy, Write: true}
}

// OverLimit returns a refusal by the limit that a setting names.
func (d Deed) OverLimit(reason, setting string) *Refusal {
	return &Refusal{Deed: d, Reason: reason + " (" + setting + ")", Remedy: "raise " + setting, OverLimit: true}
}

// Reasons that every kind of effect gives.
const (
	NotGranted  = "no grant of this call allows it"
	HoldsSecret = "it holds one of the host's secrets"
	UsedUp      = "this call has made as many such requests as its grant allows"
)

// A Fault is a failure whose cause is for the operator alone.
type Fault struct {
	// Told is what the plugin is told.
	Told  string
	Cause error
}

func (f *Fault) Error() string { return f.Told + "; the operator's log has the cause" }
