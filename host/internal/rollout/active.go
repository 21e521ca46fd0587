// Package rollout keeps which version of the workspace is active, and which nodes follow it.
package rollout

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
)

// Lease is how long a node trusts that it has the active version. So after
// that long, no call anywhere begins under the one before.
const Lease = 500 * time.Millisecond

// These stand for no version.
const (
	// None is a new store's. The first process to start replaces it.
	None = ""
	// Restored is a restored store's. Only a reload replaces it.
	Restored = "none, after a restore"
)

// ErrOvertaken is the error for a change to a version that is no longer the active one.
var ErrOvertaken = errors.New("another version became active meanwhile; try again")

// Active returns the active version.
func Active(r store.Reader) (version string, err error) {
	_, err = store.One(r, []any{&version}, "SELECT version FROM active")
	return version, err
}

// ChangedWithin reports whether a version has been replaced lately.
func ChangedWithin(r store.Reader, span time.Duration) (bool, error) {
	return store.One(r, []any{new(int64)}, "SELECT changed FROM active WHERE changed > $1", r.Now().Add(-span).UnixMilli())
}

// WasActive reports whether a version has ever been replaced.
func WasActive(r store.Reader, version string) (bool, error) {
	return store.One(r, []any{&version}, "SELECT version FROM replaced WHERE version = $1", version)
}

// Revisions returns a digest for each plugin of the active version.
func Revisions(r store.Reader) (revisions map[string]string, _ error) {
	var encoded []byte
	if _, err := store.One(r, []any{&encoded}, "SELECT plugins FROM active"); err != nil {
		return nil, err
	}
	return revisions, json.Unmarshal(encoded, &revisions)
}

// Activate replaces a version, which must have been read before the files of
// the next were: then a slow process cannot bring old files back.
func Activate(s *store.Store, from, to string, revisions map[string]string) error {
	encoded, err := json.Marshal(revisions)
	if err != nil || from == to {
		return err
	}
	journal := ledger.NewJournal(s)
	journal.With(func(tx *store.Tx) error {
		switch now, err := Active(tx); {
		case err != nil || now == to:
			return err
		case now != from:
			return ErrOvertaken
		case from != None:
			journal.Add(ledger.Record{Stage: ledger.Admin, Action: "reload", Version: to, Message: "in place of " + from})
			tx.Later("INSERT INTO replaced (version) VALUES ($1) ON CONFLICT DO NOTHING", from)
			tx.Later("UPDATE active SET changed = $1", tx.Now().UnixMilli())
		}
		return tx.Do("UPDATE active SET version = $1, plugins = $2", to, string(encoded))
	})
	return journal.Commit()
}

// Suspend leaves no version active.
func Suspend(tx *store.Tx) error {
	tx.Later("INSERT INTO replaced (version) SELECT version FROM active WHERE TRUE ON CONFLICT DO NOTHING")
	return tx.Do("UPDATE active SET version = $1", Restored)
}
