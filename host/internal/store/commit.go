package store

import (
	"errors"
	"runtime"
	"time"
)

const (
	// MaxQueued is how many writes may wait in one process.
	MaxQueued = 4096
	// A batch ends at any of these bounds, so that other nodes get their turn.
	maxBatch, maxBytes, maxTurn = 256, 4 << 20, 100 * time.Millisecond
	// A commit that fails after stalled has found the database locked or silent.
	// The writes behind it, and those that come within rest, are not made to wait as long again.
	stalled = time.Second
	rest    = 250 * time.Millisecond
)

type write struct {
	run  func(*Tx) error
	err  error
	done chan struct{}
}

// An outcome is how a commit ended.
type outcome struct {
	err          error
	began, ended time.Time
}

// Write runs a function in a transaction, and returns once that is durable. If
// the function fails, its changes are undone and its error is returned. There
// is no context, because a caller that stopped waiting could not know what happened.
func (s *Store) Write(run func(*Tx) error) error {
	w := &write{run: run, done: make(chan struct{})}
	if err := s.enqueue(w); err != nil {
		return failure(err)
	}
	<-w.done
	return w.err
}

func (s *Store) enqueue(w *write) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return errors.New("it is closed")
	}
	select {
	case s.queue <- w:
		return nil
	default:
		return errors.New("too many writes are waiting")
	}
}

// Writable fails if a commit has just failed, or a small one does now.
func (s *Store) Writable() error {
	// A store that is nearly full may take the probe, and not a call's records.
	if failed := s.failed.Load(); failed != nil && time.Since(failed.ended) < 2*time.Second {
		return failed.err
	}
	probe := s.probed.Load()
	if probe == nil || time.Since(probe.ended) > time.Second {
		probe = &outcome{err: s.Write(func(tx *Tx) error { return tx.Do("UPDATE epoch SET probes = probes + 1") })}
		probe.ended = time.Now()
		s.probed.Store(probe)
	}
	return probe.err
}

// commitBatches needs no timer: whatever arrived during one commit is the next batch.
func (w *writer) commitBatches() {
	defer close(w.done)
	defer w.disconnect()
	last := &outcome{}
	for first := range w.queue {
		// Calls that are ready to run get to join in. With none, this returns at once.
		runtime.Gosched()
		batch := []*write{first}
		if last.err == nil || last.ended.Sub(last.began) < stalled || time.Since(last.ended) > rest {
			last = &outcome{began: time.Now()}
			batch, last.err = w.commit(batch)
			if last.ended = time.Now(); last.err != nil {
				w.failed.Store(last)
			}
			w.work.count(len(batch), last)
		}
		for _, one := range batch {
			if last.err != nil {
				one.err = last.err
			}
			close(one.done)
		}
	}
}

// commit adds to the batch the writes that came while it waited for its turn.
func (w *writer) commit(batch []*write) (_ []*write, err error) {
	defer func() {
		if err != nil {
			w.abandon()
		}
	}()
	if err := w.begin(); err != nil {
		for range len(w.queue) {
			batch = append(batch, <-w.queue)
		}
		return batch, err
	}
	began := time.Now()
	defer w.work.holding(began)
	tx := &Tx{w: w, stored: map[*Table]end{}}
	tx.run(batch[0])
	for more := min(len(w.queue), maxBatch-1); more > 0 && tx.broken == nil && tx.bytes < maxBytes && time.Since(began) < maxTurn; more-- {
		batch = append(batch, <-w.queue)
		tx.run(batch[len(batch)-1])
	}
	if err = tx.commit(); err == nil && len(tx.appended) > 0 {
		w.failed.Store(nil)
	}
	return batch, err
}
