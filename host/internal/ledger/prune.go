package ledger

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/host/internal/store"
)

const (
	pruneAction = "audit.prune"
	// step is how many records one transaction prunes, while every call waits.
	step = 8 * stride
)

func prunedParts(from store.Reader) (parts []subtree, err error) {
	err = from.Query(func(scan store.Scan) error {
		var s subtree
		var hash []byte
		err := scan(&s.Height, &hash)
		copy(s.Hash[:], hash)
		parts = append(parts, s)
		return err
	}, "SELECT height, hash FROM pruned ORDER BY nth")
	return parts, err
}

// Pruned is how far pruning came.
type Pruned struct {
	Removed int64 `json:"removed"`
	// Sink is one that lacks the next record, which is old enough to go.
	Sink string `json:"held_by_sink,omitzero"`
	// Write is the correlation id of an unsettled write that is old enough to go.
	Write string `json:"held_by_write,omitzero"`
}

// Prune removes the records before a time, up to the first that is later or that a sink lacks.
// Their hashes stay, as few as keep the rest verifiable. sinks are those that may not have begun yet.
func (l *Ledger) Prune(ctx context.Context, before time.Time, sinks []string) (p Pruned, _ error) {
	signed, err := l.signAll()
	if err != nil {
		return p, err
	}
	delivered, slowest, err := leastDelivered(l, sinks)
	for removed := int64(step); removed >= step && err == nil && ctx.Err() == nil; p.Removed += removed {
		var held bool
		if removed, held, err = l.pruneSome(before, signed.size, delivered); held {
			p.Sink = slowest
		}
	}
	return p, err
}

var (
	errStop      = errors.New("the rest stays")
	errOvertaken = errors.New("another process is at work on the ledger; try again")
)

// prunable grows the tree of what was pruned by the next records that may go. held says that a sink lacks the one after.
func (l *Ledger) prunable(from store.Reader, t *tree, before time.Time, signed, delivered int64) (held bool, _ error) {
	last := min(signed, t.size+step)
	err := rows(from, func(r *row) error {
		var made struct {
			Time time.Time `json:"time"`
		}
		stays := r.seq > last || json.Unmarshal(r.text, &made) == nil && !made.Time.Before(before)
		if held = !stays && r.seq > delivered; stays || held {
			return cmp.Or(t.leadsTo(r), errStop) // Afterwards, nothing could show that they do not fit.
		}
		_, err := l.take(t, r)
		return err
	}, "WHERE seq > $1 AND seq <= $2 ORDER BY seq", t.size, last+1)
	if errors.Is(err, errStop) {
		err = nil
	}
	return held, err
}

func (l *Ledger) pruneSome(before time.Time, signed, delivered int64) (removed int64, held bool, _ error) {
	var stored []subtree
	var t *tree
	var from int64
	err := l.Snapshot(func(now store.Reader) (err error) {
		apart := map[int64]bool{}
		if err := now.Query(func(scan store.Scan) error {
			var size int64
			err := scan(&size)
			apart[size] = true
			return err
		}, "SELECT size FROM checkpoints WHERE kept = 1"); err != nil {
			return err
		}
		if stored, err = prunedParts(now); err != nil {
			return err
		}
		t = treeOf(stored, apart)
		from = t.size
		held, err = l.prunable(now, t, before, signed, delivered)
		return err
	})
	if err != nil || t.size == from {
		return 0, held, err
	}
	if removed, err = l.removeSetAside(from); err != nil {
		return 0, false, err
	}
	if err := l.Record(&Record{Stage: Admin, Action: pruneAction, Through: t.size, Root: treeOf(t.parts, nil).root()}, func(tx *store.Tx) error { return replace(tx, stored, t) }); err != nil {
		return 0, false, err
	}
	return removed + t.size - from, held, nil
}

// removeSetAside deletes the records that are outside the proof, some at a time.
func (l *Ledger) removeSetAside(through int64) (removed int64, err error) {
	for some := int64(step); some == step && err == nil; removed += some {
		err = l.Write(func(tx *store.Tx) (err error) {
			some, err = tx.Exec("DELETE FROM ledger WHERE seq IN (SELECT seq FROM ledger WHERE seq <= $1 ORDER BY seq LIMIT $2)", through, step)
			return err
		})
	}
	return removed, err
}

// replace puts a tree's parts in place of its records, and of the stored parts that it has merged.
func replace(tx *store.Tx, stored []subtree, t *tree) error {
	if now, err := prunedParts(tx); err != nil {
		return err
	} else if !slices.Equal(now, stored) {
		return errOvertaken
	}
	// The record of this is numbered while all others are still there.
	if _, _, err := tx.Next(table); err != nil {
		return err
	}
	same := 0
	for same < min(len(stored), len(t.parts)) && stored[same] == t.parts[same] {
		same++
	}
	storeParts(tx, t.parts, same)
	tx.Later("DELETE FROM checkpoints WHERE size < $1 AND kept = 0", t.size)
	return tx.Do("DELETE FROM ledger WHERE seq <= $1", t.size)
}

func storeParts(tx *store.Tx, parts []subtree, from int) {
	tx.Later("DELETE FROM pruned WHERE nth >= $1", from)
	for i, s := range parts[from:] {
		tx.Later("INSERT INTO pruned (nth, height, hash) VALUES ($1, $2, $3)", from+i, s.Height, s.Hash[:])
	}
}
