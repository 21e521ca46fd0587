package ledger

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/toolgate/toolgate/host/internal/store"
)

// Arrears are the endings of calls that are in the ledger, or may be, and that the store failed to take.
type Arrears struct {
	owed chan debt
	log  *slog.Logger
}

type debt struct {
	journal *Journal
	changes []func(*store.Tx) error
	ending  Record
}

// NewArrears returns room for as many as can wait for the store.
func NewArrears(log *slog.Logger) Arrears { return Arrears{make(chan debt, store.MaxQueued), log} }

// Owe takes over a journal, with the changes that it has queued, unless none of it can be in the ledger.
func (a Arrears) Owe(j *Journal, ending Record) {
	if !j.begun {
		return
	}
	ending.Time = j.ledger.Now().UTC()
	select {
	case a.owed <- debt{j, j.changes, ending}:
	default:
		a.writeOff(j, ending)
	}
}

func (a Arrears) writeOff(j *Journal, ending Record) {
	a.log.Error("the ledger will not have this call's ending", "code", ending.Code, "correlation_id", j.Correlation)
}

// Pay commits each as soon as the store takes it and check passes. When ctx ends, it goes on until the first failure.
func (a Arrears) Pay(ctx context.Context, check func() error) {
	var failed error
	for ctx.Err() == nil || len(a.owed) > 0 {
		select {
		case <-ctx.Done():
		case d := <-a.owed:
			if failed == nil {
				_, failed = backoff.Retry(ctx, func() (any, error) { return nil, d.pay(check) },
					backoff.WithBackOff(backoff.NewConstantBackOff(time.Second/2)), backoff.WithMaxElapsedTime(0))
			}
			if failed != nil {
				a.writeOff(d.journal, d.ending)
			}
		}
	}
}

func (d debt) pay(check func() error) error {
	if err := check(); err != nil {
		return err
	}
	d.journal.changes = d.changes
	return d.journal.Commit(d.ending)
}
