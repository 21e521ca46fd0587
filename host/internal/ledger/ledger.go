// Package ledger keeps the evidence: records in one gapless sequence. Each has a
// keyed mark from the moment it is written, and is a leaf of a Merkle tree whose
// signed checkpoints let anyone check it.
package ledger

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"hash"
	"slices"
	"sync"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/toolgate/toolgate/host/internal/store"
)

// A Ledger is a store, with the keys that vouch for its records.
type Ledger struct {
	*store.Store
	// PublicKey verifies its checkpoints.
	PublicKey string

	signer  signer
	markers sync.Pool
}

// New returns the ledger in a store.
func New(s *store.Store, marking []byte, signing ed25519.PrivateKey) (l *Ledger, err error) {
	l = &Ledger{Store: s, signer: signer{key: signing}}
	l.markers.New = func() any { return hmac.New(sha256.New, marking) }
	public, _ := signing.Public().(ed25519.PublicKey)
	if l.PublicKey, err = note.NewEd25519VerifierKey(fmt.Sprintf("toolgate/%.8x", sha256.Sum256(public)), public); err != nil {
		return nil, err
	}
	l.signer.Verifier, err = note.NewVerifier(l.PublicKey)
	return l, err
}

var table = &store.Table{Name: "ledger", Columns: []string{"seq", "correlation", "run", "record", "mark"}}

// LastSeq returns the number of the latest record, or zero.
func LastSeq(r store.Reader) (int64, error) { return table.Last(r) }

// A row is a record as it is stored.
type row struct {
	seq         int64
	correlation string
	run         sql.NullString
	text, mark  []byte
}

// A mark is a MAC, and then a link: the start of the mark before it. Without that,
// records from two histories of one store could be mixed.
const macSize, linkSize = 16, 8

func linkTo(mark []byte) (link [linkSize]byte) {
	copy(link[:], mark)
	return link
}

// mark also covers the columns by which a record is found.
func (l *Ledger) mark(leaf tlog.Hash, r *row, link [linkSize]byte) []byte {
	mac, _ := l.markers.Get().(hash.Hash)
	defer l.markers.Put(mac)
	mac.Reset()
	mac.Write(slices.Concat(leaf[:], link[:], []byte(r.correlation+"\n"+r.run.String)))
	return append(mac.Sum(nil)[:macSize], link[:]...)
}

// rows streams the records that a clause chooses.
func rows(from store.Reader, each func(*row) error, clause string, args ...any) error {
	return from.Query(func(scan store.Scan) error {
		r := &row{}
		if err := scan(&r.seq, &r.correlation, &r.run, &r.text, &r.mark); err != nil {
			return err
		}
		return each(r)
	}, "SELECT seq, correlation, run, record, mark FROM ledger "+clause, args...)
}

// Record commits a change together with the record of it, which the change may fill in.
func (l *Ledger) Record(r *Record, change func(*store.Tx) error) error {
	j := NewJournal(l)
	j.With(func(tx *store.Tx) error {
		err := change(tx)
		j.Add(*r)
		return err
	})
	return j.Commit()
}
