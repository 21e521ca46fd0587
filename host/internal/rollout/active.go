// Package rollout keeps which version of the workspace is active, and which nodes follow it.
package rollout

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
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

// Contents are digests of a version, by name.
type Contents struct {
	// Revisions has each plugin as the sandbox takes it, and Parts all that a record of a change names.
	Revisions, Parts map[string]string
}

// ActiveContents returns those of the active version.
func ActiveContents(r store.Reader) (c Contents, _ error) {
	var revisions, parts []byte
	if _, err := store.One(r, []any{&revisions, &parts}, "SELECT plugins, parts FROM active"); err != nil {
		return c, err
	}
	err := errors.Join(json.Unmarshal(revisions, &c.Revisions), json.Unmarshal(parts, &c.Parts))
	return c, err
}

// Activate replaces a version, which must have been read before the files of
// the next were: then a slow process cannot bring old files back.
func Activate(l *ledger.Ledger, from, to string, contents Contents) error {
	revisions, revisionsErr := json.Marshal(contents.Revisions)
	parts, partsErr := json.Marshal(contents.Parts)
	if err := errors.Join(revisionsErr, partsErr); err != nil || from == to {
		return err
	}
	journal := ledger.NewJournal(l)
	journal.With(func(tx *store.Tx) error {
		switch now, err := Active(tx); {
		case err != nil || now == to:
			return err
		case now != from:
			return ErrOvertaken
		case from != None:
			before, err := ActiveContents(tx)
			if err != nil {
				return err
			}
			// A sink takes records of a modest size.
			const perRecord = 100
			for changes := changesOf(before.Parts, contents.Parts); ; changes = changes[perRecord:] {
				journal.Add(ledger.Record{Stage: ledger.Admin, Action: "reload", Version: to, Message: "in place of " + from, Changes: changes[:min(perRecord, len(changes))]})
				if len(changes) <= perRecord {
					break
				}
			}
			tx.Later("INSERT INTO replaced (version) VALUES ($1) ON CONFLICT DO NOTHING", from)
			tx.Later("UPDATE active SET changed = $1", tx.Now().UnixMilli())
		}
		return tx.Do("UPDATE active SET version = $1, plugins = $2, parts = $3", to, string(revisions), string(parts))
	})
	return journal.Commit()
}

func changesOf(before, after map[string]string) (changes []ledger.Change) {
	all := map[string]string{}
	maps.Copy(all, before)
	maps.Copy(all, after)
	for _, part := range slices.Sorted(maps.Keys(all)) {
		if before[part] != after[part] {
			changes = append(changes, ledger.Change{Part: part, From: before[part], To: after[part]})
		}
	}
	return changes
}

// Suspend leaves no version active.
func Suspend(tx *store.Tx) error {
	tx.Later("INSERT INTO replaced (version) SELECT version FROM active WHERE TRUE ON CONFLICT DO NOTHING")
	return tx.Do("UPDATE active SET version = $1", Restored)
}
