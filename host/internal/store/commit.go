package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"time"
)

const (
	maxQueued = 4096
	maxBatch  = 256
)

// A Tx is one write's part of a transaction. No other write runs meanwhile, in any process.
type Tx struct {
	statements
	now time.Time
}

// Now implements Reader.
func (tx *Tx) Now() time.Time { return tx.now }

// Exec runs a statement, and returns how many rows it changed.
func (tx *Tx) Exec(query string, args ...any) (int64, error) {
	statement, err := tx.statement(query)
	if err != nil {
		return 0, err
	}
	result, err := statement.ExecContext(context.Background(), args...)
	if err != nil {
		return 0, fmt.Errorf("store: %w", err)
	}
	return result.RowsAffected()
}

// Do runs a statement whose count of rows does not matter.
func (tx *Tx) Do(query string, args ...any) error {
	_, err := tx.Exec(query, args...)
	return err
}

type write struct {
	run  func(*Tx) error
	err  error
	done chan struct{}
}

// Write runs a function in a transaction, and returns once that is durable. If
// the function fails, its changes are undone and its error is returned. There
// is no context, because a caller that stopped waiting could not know what happened.
func (s *Store) Write(run func(*Tx) error) error {
	w := &write{run: run, done: make(chan struct{})}
	if err := s.enqueue(w); err != nil {
		return err
	}
	<-w.done
	return w.err
}

func (s *Store) enqueue(w *write) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return errors.New("store: it is closed")
	}
	select {
	case s.queue <- w:
		return nil
	default:
		return errors.New("store: too many writes are waiting")
	}
}

// commitBatches needs no timer: whatever arrived during one commit is the next batch.
func (s *Store) commitBatches(connection *sql.Conn) {
	tx := &Tx{statements: statements{prepare: connection.PrepareContext}}
	defer close(s.done)
	defer connection.Close()
	defer tx.release()
	for first := range s.queue {
		// Calls that are ready to run get to join in. With none, this returns at once.
		runtime.Gosched()
		batch := []*write{first}
		for len(batch) < maxBatch && len(s.queue) > 0 {
			batch = append(batch, <-s.queue)
		}
		err := s.commit(tx, batch)
		if err != nil {
			_ = tx.Do("ROLLBACK") // The database may have done so already.
		}
		for _, w := range batch {
			if err != nil {
				w.err = err
			}
			close(w.done)
		}
	}
}

func (s *Store) commit(tx *Tx, batch []*write) error {
	for _, begin := range s.dialect.begin {
		if err := tx.Do(begin); err != nil {
			return err
		}
	}
	tx.now = s.now()
	for _, w := range batch {
		if err := tx.Do("SAVEPOINT one"); err != nil {
			return err
		}
		if w.err = w.run(tx); w.err != nil {
			if err := tx.Do("ROLLBACK TO SAVEPOINT one"); err != nil {
				return fmt.Errorf("%w, after: %s", err, w.err.Error())
			}
		}
		if err := tx.Do("RELEASE SAVEPOINT one"); err != nil {
			return err
		}
	}
	return tx.Do("COMMIT")
}
