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
	tx.appended = append(tx.appended, appended{t, row, tx.waiting(t).nth + 1})
}

// waiting returns the batch's latest row for a table, or none.
func (tx *Tx) waiting(t *Table) appended {
	for _, earlier := range slices.Backward(tx.appended) {
		if earlier.table == t {
			return earlier
		}
	}
	return appended{}
}

// An end is the first and the last column of a table's latest row.
type end struct {
	number int64
	link   []byte
}

// Next numbers the row to be appended to a table whose first column counts its rows.
// link is the last column of the row before, which is bytes.
func (tx *Tx) Next(t *Table) (number int64, link []byte, _ error) {
	last, known := tx.stored[t]
	if !known && tx.broken == nil {
		query := fmt.Sprintf("SELECT %s, %s FROM %s ORDER BY %[1]s DESC LIMIT 1", t.Columns[0], t.Columns[len(t.Columns)-1], t.Name)
		// The statements that wait may be rolled back yet, so they stay.
		if _, _, tx.broken = tx.w.send([]statement{{query: query, each: func(scan Scan) error { return scan(&last.number, &last.link) }}}); tx.broken != nil {
			return 0, nil, tx.broken
		}
		tx.stored[t] = last
	}
	waiting := tx.waiting(t)
	if waiting.nth > 0 {
		last.link, _ = waiting.row[len(waiting.row)-1].([]byte)
	}
	return last.number + waiting.nth + 1, last.link, tx.broken
}

// Last returns the greatest number in a table's first column, or zero.
func (t *Table) Last(r Reader) (last int64, err error) {
	_, err = One(r, []any{&last}, "SELECT COALESCE(MAX("+t.Columns[0]+"), 0) FROM "+t.Name)
	return last, err
}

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
