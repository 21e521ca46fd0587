package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// A Tx is one write's part of a transaction. No other write runs meanwhile, in any process.
type Tx struct {
	w   *writer
	now time.Time
	// unsent are statements that go along with the next one whose answer is needed. Those from mine on are this write's.
	unsent []statement
	mine   int
	// saved is set once this write has a savepoint. One that needs no answer needs none.
	saved bool
	// failed is the failure of a statement of this write, and broken that of an unsent one, and so of the whole transaction.
	failed, broken error
	// appended has the rows of the whole batch, and stored where each numbered table ended before them.
	appended []appended
	stored   map[*Table]end
	// bytes is the size of what has been put off, whose time is not known yet.
	bytes int
}

type appended struct {
	table *Table
	row   []any
	// nth counts the batch's rows for this table.
	nth int64
}

// Now implements Reader.
func (tx *Tx) Now() time.Time { return tx.now }

// send runs a statement after the unsent ones, in one trip to the database.
func (tx *Tx) send(last statement) (changed int64, _ error) {
	if tx.broken != nil {
		return 0, tx.broken
	}
	all := append(tx.unsent, last) //nolint:gocritic // unsent starts anew.
	tx.unsent, tx.mine = nil, 0
	done, changed, err := tx.w.send(all)
	if done < len(all)-1 {
		tx.broken = err
	}
	return changed, err
}

func (tx *Tx) sendSaved(s statement) (changed int64, err error) {
	if tx.failed != nil {
		return 0, tx.failed
	}
	if !tx.saved {
		tx.unsent, tx.saved = slices.Insert(tx.unsent, tx.mine, statement{query: "SAVEPOINT one"}), true
	}
	changed, err = tx.send(s)
	if _, failed := errors.AsType[*Error](err); failed {
		tx.failed = err
	}
	return changed, err
}

// Query implements Reader.
func (tx *Tx) Query(each func(Scan) error, query string, args ...any) error {
	_, err := tx.sendSaved(statement{query, args, each})
	return err
}

// Exec runs a statement, and returns how many rows it changed.
func (tx *Tx) Exec(query string, args ...any) (int64, error) {
	return tx.sendSaved(statement{query: query, args: args})
}

// Later is Do for a statement that cannot conflict. It runs in its turn, and costs no trip to the database.
func (tx *Tx) Later(query string, args ...any) {
	tx.weigh(args)
	tx.unsent = append(tx.unsent, statement{query: query, args: args})
}

func (tx *Tx) weigh(values []any) {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			tx.bytes += len(value)
		case []byte:
			tx.bytes += len(value)
		}
	}
}

// Do runs a statement whose count of rows does not matter.
func (tx *Tx) Do(query string, args ...any) error {
	_, err := tx.Exec(query, args...)
	return err
}

// Never is the expiry of a row that stays until it is deleted.
const Never int64 = math.MaxInt64

// Expire deletes the rows of a table that expire by a given time. It stops
// after some, so that a backlog holds nobody up.
func (tx *Tx) Expire(table string, by time.Time) error {
	return tx.Do(fmt.Sprintf(`DELETE FROM %s WHERE expires <=
		COALESCE((SELECT expires FROM %[1]s WHERE expires <= $1 ORDER BY expires LIMIT 1 OFFSET 100000), $1)`, table), by.UnixMilli())
}

// run keeps a write's failure from the others.
func (tx *Tx) run(w *write) {
	before := len(tx.appended)
	tx.now, tx.saved, tx.mine, tx.failed = tx.w.Now(), false, len(tx.unsent), nil
	// A failure that the write passed over would have PostgreSQL undo the batch, and say nothing.
	w.err = w.run(tx)
	if w.err = cmp.Or(w.err, tx.failed); w.err == nil {
		return
	}
	if tx.appended, tx.unsent = tx.appended[:before], tx.unsent[:tx.mine]; tx.saved {
		if _, err := tx.send(statement{query: "ROLLBACK TO SAVEPOINT one"}); err != nil {
			tx.broken = cmp.Or(tx.broken, fmt.Errorf("%w, after: %s", err, w.err.Error()))
		}
	}
}

func (tx *Tx) commit() error {
	if tx.broken != nil {
		return tx.broken
	}
	values := map[*Table][]any{}
	for _, a := range tx.appended {
		values[a.table] = append(values[a.table], a.row...)
	}
	for t := range values {
		for some := range tx.chunks(t, values[t]) {
			tx.Later(t.insert(len(some)), some...)
		}
	}
	_, err := tx.send(statement{query: "COMMIT"})
	if failed, ok := errors.AsType[*Error](err); ok {
		// Over a network, the commit leaves together with the statements before it.
		failed.Uncertain = tx.broken == nil || tx.w.Shared() && !isRefusal(err)
	}
	return err
}
