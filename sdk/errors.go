package sdk

import (
	"fmt"
)

// A Kind says why something failed. Test for one with errors.Is. If a handler's
// error has one, the caller gets it too, with advice on what to do next.
type Kind string

// The kinds. An error from the host is Denied if grants or limits do not allow it, and otherwise Unavailable.
const (
	Invalid     Kind = "invalid"
	NotFound    Kind = "not_found"
	Conflict    Kind = "conflict"
	Denied      Kind = "denied"
	Unavailable Kind = "unavailable"
)

func (k Kind) Error() string { return string(k) }

// Errorf is fmt.Errorf for an error of some kind.
func Errorf(kind Kind, format string, args ...any) error {
	return &kindError{fmt.Errorf(format, args...), kind}
}

type kindError struct {
	error
	kind Kind
}

func (e *kindError) Unwrap() []error { return []error{e.kind, e.error} }
