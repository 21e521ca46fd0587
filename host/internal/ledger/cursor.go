package ledger

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/store"
)

// A batch is within what web servers take by default, unless its one record is not.
const (
	maxBatchRecords = 1000
	maxBatchBytes   = 512 << 10
)

// A cursor is how far a sink has the ledger. Its lease has the processes of a workspace take turns.
type cursor struct {
	store *store.Store
	name  string
}

// behind counts the records that are not delivered, and says whether some process is at it.
func (c cursor) behind() (records int64, leased bool, err error) {
	var last, delivered, expires int64
	if _, err := store.One(c.store, []any{&delivered, &expires}, "SELECT delivered, expires FROM sinks WHERE name = $1", c.name); err != nil {
		return 0, false, err
	}
	last, err = LastSeq(c.store)
	return last - delivered, expires > c.store.Now().UnixMilli(), err
}

func (c cursor) lease(holder string, term time.Duration) (delivered int64, got bool, _ error) {
	err := c.store.Write(func(tx *store.Tx) (err error) {
		got, err = store.One(tx, []any{&delivered}, `INSERT INTO sinks (name, delivered, holder, expires) VALUES ($1, 0, $2, $3)
			ON CONFLICT (name) DO UPDATE SET holder = $2, expires = $3 WHERE sinks.expires <= $4 RETURNING delivered`,
			c.name, holder, tx.Now().Add(term).UnixMilli(), tx.Now().UnixMilli())
		return err
	})
	return delivered, got && err == nil, err
}

// release does nothing if the lease has passed to another, who then sends the same records.
func (c cursor) release(holder string, delivered int64) error {
	return c.store.Write(func(tx *store.Tx) error {
		return tx.Do("UPDATE sinks SET delivered = $3, expires = 0 WHERE name = $1 AND holder = $2", c.name, holder, delivered)
	})
}

var errBatchFull = errors.New("the batch is full")

func (c cursor) batch(after int64, most int) (records []extension.Record, full bool, _ error) {
	size := 0
	err := c.store.Query(func(scan store.Scan) error {
		var r extension.Record
		if err := scan(&r.Seq, (*[]byte)(&r.JSON)); err != nil {
			return err
		}
		if size += len(r.JSON); size > maxBatchBytes && len(records) > 0 {
			return errBatchFull
		}
		records = append(records, r)
		return nil
	}, "SELECT seq, record FROM ledger WHERE seq > $1 ORDER BY seq LIMIT $2", after, most)
	if errors.Is(err, errBatchFull) {
		return records, true, nil
	}
	return records, len(records) == most, err
}

// leastDelivered finds the sink that is furthest behind, among those that have ever begun and those named.
func leastDelivered(r store.Reader, named []string) (least int64, sink string, err error) {
	delivered := map[string]int64{}
	for _, name := range named {
		delivered[name] = 0
	}
	err = r.Query(func(scan store.Scan) error {
		err := scan(&sink, &least)
		delivered[sink] = least
		return err
	}, "SELECT name, delivered FROM sinks")
	least, sink = math.MaxInt64, ""
	for name, seq := range delivered {
		if seq < least {
			least, sink = seq, name
		}
	}
	return least, sink, err
}

// ForgetSink lets pruning go past a sink that is no longer used.
func (l *Ledger) ForgetSink(name string) error {
	return l.Record(&Record{Stage: Admin, Action: "audit.forget_sink", Target: name}, func(tx *store.Tx) error {
		forgotten, err := tx.Exec("DELETE FROM sinks WHERE name = $1", name)
		if err == nil && forgotten == 0 {
			return fmt.Errorf("no sink called %q has been given records", name)
		}
		return err
	})
}
