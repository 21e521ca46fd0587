package store

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
)

// A Table takes many rows in one statement.
type Table struct {
	Name    string
	Columns []string
	inserts sync.Map
}

// Append adds a row that cannot conflict as the transaction ends, in one
// statement with those of other writes. No query sees it before.
func (tx *Tx) Append(t *Table, row ...any) {
	tx.weigh(row)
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
	if !known && tx.broken == nil {
		// The statements that wait may be rolled back yet, so they stay.
		if _, _, tx.broken = tx.w.send([]statement{{query: t.last(), each: func(scan Scan) error { return scan(&last) }}}); tx.broken != nil {
			return 0, tx.broken
		}
		tx.stored[t] = last
	}
	return last + tx.waiting(t) + 1, tx.broken
}

// Last returns the greatest number in a table's first column, or zero.
func (t *Table) Last(r Reader) (last int64, err error) {
	_, err = One(r, []any{&last}, t.last())
	return last, err
}

func (t *Table) last() string { return "SELECT COALESCE(MAX(" + t.Columns[0] + "), 0) FROM " + t.Name }

// Insert adds rows at once. values has all of their columns, one row after another.
func (tx *Tx) Insert(t *Table, values []any) error {
	for some := range tx.chunks(t, values) {
		if err := tx.Do(t.insert(len(some)), some...); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) chunks(t *Table, values []any) iter.Seq[[]any] {
	return slices.Chunk(values, tx.w.dialect.rowsPerInsert*len(t.Columns))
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
