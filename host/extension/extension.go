// Package extension connects Toolgate to a company's own systems. Each of its
// three kinds is a function, which a program either hands to host.Open or, as an
// extension in a process of its own, to Serve.
//
// Each must be safe for concurrent use, and return when its context ends.
package extension

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cedar-policy/cedar-go"
)

// Secrets returns a secret's value. After an error, nothing that needs it is sent.
type Secrets func(ctx context.Context, key string) (string, error)

// Facts returns those of uids that exist. An error defers the call.
type Facts func(ctx context.Context, uids []cedar.EntityUID) ([]cedar.Entity, error)

// Sink takes the ledger's next records, in order. It returns nil only once all
// of them are kept. It may be given a record again, and knows that by its Seq.
type Sink func(ctx context.Context, records []Record) error

// A Record is one entry of the ledger.
type Record struct {
	// Seq counts from 1, with no gaps.
	Seq int64
	// JSON is the record as it is stored, on one line.
	JSON json.RawMessage
}

// An Extension is one or more of the three kinds. The others are nil.
type Extension struct {
	Secrets Secrets
	Facts   Facts
	Sink    Sink
}

// A ConfigError is a fault in one value of a config.
type ConfigError struct {
	// Path is the keys that lead to the value.
	Path    []string
	Message string
}

// Invalid returns a *ConfigError.
func Invalid(message string, path ...string) error { return &ConfigError{path, message} }

func (e *ConfigError) Error() string {
	return fmt.Sprintf("%s: %s", strings.Join(append([]string{"config"}, e.Path...), "."), e.Message)
}
