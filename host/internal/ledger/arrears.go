package ledger

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Arrears are the endings of calls that are in the ledger, or may be, and that the store failed to take.
type Arrears chan func() error

// NewArrears returns room for as many as can have been in progress when the store failed.
func NewArrears() Arrears { return make(Arrears, 1024) }

// Owe takes over a journal, with the changes that it has queued, unless none of it can be in the ledger.
func (a Arrears) Owe(j *Journal, ending Record) {
	if !j.begun {
		return
	}
	changes := j.changes
	ending.Time = j.store.Now().UTC()
	select {
	case a <- func() error {
		j.changes = changes
		return j.Commit(ending)
	}:
	default:
	}
}

// Pay commits each as soon as the store takes it, until ctx ends.
func (a Arrears) Pay(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case commit := <-a:
			_, _ = backoff.Retry(ctx, func() (any, error) { return nil, commit() },
				backoff.WithBackOff(backoff.NewConstantBackOff(time.Second/2)), backoff.WithMaxElapsedTime(time.Hour))
		}
	}
}
