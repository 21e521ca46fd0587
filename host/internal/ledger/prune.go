package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/host/internal/store"
)

const (
	pruneAction = "audit.prune"
	// step is how many records one transaction prunes or adopts, while every call waits.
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
}

// Prune removes the records before a time, up to the first that is later or that a sink lacks.
// Their hashes stay, as few as keep the rest verifiable. sinks are those that may not have begun yet.
func (l *Ledger) Prune(ctx context.Context, before time.Time, sinks []string) (p Pruned, _ error) {
	signed, err := l.signAll()
	if err != nil {
		return p, err
	}
	delivered, slowest, err := leastDelivered(l, sinks)
	for removed := int64(step); removed == step && err == nil && ctx.Err() == nil; p.Removed += removed {
		var held bool
		if removed, held, err = l.pruneSome(before, signed.size, delivered); held {
			p.Sink = slowest
		}
	}
	return p, err
}

var (
	errStop      = errors.New("the rest stays")
	errOvertaken = errors.New("another process is pruning")
)

func (l *Ledger) pruneSome(before time.Time, signed, delivered int64) (removed int64, held bool, _ error) {
	t := &tree{apart: map[int64]bool{}}
	if err := l.Query(func(scan store.Scan) error {
		var size int64
		err := scan(&size)
		t.apart[size] = true
		return err
	}, "SELECT size FROM checkpoints WHERE kept = 1"); err != nil {
		return 0, false, err
	}
	stored, err := prunedParts(l)
	if err != nil {
		return 0, false, err
	}
	for _, s := range stored {
		t.grow(s)
	}
	from := t.size
	err = rows(l, func(r *row) error {
		var made struct {
			Time time.Time `json:"time"`
		}
		if json.Unmarshal(r.text, &made) == nil && !made.Time.Before(before) {
			return errStop
		}
		if held = r.seq > delivered; held {
			return errStop
		}
		_, err := l.take(t, r)
		return err
	}, "WHERE seq > $1 AND seq <= $2 ORDER BY seq", from, min(signed, from+step))
	if errors.Is(err, errStop) {
		err = nil
	}
	if err == nil && t.size > from {
		err = l.Record(&Record{Stage: Admin, Action: pruneAction, Through: t.size}, func(tx *store.Tx) error { return replace(tx, from, stored, t) })
	}
	if err != nil {
		return 0, false, err
	}
	return t.size - from, held, nil
}

// replace puts a tree's parts in place of the records after from, and of the stored parts that it has merged.
func replace(tx *store.Tx, from int64, stored []subtree, t *tree) error {
	var first int64
	if _, err := store.One(tx, []any{&first}, "SELECT MIN(seq) FROM ledger"); err != nil {
		return err
	} else if first != from+1 {
		return errOvertaken
	}
	// The record of this is numbered while all others are still there.
	if _, err := tx.Next(table); err != nil {
		return err
	}
	same := 0
	for same < min(len(stored), len(t.parts)) && stored[same] == t.parts[same] {
		same++
	}
	tx.Later("DELETE FROM pruned WHERE nth >= $1", same)
	for i, s := range t.parts[same:] {
		tx.Later("INSERT INTO pruned (nth, height, hash) VALUES ($1, $2, $3)", same+i, s.Height, s.Hash[:])
	}
	tx.Later("DELETE FROM checkpoints WHERE size < $1 AND kept = 0", t.size)
	return tx.Do("DELETE FROM ledger WHERE seq <= $1", t.size)
}
