package store

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Tx is one write's part of a transaction. No other write runs meanwhile, in any process.
type Tx struct {
	w   *writer
	now time.Time
	// saved is set once this write has a savepoint. One that only appends needs none.
	saved bool
	// appended has the rows of the whole batch, and stored where each numbered table ended before them.
	appended []appended
	stored   map[*Table]int64
}

type appended struct {
	table *Table
	row   []any
	// nth counts the batch's rows for this table.
	nth int64
}

// Now implements Reader.
func (tx *Tx) Now() time.Time { return tx.now }

func (tx *Tx) save() error {
	if tx.saved {
		return nil
	}
	_, err := tx.w.exec("SAVEPOINT one")
	tx.saved = err == nil
	return err
}

// Query implements Reader.
func (tx *Tx) Query(each func(Scan) error, query string, args ...any) error {
	if err := tx.save(); err != nil {
		return err
	}
	return tx.w.Query(each, query, args...)
}

// Exec runs a statement, and returns how many rows it changed.
func (tx *Tx) Exec(query string, args ...any) (int64, error) {
	if err := tx.save(); err != nil {
		return 0, err
	}
	return tx.w.exec(query, args...)
}

// Do runs a statement whose count of rows does not matter.
func (tx *Tx) Do(query string, args ...any) error {
	_, err := tx.Exec(query, args...)
	return err
}

// Expire deletes the rows of a table that expire by a given time. It stops
// after some, so that a backlog holds nobody up.
func (tx *Tx) Expire(table string, by time.Time) error {
	return tx.Do(fmt.Sprintf(`DELETE FROM %s WHERE expires <=
		COALESCE((SELECT expires FROM %[1]s WHERE expires <= $1 ORDER BY expires LIMIT 1 OFFSET 100000), $1)`, table), by.UnixMilli())
}

// A Table takes many rows in one statement.
type Table struct {
	Name    string
	Columns []string
	inserts sync.Map
}

// Append adds a row as the transaction ends, together with those of other writes, and
// so costs no trip to the database. No query sees it before, and it must not be able to conflict.
func (tx *Tx) Append(t *Table, row ...any) {
	tx.appended = append(tx.appended, appended{t, row, tx.waiting(t) + 1})
}

func (tx *Tx) waiting(t *Table) int64 {
	for _, earlier := range slices.Backward(tx.appended) {
		if earlier.table == t {
			return earlier.nth
		}
	}
	return 0
}

// Next numbers the row to be appended to a table whose first column counts its rows.
func (tx *Tx) Next(t *Table) (int64, error) {
	last, known := tx.stored[t]
	if !known {
		var err error
		if last, err = t.Last(tx.w); err != nil {
			return 0, err
		}
		tx.stored[t] = last
	}
	return last + tx.waiting(t) + 1, nil
}

// Last returns the greatest number in a table's first column, or zero.
func (t *Table) Last(r Reader) (last int64, err error) {
	_, err = One(r, []any{&last}, "SELECT COALESCE(MAX("+t.Columns[0]+"), 0) FROM "+t.Name)
	return last, err
}

// Insert adds rows at once. values has all of their columns, one row after another.
func (tx *Tx) Insert(t *Table, values []any) error {
	if err := tx.save(); err != nil {
		return err
	}
	return tx.insert(t, values)
}

func (tx *Tx) insert(t *Table, values []any) error {
	for some := range slices.Chunk(values, tx.w.dialect.rowsPerInsert*len(t.Columns)) {
		if _, err := tx.w.exec(t.insert(len(some)), some...); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) insert(values int) string {
	if known, ok := t.inserts.Load(values); ok {
		statement, _ := known.(string)
		return statement
	}
	var places, rows []string
	for i := range values {
		places = append(places, fmt.Sprint("$", i+1))
	}
	for row := range slices.Chunk(places, len(t.Columns)) {
		rows = append(rows, strings.Join(row, ", "))
	}
	statement := fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", t.Name, strings.Join(t.Columns, ", "), strings.Join(rows, "), ("))
	t.inserts.Store(values, statement)
	return statement
}

// run keeps a write's failure from the others. Its own error is the transaction's.
func (tx *Tx) run(w *write) error {
	before := len(tx.appended)
	tx.saved = false
	if w.err = w.run(tx); w.err == nil {
		return nil
	}
	if tx.appended = tx.appended[:before]; tx.saved {
		if _, err := tx.w.exec("ROLLBACK TO SAVEPOINT one"); err != nil {
			return fmt.Errorf("%w, after: %s", err, w.err.Error())
		}
	}
	return nil
}

func (tx *Tx) flush() error {
	values := map[*Table][]any{}
	for _, a := range tx.appended {
		values[a.table] = append(values[a.table], a.row...)
	}
	for t := range values {
		if err := tx.insert(t, values[t]); err != nil {
			return err
		}
	}
	return nil
}
