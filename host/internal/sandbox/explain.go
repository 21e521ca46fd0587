package sandbox

import (
	"errors"
	"strings"

	"github.com/toolgate/toolgate/host/internal/sandbox/rewrite"
)

// explain turns whatever ended the guest into what the caller is told.
func (in *instance) explain(err error) error {
	// The engine appends a stack trace to the first line.
	cause, _, _ := strings.Cut(err.Error(), "\n")
	switch {
	case in.stopped != nil:
		return in.stopped
	case errors.Is(err, errNoRoom):
		return in.program.overMemory()
	case in.wanting() != nil:
		return in.wanting()
	case cause == "stack overflow":
		return errTooDeep
	}
	cause = strings.TrimSuffix(strings.TrimPrefix(cause, "wasm error: "), " (recovered by wazero)")
	if said, _, _ := strings.Cut(strings.TrimSpace(string(in.printed)), "\n"); said != "" {
		cause += ", after printing: " + excerpt([]byte(said))
	}
	return errorf(Trapped, "the plugin crashed: %s", excerpt([]byte(cause)))
}

// wanting names what the guest was refused, which is then the likely cause of its failure.
func (in *instance) wanting() error {
	switch {
	case in.starved:
		return in.program.overMemory()
	case in.cramped.Get() != 0:
		return errorf(OverLimit, "a table of the plugin could not grow; the limit is %d entries", rewrite.MaxTableEntries)
	}
	return nil
}

const maxExcerpt = 4 << 10

// excerpt makes text of a guest's message, of a length that suits an error.
func excerpt(message []byte) string {
	text := strings.ToValidUTF8(string(message[:min(len(message), maxExcerpt)]), "\uFFFD")
	if len(message) > maxExcerpt {
		text += "…"
	}
	return text
}
