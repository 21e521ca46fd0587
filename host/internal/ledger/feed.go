package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/store"
)

const (
	// pollEvery finds the records of other processes too, and keeps batches large under load.
	pollEvery = 250 * time.Millisecond
	maxPause  = 30 * time.Second
	// lastFlush is how long a host that is closing waits for a sink.
	lastFlush = 2 * time.Second
	// leaseMargin covers the store's part of a delivery.
	leaseMargin = 5 * time.Second
)

// A Feed delivers the ledger to one sink, in order and at least once. It reads
// what is committed, so no call ever waits for it.
type Feed struct {
	// Paused, if set, says when the sink's settings are not those in force.
	Paused func() bool

	cursor  cursor
	sink    extension.Sink
	timeout time.Duration
	log     *slog.Logger
	tried   atomic.Bool

	mu   sync.Mutex
	down bool
	// most halves after a failure, for a sink that a batch was too large or too slow for.
	most int
}

// NewFeed returns a feed that goes on where the last one of this name stopped.
func NewFeed(s *store.Store, name string, sink extension.Sink, timeout time.Duration, log *slog.Logger) *Feed {
	return &Feed{cursor: cursor{s, name}, sink: sink, timeout: timeout, log: log, most: maxBatchRecords}
}

// Behind counts the records that the sink does not have yet.
func (f *Feed) Behind() (int64, error) {
	records, _, err := f.cursor.behind()
	return records, err
}

// Tried reports whether this feed has given the sink any batch.
func (f *Feed) Tried() bool { return f.tried.Load() }

// Run delivers until lifetime ends, and then what is left, for a short while.
func (f *Feed) Run(lifetime context.Context) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(lifetime))
	defer cancel()
	context.AfterFunc(lifetime, func() { time.AfterFunc(lastFlush, cancel) })
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = pollEvery, maxPause
	// A failure after some progress starts the pauses anew.
	try := func() (any, error) {
		if progressed, err := f.catchUp(ctx); !progressed {
			return nil, err
		}
		return nil, nil
	}
	for lifetime.Err() == nil {
		select {
		case <-lifetime.Done():
		case <-time.After(pollEvery):
			_, _ = backoff.Retry(lifetime, try, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
		}
	}
	_, _ = f.catchUp(ctx)
}

func (f *Feed) catchUp(ctx context.Context) (progressed bool, err error) {
	for more := true; more && err == nil && ctx.Err() == nil; progressed = progressed || err == nil {
		more, err = f.Step(ctx)
	}
	return progressed, err
}

// Step delivers the next batch, unless another process is at it, and reports whether that was a full one.
func (f *Feed) Step(ctx context.Context) (full bool, err error) {
	if f.Paused != nil && f.Paused() {
		return false, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	behind, leased, err := f.cursor.behind()
	if err == nil && leased {
		return false, nil
	}
	if err == nil && behind > 0 {
		full, err = f.deliver(ctx)
	}
	if err != nil && !f.down {
		f.log.Warn("a sink is not taking records; they wait in the ledger", "sink", f.cursor.name, "error", err)
	} else if err == nil && !full && f.down {
		f.log.Info("a sink is taking records again, and has caught up", "sink", f.cursor.name)
	}
	f.down = err != nil || full && f.down
	return full, err
}

func (f *Feed) deliver(ctx context.Context) (bool, error) {
	holder := NewID()
	delivered, got, err := f.cursor.lease(holder, f.timeout+leaseMargin)
	if !got {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	records, full, err := f.cursor.batch(delivered, f.most)
	if err == nil && len(records) > 0 {
		f.tried.Store(true)
		last := records[len(records)-1].Seq
		if err = f.sink(ctx, records); err == nil {
			delivered, f.most = last, min(f.most+f.most/4+1, maxBatchRecords)
		} else {
			f.most, err = max(len(records)/2, 1), fmt.Errorf("records %d to %d: %w", delivered+1, last, err)
		}
	}
	return full, errors.Join(err, f.cursor.release(holder, delivered))
}
