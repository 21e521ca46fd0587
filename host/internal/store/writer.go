package store

import (
	"database/sql"
	"database/sql/driver"
	"time"
)

// A writer is a process's one connection that writes.
type writer struct {
	*Store
	// connection is nil after a failure of a shared database, which may have moved.
	connection *sql.Conn
	own        statements
}

func (w *writer) connect() (err error) {
	wait := newWait(w.patience)
	defer wait.end()
	if w.connection, err = w.db.Conn(wait.Context); err != nil {
		return wait.failure(err)
	}
	w.own = w.dialect.statementsOn(w.connection)
	return nil
}

func (w *writer) disconnect() {
	if w.connection != nil {
		w.own.release()
		// This error has the pool close it.
		_ = w.connection.Raw(func(any) error { return driver.ErrBadConn })
		w.connection = nil
	}
}

func (w *writer) begin() error {
	if err := w.present(); err != nil {
		return failure(err)
	}
	began := time.Now()
	err := w.tryBegin()
	// A server may have closed the connection while it was idle.
	if err != nil && w.Shared() && time.Since(began) < stalled {
		w.disconnect()
		err = w.tryBegin()
	}
	return err
}

func (w *writer) tryBegin() error {
	if w.connection == nil {
		if err := w.connect(); err != nil {
			return err
		}
	}
	w.work.trips.Add(1)
	_, err := w.own.exec(w.dialect.begin)
	return err
}

func (w *writer) abandon() {
	if w.Shared() {
		w.disconnect()
	} else {
		_, _ = w.own.exec("ROLLBACK") // The database may have done so already.
	}
}

// A statement with each is a query.
type statement struct {
	query string
	args  []any
	each  func(Scan) error
}

// send runs statements until one fails. It returns how many succeeded, and the rows that the last one changed.
func (w *writer) send(all []statement) (done int, changed int64, err error) {
	if w.work.trips.Add(1); w.Shared() {
		return pipeline(w.connection, all)
	}
	for i, s := range all {
		if s.each != nil {
			err = w.own.Query(s.each, s.query, s.args...)
		} else {
			changed, err = w.own.exec(s.query, s.args...)
		}
		if err != nil {
			return i, 0, err
		}
	}
	return len(all), changed, nil
}
