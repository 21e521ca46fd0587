package backup

import (
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/host/internal/approval"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/revoke"
	"github.com/toolgate/toolgate/host/internal/rollout"
	"github.com/toolgate/toolgate/host/internal/store"
)

// ErrSetBack is the state of a store that was put back by other means than Restore.
var ErrSetBack = errors.New(`the store has been set back to an earlier state, in which revoked tokens and spent approvals are valid; run "toolgate restore --in-place"`)

// ErrEmptied is the state of a store that is new, where there was one before.
var ErrEmptied = store.Missing("it is empty, and was not before; put it back, restore a backup or, to go on without its ledger and tokens, delete .toolgate/seen.json")

// A Position is how far a store has come in its epoch, which is named for when it was made or last restored.
type Position struct {
	Epoch int64 `json:"epoch"`
	Seq   int64 `json:"seq"`
}

// Before reports whether a store goes through p to get to q.
func (p Position) Before(q Position) bool {
	return p.Epoch < q.Epoch || p.Epoch == q.Epoch && p.Seq < q.Seq
}

// Locate returns the store's position, and ErrSetBack if that is before one that it had earlier,
// or if it is not at the place that it was made in. The store keeps that finding for every node.
func Locate(s *store.Store, place string, earlier Position) (now Position, _ error) {
	var madeAt string
	var broken int64
	if _, err := store.One(s, []any{&now.Epoch, &madeAt, &broken, &now.Seq},
		"SELECT id, place, broken, (SELECT COALESCE(MAX(seq), 0) FROM ledger) FROM epoch"); err != nil {
		return now, err
	}
	switch {
	case broken != 0:
		return now, ErrSetBack
	case now.Epoch == 0 && earlier.Epoch != 0:
		return now, ErrEmptied
	case now.Epoch == 0:
		if err := s.Write(func(tx *store.Tx) error {
			return tx.Do("UPDATE epoch SET id = $1, place = $2 WHERE id = 0", tx.Now().UnixMicro(), place)
		}); err != nil {
			return now, err
		}
		return Locate(s, place, earlier)
	case now.Before(earlier):
	case madeAt == place:
		return now, nil
	default:
		// It may have been restored in place since this process looked.
		if moved, err := s.Place(); err != nil || moved == madeAt {
			return now, err
		}
	}
	return now, errors.Join(ErrSetBack, s.Write(func(tx *store.Tx) error { return tx.Do("UPDATE epoch SET broken = 1 WHERE id = $1", now.Epoch) }))
}

// Voided counts what a restore took out of use.
type Voided struct {
	Tokens    int64 `json:"tokens_revoked"`
	Approvals int64 `json:"approvals_withdrawn"`
}

// InPlace makes a store safe that was put back by other means.
func InPlace(s *store.Store, k *keys.Keys, seen Position) (Voided, error) {
	return restore(s, k, seen, func(*store.Tx) error { return nil })
}

// restore ends all authority that load brings: nothing can tell which of it was ended after the backup.
func restore(s *store.Store, k *keys.Keys, seen Position, load func(*store.Tx) error) (v Voided, _ error) {
	place, placeErr := s.Place()
	l, err := k.Ledger(s)
	if err := errors.Join(placeErr, err); err != nil {
		return v, err
	}
	journal := ledger.NewJournal(l)
	journal.With(load)
	journal.With(rollout.Suspend)
	journal.With(keys.DropSigners)
	journal.With(revoke.Reread)
	journal.With(func(tx *store.Tx) (err error) {
		if v.Tokens, err = identity.RevokeAll(tx); err != nil {
			return err
		}
		if v.Approvals, err = approval.VoidAll(tx); err != nil {
			return err
		}
		journal.Add(ledger.Record{Stage: ledger.Admin, Action: ledger.RestoreAction,
			Message: fmt.Sprintf("tokens revoked: %d; approvals withdrawn: %d; records that this folder had seen: %d", v.Tokens, v.Approvals, seen.Seq)})
		// It must be the latest epoch, even if a clock has been wrong.
		return tx.Do("UPDATE epoch SET id = CASE WHEN id < $1 THEN $1 ELSE id + 1 END, place = $2, broken = 0", max(tx.Now().UnixMicro(), seen.Epoch+1), place)
	})
	err = journal.Commit()
	return v, err
}
