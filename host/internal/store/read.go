package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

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

// Snapshot lets read see the store as it was at one moment, while writes go on.
func (s *Store) Snapshot(read func(Reader) error) error {
	tx, err := s.db.BeginTx(context.Background(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return failure(err)
	}
	defer func() { _ = tx.Rollback() }()
	return read(&snapshot{statements{session: tx}, s.Now()})
}

type snapshot struct {
	statements
	now time.Time
}

func (s *snapshot) Now() time.Time { return s.now }

// A session is a pool, a connection or a transaction.
type session interface {
	PrepareContext(context.Context, string) (*sql.Stmt, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

type statements struct {
	session session
	// patience is zero for SQLite, which bounds its own waits, and whose driver would start a goroutine for each.
	patience time.Duration
}

// A wait gives up on a database that does not answer.
type wait struct {
	context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer
	patience time.Duration
}

var errSilent = errors.New("the database does not answer")

func newWait(patience time.Duration) wait {
	if patience == 0 {
		return wait{Context: context.Background()}
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	return wait{ctx, cancel, time.AfterFunc(patience, func() { cancel(errSilent) }), patience}
}

// aside runs the reader's own code, whose time does not count.
func (w wait) aside(run func() error) error {
	if w.timer != nil {
		w.timer.Stop()
		defer w.timer.Reset(w.patience)
	}
	return run()
}

func (w wait) failure(err error) error {
	if err != nil && w.Err() != nil {
		err = context.Cause(w.Context)
	}
	return failure(err)
}

func (w wait) end() {
	if w.timer != nil {
		w.timer.Stop()
		w.cancel(nil)
	}
}

// Query implements Reader.
func (s *statements) Query(each func(Scan) error, query string, args ...any) error {
	w := newWait(s.patience)
	defer w.end()
	rows, err := s.session.QueryContext(w.Context, query, args...)
	if err != nil {
		return w.failure(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := w.aside(func() error { return each(rows.Scan) }); err != nil {
			return err
		}
	}
	return w.failure(rows.Err())
}

func (s *statements) exec(query string, args ...any) (int64, error) {
	w := newWait(s.patience)
	defer w.end()
	result, err := s.session.ExecContext(w.Context, query, args...)
	if err != nil {
		return 0, w.failure(err)
	}
	return result.RowsAffected()
}
