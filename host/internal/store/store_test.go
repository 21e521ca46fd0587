package store_test

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func count(t *testing.T, s *store.Store, query string) (n int) {
	t.Helper()
	_, err := store.One(s, []any{&n}, query)
	testkit.Must(t, err)
	return n
}

func TestWritesShareACommitAndFailAlone(t *testing.T) {
	s := testkit.Database(t, &testkit.Clock{})()
	const writers = 90
	var mu sync.Mutex
	commits := map[time.Time]bool{}
	var started, finished sync.WaitGroup
	started.Add(writers)
	for i := range writers {
		finished.Go(func() {
			started.Done()
			err := s.Write(func(tx *store.Tx) error {
				started.Wait()
				mu.Lock()
				commits[tx.Now()] = true
				mu.Unlock()
				const insert = "INSERT INTO spent (expires, id) VALUES ($1, 'x')"
				switch err := tx.Do(insert, i); {
				case err != nil || i%3 == 0:
					return err
				case i%3 == 1:
					return errors.New("a conflict")
				}
				return tx.Do(insert, i) // The database itself refuses this one.
			})
			if (err == nil) != (i%3 == 0) {
				t.Errorf("write %d gave %v", i, err)
			}
		})
	}
	finished.Wait()
	if kept := count(t, s, "SELECT COUNT(*) FROM spent"); kept != writers/3 || count(t, s, "SELECT COUNT(*) FROM spent WHERE expires % 3 <> 0") != 0 {
		t.Errorf("%d rows were kept", kept)
	}
	if len(commits) > writers/2 {
		t.Errorf("%d writes took %d commits", writers, len(commits))
	}
}

func TestProcessesShareOneSequenceWithNoGaps(t *testing.T) {
	open := testkit.Database(t, &testkit.Clock{})
	stores := []*store.Store{open(), open(), open()}
	var group sync.WaitGroup
	for i := range 60 {
		group.Go(func() {
			journal := ledger.NewJournal(stores[i%3])
			for range 5 {
				journal.Add(ledger.Record{Stage: ledger.Admin, Message: "a\x00\xff"})
			}
			journal.With(func(*store.Tx) error { return errors.New("a conflict") })
			if journal.Commit(ledger.Record{Stage: ledger.Execution}) == nil {
				t.Error("the conflict was lost")
			}
			if err := journal.Commit(); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if rows, last := count(t, stores[0], "SELECT COUNT(*) FROM ledger"), count(t, stores[0], "SELECT MAX(seq) FROM ledger"); rows != 300 || last != 300 {
		t.Errorf("there are %d records, up to seq %d", rows, last)
	}
}

func TestSpentCapabilitiesAreForgottenOnlyOnceExpired(t *testing.T) {
	clock := &testkit.Clock{}
	s := testkit.Database(t, clock)()
	claims := &capabilities.Claims{ID: "one", Expires: clock.Now().Add(capabilities.Lifetime).Unix()}
	spend := func(want error) {
		t.Helper()
		testkit.Must(t, s.Write(once.Sweep))
		if err := s.Write(func(tx *store.Tx) error { return once.Spend(tx, claims) }); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	spend(nil)
	spend(capabilities.ErrReplayed)
	clock.Advance(time.Hour)
	if spend(capabilities.ErrExpired); count(t, s, "SELECT COUNT(*) FROM spent") != 0 {
		t.Error("it is kept for ever")
	}
}

func TestSQLiteIsDurableAndRefusesANewerSchema(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	s, err := store.OpenSQLite(path, time.Now)
	testkit.Must(t, err)
	testkit.Must(t, s.Write(func(tx *store.Tx) error {
		var level int
		if _, err := store.One(tx, []any{&level}, "PRAGMA synchronous"); err != nil || level < 2 {
			t.Errorf("synchronous is %d: %v", level, err)
		}
		return tx.Do("INSERT INTO schema_version (version_id, is_applied) VALUES (99, TRUE)")
	}))
	testkit.Must(t, s.Close())
	if s.Write(func(*store.Tx) error { return nil }) == nil {
		t.Error("a closed store took a write")
	}
	if _, err := store.OpenSQLite(path, time.Now); err == nil || !strings.Contains(err.Error(), "newer Toolgate") {
		t.Errorf("got %v", err)
	}
}

func TestAnOlderDatabaseOpensWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "old.db")
	old, err := store.OpenSQLite(path, time.Now)
	testkit.Must(t, err)
	testkit.Must(t, old.Write(func(tx *store.Tx) error {
		return errors.Join(tx.Do("INSERT INTO ledger VALUES (1, 'c', NULL, 'kept')"),
			tx.Do("DROP TABLE state"), tx.Do("DROP TABLE secrets"), tx.Do("DROP TABLE sinks"), tx.Do("DROP TABLE keys"), tx.Do("DROP TABLE epoch"), tx.Do("DROP TABLE active"), tx.Do("DROP TABLE nodes"), tx.Do("DELETE FROM schema_version WHERE version_id > 1"))
	}))
	testkit.Must(t, old.Close())

	s, err := store.OpenSQLite(path, time.Now)
	testkit.Must(t, err)
	defer s.Close()
	var record string
	if _, err := store.One(s, []any{&record}, "SELECT record FROM ledger WHERE NOT EXISTS (SELECT 1 FROM state, secrets, sinks)"); err != nil || record != "kept" {
		t.Errorf("got %q, %v", record, err)
	}
}
