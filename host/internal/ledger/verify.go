package ledger

import (
	"bytes"
	"crypto/hmac"
	"encoding/json/v2"
	"fmt"
	"regexp"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/toolgate/toolgate/host/internal/store"
)

// A Fault is evidence that the ledger is not as it was written.
type Fault struct {
	// Seq is the first record that cannot be trusted, or zero if the fault is in none.
	Seq  int64
	text string
}

func (f *Fault) Error() string { return f.text }

func faultf(seq int64, format string, args ...any) *Fault {
	return &Fault{seq, fmt.Sprintf(format, args...)}
}

func edited(seq int64) error { return faultf(seq, "record %d was edited", seq) }

// SetBack is the Fault of a ledger that is known from elsewhere to have lost its end.
func SetBack(last int64) error {
	return faultf(last+1, "the ledger was set back to an earlier state: any records after %d were removed", last)
}

// Verified is what was found whole.
type Verified struct {
	// Last is the number of the latest record. Those up to Pruned are gone or set aside, and those up to Signed are in a checkpoint.
	Last   int64 `json:"last"`
	Pruned int64 `json:"pruned"`
	Signed int64 `json:"signed"`
	// SetAside and Restored are the latest records that tell of such a break in the ledger.
	SetAside int64 `json:"set_aside_at,omitzero"`
	Restored int64 `json:"restored_at,omitzero"`
}

var ownSeq = regexp.MustCompile(`^\{"seq":(\d{1,19}),`)

// add grows a tree by the next record, if vouch knows its leaf.
func (t *tree) add(text []byte, vouch func(tlog.Hash) error) (tlog.Hash, error) {
	seq, leaf := t.size+1, tlog.RecordHash(text)
	placed := bytes.HasPrefix(text, []byte(opening(seq)))
	if !placed && ownSeq.Match(text) {
		return leaf, faultf(seq, "record %d was removed or reordered: record %s is in its place", seq, ownSeq.FindSubmatch(text)[1])
	} else if !placed {
		return leaf, edited(seq)
	} else if err := vouch(leaf); err != nil {
		return leaf, err
	}
	t.grow(subtree{0, leaf})
	return leaf, nil
}

// take is add for a stored record.
func (l *Ledger) take(t *tree, r *row) (leaf tlog.Hash, _ error) {
	switch seq := t.size + 1; {
	case r.seq > seq:
		return leaf, faultf(seq, "record %d was removed", seq)
	case len(r.mark) != macSize+linkSize:
		return leaf, faultf(seq, "record %d has no mark: it was forged, or is from a build that made none", seq)
	}
	return t.add(r.text, func(leaf tlog.Hash) error {
		if !hmac.Equal(r.mark, l.mark(leaf, r, linkTo(r.mark[macSize:]))) {
			return edited(r.seq)
		}
		err := t.leadsTo(r)
		t.mark = r.mark
		return err
	})
}

// leadsTo holds the next record's link to the tree's last record, if both are known.
func (t *tree) leadsTo(r *row) error {
	if t.mark == nil || r.seq != t.size+1 || len(r.mark) < macSize || linkTo(r.mark[macSize:]) == linkTo(t.mark) {
		return nil
	}
	return faultf(t.size, "record %d was replaced, and perhaps some before it: record %d was written after another", t.size, r.seq)
}

// An audit follows a ledger from its start: the subtrees of what was pruned, and then the records, with checkpoints between.
type audit struct {
	Verified
	tree
	key note.Verifier
	// earlier is the auditor's own checkpoint, until the ledger has come to it.
	earlier *head
	// allowed is what the records say was pruned, and prunedRoot the root of what was.
	allowed    head
	prunedRoot tlog.Hash
}

func newAudit(key note.Verifier, earlier string) (*audit, error) {
	a := &audit{key: key}
	if earlier == "" {
		return a, nil
	}
	h, err := openCheckpoint(earlier, key)
	if err != nil {
		return nil, faultf(0, "the given checkpoint cannot be used: %v", err)
	}
	a.earlier = &h
	return a, a.compare()
}

func (a *audit) compare() error {
	h := a.earlier
	switch {
	case h == nil || a.size < h.size:
		return nil
	case a.size > h.size:
		return faultf(0, `the given checkpoint ends at %d, among records that were set aside, or pruned with no note of that checkpoint`, h.size)
	case a.root() != h.root:
		return faultf(0, "the ledger was rewritten: its first %d records are not those of the given checkpoint", h.size)
	}
	a.earlier = nil
	return nil
}

