package ledger

import (
	"cmp"
	"errors"
	"math/bits"

	"github.com/toolgate/toolgate/host/internal/store"
)

const asideAction = "audit.set_aside"

// SetAside starts the proof anew in a ledger that has a fault, and returns the number of the last record before that.
// Nothing is vouched for: the earlier records can still be read, and are outside the proof, as is any earlier checkpoint.
func (l *Ledger) SetAside(reason string) (through int64, _ error) {
	_, err := l.Verify("")
	fault, found := errors.AsType[*Fault](err)
	if !found {
		return 0, cmp.Or(err, errors.New("the ledger verifies, so there is nothing to set aside"))
	}
	record := &Record{Stage: Admin, Action: asideAction, Message: reason, Detail: fault.Error()}
	err = l.Record(record, func(tx *store.Tx) error {
		next, _, err := tx.Next(table)
		if err != nil {
			return err
		}
		blank := &tree{}
		for blank.size < next-1 {
			if !blank.grow(subtree{Height: bits.Len64(uint64(next-1-blank.size)) - 1}) {
				return errors.New("the ledger's last record has a number that no ledger reaches; remove it first")
			}
		}
		record.Through, record.Root = blank.size, blank.root()
		storeParts(tx, blank.parts, 0)
		tx.Later("DELETE FROM checkpoints")
		keep, _, err := l.keep(blank, true)
		return errors.Join(err, keep(tx))
	})
	return record.Through, err
}
