// Package store keeps the host's state durable. Writes that arrive together
// share one commit, and one of them failing never fails the others.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"
)

// A Store is an open, migrated database.
type Store struct {
	statements
	db      *sql.DB
	dialect Dialect
	now     func() time.Time

	// mu keeps Close from closing queue under a sender.
	mu     sync.RWMutex
	closed bool
	queue  chan *write
	done   chan struct{}
}

// A Reader runs queries: a Store on what is committed, a Tx on its own writes too.
type Reader interface {
	// Query calls each for every row, until it returns an error.
	Query(each func(Scan) error, query string, args ...any) error
	// Now is the store's clock, by which everything expires.
	Now() time.Time
}

// Scan copies the current row into destinations.
type Scan func(destinations ...any) error

// One reads the row that a query gives, and reports whether there was one.
func One(r Reader, destinations []any, query string, args ...any) (found bool, err error) {
	err = r.Query(func(scan Scan) error {
		found = true
		return scan(destinations...)
	}, query, args...)
	return found, err
}

// New migrates db and starts writing to it. The Store closes db.
func New(db *sql.DB, dialect Dialect, now func() time.Time) (*Store, error) {
	if err := migrate(db, dialect); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	writer, err := db.Conn(context.Background())
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	s := &Store{
		statements: statements{prepare: db.PrepareContext},
		db:         db,
		dialect:    dialect,
		now:        now,
		queue:      make(chan *write, maxQueued),
		done:       make(chan struct{}),
	}
	go s.commitBatches(writer)
	return s, nil
}

// Now implements Reader.
func (s *Store) Now() time.Time { return s.now() }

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

// statements prepares each query once. They run with no context to cancel
// them: the driver would start a goroutine for each, and the lock wait is bounded.
type statements struct {
	prepare  func(context.Context, string) (*sql.Stmt, error)
	prepared sync.Map
}

func (s *statements) statement(query string) (*sql.Stmt, error) {
	cached, ok := s.prepared.Load(query)
	if !ok {
		statement, err := s.prepare(context.Background(), query)
		if err != nil {
			return nil, fmt.Errorf("store: %w", err)
		}
		if cached, ok = s.prepared.LoadOrStore(query, statement); ok {
			_ = statement.Close()
		}
	}
	statement, _ := cached.(*sql.Stmt)
	return statement, nil
}

// Query implements Reader.
func (s *statements) Query(each func(Scan) error, query string, args ...any) error {
	statement, err := s.statement(query)
	if err != nil {
		return err
	}
	rows, err := statement.QueryContext(context.Background(), args...)
	if err != nil {
		return fmt.Errorf("store: %w", err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows.Scan); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (s *statements) release() {
	for _, statement := range s.prepared.Range {
		if statement, ok := statement.(*sql.Stmt); ok {
			_ = statement.Close()
		}
	}
}