func (a *audit) pruned(s subtree) error {
	if a.size != a.Pruned || !a.grow(s) {
		return faultf(a.size+1, "record %d was removed, and a hash put in its place", a.size+1)
	}
	a.Pruned, a.prunedRoot = a.size, a.root()
	return a.compare()
}

// added follows each record that the tree has taken.
func (a *audit) added(text []byte) error {
	var r Record
	if bytes.Contains(text, []byte(`"stage":"admin"`)) && json.Unmarshal(text, &r) == nil && r.Stage == Admin {
		switch r.Action {
		case asideAction:
			a.SetAside = r.Seq
			fallthrough
		case pruneAction:
			a.allowed = head{size: r.Through, root: r.Root}
		case RestoreAction:
			a.Restored = r.Seq
		}
	}
	return a.compare()
}

func (a *audit) checkpoint(text string) (head, error) {
	h, err := openCheckpoint(text, a.key)
	switch {
	case err != nil:
		return h, faultf(0, "the checkpoint after record %d cannot be trusted: %v", a.size, err)
	case h.size > a.size:
		return h, a.cutShort(h.size)
	case h.size < a.size || h.root != a.root():
		return h, faultf(a.Signed+1, "the ledger was rewritten between records %d and %d: they are not those that were signed", a.Signed+1, a.size)
	}
	a.Signed = a.size
	return h, nil
}

func (a *audit) cutShort(size int64) error {
	return faultf(a.size+1, "record %d was removed, with all after it: a checkpoint has %d records", a.size+1, size)
}

func (a *audit) end() (Verified, error) {
	a.Last = a.size
	switch {
	case a.earlier != nil:
		return a.Verified, a.cutShort(a.earlier.size)
	case a.Pruned != a.allowed.size:
		seq := min(a.Pruned, a.allowed.size) + 1
		return a.Verified, faultf(seq, "record %d was removed: the ledger starts after record %d, and was pruned through %d", seq, a.Pruned, a.allowed.size)
	case a.Pruned > 0 && a.prunedRoot != a.allowed.root:
		return a.Verified, faultf(0, "the hashes that stand for the %d pruned records were changed", a.Pruned)
	}
	return a.Verified, nil
}

// Verify checks the whole ledger as it is now, and that it grew from an earlier checkpoint, if one is given. An error is a *Fault, or a failure of the store.
func (l *Ledger) Verify(earlier string) (Verified, error) {
	a, err := newAudit(l.signer, earlier)
	if err != nil {
		return Verified{}, err
	}
	if err := l.walk(a, func(entry) error { return nil }); err != nil {
		return a.Verified, err
	}
	verified, err := a.end()
	if err == nil {
		_, _, err = l.latest(l) // Signing goes on from there.
	}
	return verified, err
}

// walk takes an audit through the store, and passes on each entry that it has accepted.
func (l *Ledger) walk(a *audit, each func(entry) error) error {
	return l.Snapshot(func(from store.Reader) error {
		stubs, err := prunedParts(from)
		if err != nil {
			return err
		}
		notes, last := map[int64]string{}, int64(0)
		if err := from.Query(func(scan store.Scan) error {
			var text string
			err := scan(&last, &text)
			notes[last] = text
			return err
		}, "SELECT size, note FROM checkpoints ORDER BY size"); err != nil {
			return err
		}
		pass := func(e entry, err error) error {
			if err == nil {
				err = each(e)
			}
			if text, due := notes[a.size]; due && err == nil {
				if _, err = a.checkpoint(text); err == nil {
					err = each(entry{Checkpoint: text})
				}
			}
			return err
		}
		for _, s := range stubs {
			if err := pass(entry{Pruned: &s}, a.pruned(s)); err != nil {
				return err
			}
		}
		err = rows(from, func(r *row) error {
			leaf, err := l.take(&a.tree, r)
			if err == nil {
				err = a.added(r.text)
			}
			return pass(entry{Hash: leaf, Record: r.text}, err)
		}, "WHERE seq > $1 ORDER BY seq", a.size)
		switch {
		case err != nil:
			return err
		case last > a.size:
			return a.cutShort(last)
		case a.SetAside == a.Pruned+1:
			return nil // Those before it stay, unproved.
		}
		return rows(from, func(r *row) error { return faultf(r.seq, "record %d was inserted", r.seq) }, "WHERE seq <= $1 ORDER BY seq LIMIT 1", a.Pruned)
	})
}
