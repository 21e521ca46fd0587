package ledger

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/toolgate/toolgate/host/internal/store"
)

// A checkpoint stays for every stride of records, so that a rewrite can be placed within one.
const stride = 1024

const signAtOnce = 16 * stride

type signer struct {
	note.Verifier
	key ed25519.PrivateKey
}

func (s signer) Sign(text []byte) ([]byte, error) { return ed25519.Sign(s.key, text), nil }

// sign returns a signed note in the form of c2sp.org/tlog-checkpoint. extension is whole lines.
func (l *Ledger) sign(t *tree, extension string) (string, error) {
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%v\n%s", l.signer.Name(), t.size, t.root(), extension)}, l.signer)
	return string(signed), err
}

// A head is what a checkpoint says.
type head struct {
	size      int64
	root      tlog.Hash
	extension string
}

var errForeign = errors.New("it is not a checkpoint that is signed with this ledger's key")

func openCheckpoint(text string, key note.Verifier) (h head, err error) {
	opened, err := note.Open([]byte(strings.TrimSpace(text)+"\n"), note.VerifierList(key))
	if err != nil {
		return h, errForeign
	}
	lines := strings.SplitN(opened.Text, "\n", 4)
	if len(lines) < 4 || lines[0] != key.Name() {
		return h, errForeign
	}
	h.extension = lines[3]
	if h.size, err = strconv.ParseInt(lines[1], 10, 64); err == nil {
		h.root, err = tlog.ParseHash(lines[2])
	}
	return h, err
}

// latest returns the tree of the last checkpoint, and when that was signed.
func (l *Ledger) latest(from store.Reader) (t *tree, signed int64, _ error) {
	var size int64
	var edge []byte
	var text string
	found, err := store.One(from, []any{&size, &signed, &edge, &text}, "SELECT size, signed, edge, note FROM checkpoints ORDER BY size DESC LIMIT 1")
	if err != nil || !found {
		return &tree{}, 0, err
	}
	var parts []subtree
	_ = json.Unmarshal(edge, &parts) // What it yields is checked against the signature.
	t = treeOf(parts, nil)
	if h, err := openCheckpoint(text, l.signer); err != nil || h.size != size || h.size != t.size || h.root != t.root() {
		return nil, 0, faultf(0, "the stored checkpoint of %d records was changed", size)
	}
	return t, signed, nil
}

// keep returns the change that stores a tree's checkpoint, in place of those that lead up to it.
func (l *Ledger) keep(t *tree, given bool) (change func(*store.Tx) error, text string, _ error) {
	text, signErr := l.sign(t, "")
	edge, err := json.Marshal(t.parts)
	size, kept := t.size, map[bool]int64{true: 1}[given]
	return func(tx *store.Tx) error {
		tx.Later("DELETE FROM checkpoints WHERE size > $1 AND size < $2 AND kept = 0", (size-1)/stride*stride, size)
		tx.Later(`INSERT INTO checkpoints (size, signed, kept, edge, note) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (size) DO UPDATE SET kept = checkpoints.kept | $3`, size, tx.Now().UnixMilli(), kept, string(edge), text)
		return nil
	}, text, errors.Join(signErr, err)
}

// extend adds some records to a tree, and returns the changes that store its checkpoints. It stops at a fault.
func (l *Ledger) extend(from store.Reader, t *tree) (changes []func(*store.Tx) error, _ error) {
	start := t.size
	sign := func() error {
		change, _, err := l.keep(t, false)
		changes = append(changes, change)
		return err
	}
	fault := rows(from, func(r *row) error {
		if r.seq == start {
			t.mark = r.mark
			return nil
		}
		if _, err := l.take(t, r); err != nil || t.size%stride != 0 {
			return err
		}
		return sign()
	}, "WHERE seq >= $1 AND seq > 0 ORDER BY seq LIMIT $2", start, signAtOnce+1)
	if t.size > start {
		if err := sign(); err != nil {
			return nil, err
		}
	}
	return changes, fault
}

// Sign does a short piece of the work of signing new records, unless some process has within the given time. It reports whether more is left.
func (l *Ledger) Sign(unlessWithin time.Duration) (more bool, _ error) {
	var base tlog.Hash
	var changes []func(*store.Tx) error
	fault := l.Snapshot(func(from store.Reader) error {
		t, signed, err := l.latest(from)
		if err != nil || l.Now().Sub(time.UnixMilli(signed)).Abs() < unlessWithin {
			return err
		}
		start := t.size
		base = t.root()
		changes, err = l.extend(from, t)
		more = t.size-start >= signAtOnce
		return err
	})
	if changes == nil {
		return false, fault
	}
	err := l.Write(func(tx *store.Tx) error {
		now, _, err := l.latest(tx)
		if err == nil && now.root() != base {
			return errOvertaken
		}
		for _, change := range changes {
			err = errors.Join(err, change(tx))
		}
		return err
	})
	if errors.Is(err, errOvertaken) {
		return true, nil
	}
	return more, errors.Join(fault, err)
}

func (l *Ledger) signAll() (t *tree, err error) {
	for more := true; more; {
		if more, err = l.Sign(0); err != nil {
			return nil, err
		}
	}
	t, _, err = l.latest(l)
	return t, err
}

// Checkpoint signs all records so far. The ledger can be held to the result for ever, even after pruning.
func (l *Ledger) Checkpoint() (text string, size int64, _ error) {
	t, err := l.signAll()
	if err != nil {
		return "", 0, err
	}
	text, err = l.give(t)
	return text, t.size, err
}

func (l *Ledger) give(t *tree) (string, error) {
	change, text, err := l.keep(t, true)
	if err != nil || t.size == 0 {
		return text, err
	}
	return text, l.Write(change)
}
