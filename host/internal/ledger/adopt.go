package ledger

import (
	"errors"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/toolgate/toolgate/host/internal/store"
)

const adoptAction = "audit.adopt"

// Adopt marks the records of a build that made no marks, as they are now, and returns the number of the last.
// It is the operator's to ask for: done unasked, it would vouch for a ledger whose marks were stripped.
func (l *Ledger) Adopt() (through int64, _ error) {
	if signed, err := store.One(l, []any{new(int64)}, "SELECT size FROM checkpoints WHERE size >= (SELECT MIN(seq) FROM ledger WHERE mark IS NULL) LIMIT 1"); err != nil {
		return 0, err
	} else if signed {
		return 0, errors.New("a record that has been signed has lost its mark, so it is not from an earlier build")
	}
	if _, err := store.One(l, []any{&through}, "SELECT COALESCE(MAX(seq), 0) FROM ledger WHERE mark IS NULL"); err != nil || through == 0 {
		return 0, err
	}
	if err := NewJournal(l).Commit(Record{Stage: Admin, Action: adoptAction, Through: through}); err != nil {
		return 0, err
	}
	for after := int64(0); after < through; after += step {
		marks := map[int64][]byte{}
		if err := rows(l, func(r *row) error {
			marks[r.seq] = l.mark(tlog.RecordHash(r.text), r)
			return nil
		}, "WHERE seq > $1 AND seq <= $2 AND mark IS NULL", after, min(after+step, through)); err != nil {
			return 0, err
		}
		if err := l.Write(func(tx *store.Tx) error {
			for seq, mark := range marks {
				tx.Later("UPDATE ledger SET mark = $1 WHERE seq = $2", mark, seq)
			}
			return nil
		}); err != nil {
			return 0, err
		}
	}
	return through, nil
}
