package store_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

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
	var started, finished sync.WaitGroup
	started.Add(writers)
	for i := range writers {
		finished.Go(func() {
			started.Done()
			err := s.Write(func(tx *store.Tx) error {
				started.Wait()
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
	if commits := s.Work().Commits; commits > writers/2 {
		t.Errorf("%d writes took %d commits", writers, commits)
	}
}

func TestProcessesShareOneSequenceWithNoGaps(t *testing.T) {
	open := testkit.Database(t, &testkit.Clock{})
	stores := []*store.Store{open(), open(), open()}
	var group sync.WaitGroup
	for i := range 60 {
		group.Go(func() {
			journal := ledger.NewJournal(testkit.Ledger(t, stores[i%3]))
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

func TestCommitsAreDurable(t *testing.T) {
	query, want := "PRAGMA synchronous", "2"
	open := testkit.Database(t, &testkit.Clock{})
	if testkit.HasPostgres() {
		query, want = "SHOW synchronous_commit", "on"
		open = func() *store.Store { return openPostgres(t, testkit.SeededPostgres(t, "")+"&synchronous_commit=off") }
	}
	s := open()
	testkit.Must(t, s.Write(func(tx *store.Tx) error {
		var level string
		if _, err := store.One(tx, []any{&level}, query); err != nil || level != want {
			t.Errorf("%s gives %s, %v", query, level, err)
		}
		return nil
	}))
	testkit.Must(t, s.Close())
	if s.Write(func(*store.Tx) error { return nil }) == nil {
		t.Error("a closed store took a write")
	}
}

func openPostgres(t testing.TB, address string) *store.Store {
	s, err := store.OpenPostgres(address, time.Now)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// opener is for tests in which opening may fail.
func opener(t *testing.T) func() (*store.Store, error) {
	address, open := filepath.Join(t.TempDir(), "state.db"), store.OpenSQLite
	if testkit.HasPostgres() {
		address, open = testkit.SeededPostgres(t, ""), store.OpenPostgres
	}
	return func() (*store.Store, error) { return open(address, time.Now) }
}

func do(t *testing.T, s *store.Store, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		testkit.Must(t, s.Write(func(tx *store.Tx) error { return tx.Do(statement) }))
	}
}

func TestANewerSchemaIsRefusedAtStartAndWhileRunning(t *testing.T) {
	open := opener(t)
	s, err := open()
	testkit.Must(t, err)
	defer s.Close()
	do(t, s, "INSERT INTO schema_version (version_id, is_applied) VALUES (99, TRUE)")
	_, err = open()
	for _, err := range []error{err, s.Check()} {
		if err == nil || !strings.Contains(err.Error(), "newer Toolgate") {
			t.Errorf("got %v", err)
		}
	}
}

func TestEachOlderDatabaseOpensWhole(t *testing.T) {
	added := [][]string{2: {"state", "secrets"}, 3: {"sinks"}, 4: {"keys", "epoch", "active", "replaced", "nodes"},
		5: {"checkpoints", "pruned", "signers", "revocations", "labels", "counters", "rates", "running"}}
	widened := []string{"ledger DROP mark", "epoch DROP revocations", "state DROP labels", "writes DROP seed", "writes DROP owner", "writes DROP reserved", "active DROP parts"}
	if len(added) != store.Schema+1 {
		t.Fatal("a migration is not tested")
	}
	for version := 1; version < store.Schema; version++ {
		open, later := opener(t), slices.Concat(added[version+1:]...)
		old, err := open()
		testkit.Must(t, err)
		do(t, old, "DROP INDEX writes_unsettled")
		for _, change := range widened {
			do(t, old, "ALTER TABLE "+change)
		}
		do(t, old, "INSERT INTO ledger VALUES (1, 'c', NULL, 'kept')", "INSERT INTO writes VALUES ('k', 'c', 'a', 'c', 'unknown', 1, 2, NULL)", fmt.Sprint("DELETE FROM schema_version WHERE version_id > ", version))
		for _, table := range later {
			do(t, old, "DROP TABLE "+table)
		}
		testkit.Must(t, old.Close())

		s, err := open()
		testkit.Must(t, err)
		if count(t, s, "SELECT COUNT(*) FROM ledger WHERE record = 'kept' AND NOT EXISTS (SELECT 1 FROM "+strings.Join(later, ", ")+")") != 1 {
			t.Errorf("version %d lost its record", version)
		}
		if count(t, s, fmt.Sprint("SELECT COUNT(*) FROM writes WHERE expires = ", store.Never)) != 1 {
			t.Errorf("version %d would forget a write of unknown outcome", version)
		}
		testkit.Must(t, s.Close())
	}
}

func TestNodesMigrateTogether(t *testing.T) {
	address := testkit.SeededPostgres(t, "")
	var group errgroup.Group
	for range 10 {
		group.Go(func() error {
			s, err := store.OpenPostgres(address, time.Now)
			if err != nil {
				return err
			}
			return s.Close()
		})
	}
	testkit.Must(t, group.Wait())
	if s := openPostgres(t, address); count(t, s, "SELECT COUNT(*) FROM schema_version WHERE version_id > 0") != store.Schema || count(t, s, "SELECT COUNT(*) FROM epoch") != 1 {
		t.Error("a migration ran twice")
	}
}

func TestTheClockIsTheDatabases(t *testing.T) {
	for _, skew := range []time.Duration{time.Hour, -time.Hour} {
		s := openPostgres(t, testkit.SeededPostgres(t, fmt.Sprintf(
			"CREATE FUNCTION clock_timestamp() RETURNS timestamptz AS $$ SELECT pg_catalog.clock_timestamp() + '%v hours' $$ LANGUAGE SQL", skew.Hours())))
		if off := time.Until(s.Now()) - skew; off.Abs() > time.Minute {
			t.Errorf("with the database %v ahead, the clock is %v off", skew, off)
		}
	}
}

func TestAFailedWriteLeavesNoAppendedRowAndNoGap(t *testing.T) {
	s := testkit.Database(t, &testkit.Clock{})()
	table := &store.Table{Name: "ledger", Columns: []string{"seq", "correlation", "record"}}
	var group sync.WaitGroup
	for i := range 600 {
		group.Go(func() {
			_ = s.Write(func(tx *store.Tx) error {
				seq, _, err := tx.Next(table)
				if tx.Append(table, seq, "c", fmt.Sprint(i%2)); i%2 == 1 {
					return errors.New("a conflict")
				}
				return err
			})
		})
	}
	group.Wait()
	if rows, last := count(t, s, "SELECT COUNT(*) FROM ledger WHERE record = '0'"), count(t, s, "SELECT MAX(seq) FROM ledger"); rows != 300 || last != 300 {
		t.Errorf("there are %d records, up to seq %d", rows, last)
	}
}

func TestABacklogExpiresInParts(t *testing.T) {
	s := testkit.Database(t, &testkit.Clock{})()
	do(t, s, "INSERT INTO spent WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100100) SELECT i, '' FROM n")
	for _, want := range []int{99, 0} {
		if testkit.Must(t, s.Write(once.Sweep)); count(t, s, "SELECT COUNT(*) FROM spent") != want {
			t.Errorf("a sweep did not leave %d", want)
		}
	}
}

// Each write is a random mix of statements that wait and that are sent, and may fail after any.
func TestABatchKeepsExactlyTheWritesThatSucceed(t *testing.T) {
	s := testkit.Database(t, &testkit.Clock{})()
	const insert = "INSERT INTO spent (expires, id) VALUES ($1, $2)"
	var group sync.WaitGroup
	var want atomic.Int64
	for i := range 500 {
		group.Go(func() {
			random, rows := rand.New(rand.NewPCG(7, uint64(i))), 0
			err := s.Write(func(tx *store.Tx) error {
				for {
					var seen int
					switch random.IntN(8) {
					case 0, 1:
						return nil
					case 2:
						return errors.New("a conflict")
					case 3:
						if rows > 0 {
							_ = tx.Do(insert, i, "0") // The database refuses it.
							return nil
						}
					case 4:
						if _, err := store.One(tx, []any{&seen}, "SELECT COUNT(*) FROM spent WHERE expires = $1", i); err != nil || seen != rows {
							t.Errorf("a write sees %d of its %d rows: %v", seen, rows, err)
						}
					case 5:
						return tx.Query(func(store.Scan) error { return errors.New("declined") }, "SELECT 1 UNION SELECT 2")
					default:
						tx.Later(insert, i, fmt.Sprint(rows))
						rows++
					}
				}
			})
			if err == nil {
				want.Add(int64(rows))
			} else if kept := count(t, s, fmt.Sprint("SELECT COUNT(*) FROM spent WHERE expires = ", i)); kept > 0 {
				t.Errorf("%d rows are kept after %v", kept, err)
			}
		})
	}
	group.Wait()
	if kept := count(t, s, "SELECT COUNT(*) FROM spent"); kept != int(want.Load()) || kept == 0 || s.Work().Failures > 0 {
		t.Errorf("%d rows of %d are kept, after %+v", kept, want.Load(), s.Work())
	}
	if s.Write(func(tx *store.Tx) error {
		tx.Later(insert, -1, "")
		tx.Later(insert, -1, "")
		return nil
	}) == nil || count(t, s, "SELECT COUNT(*) FROM spent WHERE expires < 0") > 0 {
		t.Error("the failure of a statement that waited is lost")
	}
}

func TestLargeWritesDoNotShareACommit(t *testing.T) {
	s := testkit.Database(t, &testkit.Clock{})()
	var group sync.WaitGroup
	for i := range 6 {
		group.Go(func() {
			if err := s.Write(func(tx *store.Tx) error {
				tx.Later("INSERT INTO secrets VALUES ($1, 0, $2)", fmt.Sprint(i), make([]byte, 4<<20))
				return nil
			}); err != nil {
				t.Error(err)
			}
		})
	}
	if group.Wait(); s.Work().Commits != 6 {
		t.Errorf("got %+v", s.Work())
	}
}

func TestNoWriteRunsAtATimeBeforeOneThatItsCallerSaw(t *testing.T) {
	clock := &testkit.Clock{}
	s := testkit.Database(t, clock)()
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() {
			for range 50 {
				seen := s.Now()
				clock.Advance(-time.Millisecond)
				_ = s.Write(func(tx *store.Tx) error {
					if tx.Now().Before(seen) {
						t.Errorf("%v came after %v", tx.Now(), seen)
					}
					return nil
				})
			}
		})
	}
	group.Wait()
}

func TestFaultsInAnAddressAreNamedWithoutItsPassword(t *testing.T) {
	faults := map[string]string{
		"postgres://u:s3cret@127.0.0.1:1/d?sslmode=verify_full&password=s3cret": "sslmode",
		"postgres://u:s3cr@t/s3cret@127.0.0.1:1/d":                              "% escapes",
		"postgres://u:s3cret/@127.0.0.1:1/d":                                    "% escapes",
		"postgres://u:s3cret@127.0.0.1:1/d":                                     "refused",
	}
	if testkit.HasPostgres() {
		faults[os.Getenv("TOOLGATE_TEST_POSTGRES")+"&search_path=absent"] = "create it"
	}
	for address, want := range faults {
		if _, err := store.OpenPostgres(address, time.Now); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "s3cr") {
			t.Errorf("%s gives %v", address, err)
		}
	}
}
