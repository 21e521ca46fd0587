package sdk

import (
	"errors"
	"strings"
)

// Between host and guest, an error is its kind, a colon and its text.

func parseError(text string) error {
	kind, message, _ := strings.Cut(text, ": ")
	return Errorf(Kind(kind), "%s", message)
}

func formatError(err error) string {
	if kind, ok := errors.AsType[Kind](err); ok {
		return string(kind) + ": " + strings.TrimPrefix(err.Error(), string(kind)+": ")
	}
	return err.Error()
}
