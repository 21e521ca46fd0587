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
	_, err := w.exec(w.dialect.begin)
	return err
}

func (w *writer) abandon() {
	if w.Shared() {
		w.disconnect()
	} else {
		_, _ = w.exec("ROLLBACK") // The database may have done so already.
	}
}

// Query implements Reader.
func (w *writer) Query(each func(Scan) error, query string, args ...any) error {
	w.work.statements.Add(1)
	return w.own.Query(each, query, args...)
}

func (w *writer) exec(query string, args ...any) (int64, error) {
	w.work.statements.Add(1)
	return w.own.exec(query, args...)
}
