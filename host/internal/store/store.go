// Package store keeps the host's state durable, in SQLite or PostgreSQL. Writes
// that arrive together share one commit, and one of them failing never fails the others.
package store

import (
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pressly/goose/v3"
)

// connections is how many one process opens.
const connections = 8

// A dialect is all that differs between the databases. Every other statement is
// written once, in SQL that both run.
type dialect struct {
	goose goose.Dialect
	// begin starts a transaction that excludes every other writer.
	begin string
	// exclude does so for a migration, if the caller has not.
	exclude string
	// clock gives the database's time in microseconds, if it has its own.
	clock string
	// place gives a text that is another in a database that was loaded from a dump.
	place string
	// layout pairs words in a migration with this database's better words for them.
	layout        []string
	rowsPerInsert int
	// prepares is set if the driver keeps its statements prepared.
	prepares bool
	// patience bounds the wait for each answer of a database on the network.
	patience time.Duration
}

// A Store is an open, migrated database.
type Store struct {
	// Name tells it from the other stores that a workspace may be pointed at.
	Name string

	statements
	db      *sql.DB
	dialect *dialect
	now     func() time.Time
	// ahead is how far the database's clock is ahead of this machine's, and latest the last time given.
	ahead, latest atomic.Int64
	// present fails if the database is no longer the one that was opened.
	present func() error

	// mu keeps Close from closing queue under a sender.
	mu     sync.RWMutex
	closed bool
	queue  chan *write
	done   chan struct{}
	// failed is the last commit that failed, until one adds rows again.
	failed, probed atomic.Pointer[outcome]
	work           work
}

// An Error is a failure of the database.
type Error struct {
	cause error
	// Uncertain marks a commit that may have been made all the same.
	Uncertain bool
}

// Missing is the Error of a store that is not where it was.
func Missing(text string) error { return failure(errors.New(text)) }

func (e *Error) Error() string { return "store: " + e.cause.Error() }
func (e *Error) Unwrap() error { return e.cause }

func failure(cause error) error {
	if cause == nil {
		return nil
	}
	return &Error{cause: cause}
}

// start migrates db and starts writing to it. The Store closes db.
func start(name string, db *sql.DB, d *dialect, now func() time.Time, locate func() (present func() error)) (*Store, error) {
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	s := &Store{
		Name:       name,
		statements: d.statementsOn(db),
		db:         db,
		dialect:    d,
		now:        now,
		queue:      make(chan *write, MaxQueued),
		done:       make(chan struct{}),
	}
	w := &writer{Store: s}
	err := w.connect()
	if err == nil {
		err = s.migrate()
	}
	if s.present = locate(); err == nil {
		err = s.Check()
	}
	if err != nil {
		w.disconnect()
		return nil, errors.Join(err, db.Close())
	}
	go w.commitBatches()
	return s, nil
}

// Shared reports whether other machines can use the store.
func (s *Store) Shared() bool { return s.dialect == &postgres }

// Now implements Reader. It stands still through a small correction, after which a new capability would not be valid yet.
func (s *Store) Now() time.Time {
	now := s.now().UnixNano() + s.ahead.Load()
	for {
		if latest := s.latest.Load(); now <= latest && latest-now < int64(time.Second) {
			return time.Unix(0, latest)
		} else if s.latest.CompareAndSwap(latest, now) {
			return time.Unix(0, now)
		}
	}
}

// Check fails if the database is gone, or a newer release has migrated it. It also sets the clock.
func (s *Store) Check() error {
	if err := s.present(); err != nil {
		return failure(err)
	}
	if _, err := s.schema(); err != nil || s.dialect.clock == "" {
		return err
	}
	var micros int64
	asked := time.Now()
	if _, err := One(s, []any{&micros}, s.dialect.clock); err != nil {
		return err
	}
	// It was read at some moment in between, and moves only as far as that proves it wrong.
	theirs := time.UnixMicro(micros)
	s.ahead.Store(min(max(s.ahead.Load(), int64(time.Until(theirs))), int64(theirs.Sub(asked))))
	return nil
}

// Place returns a text that changes when the database is loaded from a dump by its own tools.
func (s *Store) Place() (place string, err error) {
	if s.dialect.place != "" {
		_, err = One(s, []any{&place}, s.dialect.place)
	}
	return place, err
}

// Close finishes the queued writes, and closes the database.
func (s *Store) Close() error {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		close(s.queue)
	}
	s.mu.Unlock()
	<-s.done
	s.release()
	return s.db.Close()
}
