package testkit

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// A Clock is the real time, plus however far a test has moved it.
type Clock struct{ ahead atomic.Int64 }

// Now returns the time.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Advance moves the clock.
func (c *Clock) Advance(d time.Duration) { c.ahead.Add(int64(d)) }

// Database makes an empty database, and returns a function that opens it, as
// often as there are processes to play. It is SQLite, unless
// TOOLGATE_TEST_POSTGRES has the address of a PostgreSQL server.
func Database(t testing.TB, clock *Clock) (open func() *store.Store) {
	t.Helper()
	address, connect := filepath.Join(t.TempDir(), "a #1?.db"), store.OpenSQLite
	if HasPostgres() {
		address, connect = SeededPostgres(t, ""), store.OpenPostgres
	}
	return func() *store.Store {
		s, err := connect(address, clock.Now)
		Must(t, err)
		t.Cleanup(func() { _ = s.Close() })
		return s
	}
}

const storeFile = workspace.StateDir + "/test-store"

// StoreOf opens the PostgreSQL schema that Bare made for a workspace. It returns
// nil if there is none, or if the settings name a store.
func StoreOf(dir string) *store.Store {
	address, err := os.ReadFile(filepath.Join(dir, storeFile))
	if err != nil || config.ReadSettings(dir, &config.Report{}).Store.Place.File != "" {
		return nil
	}
	s, err := store.OpenPostgres(string(address), time.Now)
	if err != nil {
		panic(err)
	}
	return s
}

// HasPostgres reports whether the tests are to run on PostgreSQL.
func HasPostgres() bool { return os.Getenv("TOOLGATE_TEST_POSTGRES") != "" }

// SeededPostgres runs a script in a schema of its own, and returns the DSN.
// It skips the test unless TOOLGATE_TEST_POSTGRES is set.
func SeededPostgres(t testing.TB, script string) (dsn string) {
	t.Helper()
	if !HasPostgres() {
		t.Skip("TOOLGATE_TEST_POSTGRES is not set")
	}
	u, err := url.Parse(os.Getenv("TOOLGATE_TEST_POSTGRES"))
	Must(t, err)
	query, schema := u.Query(), "test_"+strings.ToLower(rand.Text())
	query.Set("search_path", schema+",pg_catalog")
	u.RawQuery = query.Encode()
	RunSQL(t, u.String(), "CREATE SCHEMA "+schema+";"+script)
	t.Cleanup(func() { RunSQL(t, u.String(), "DROP SCHEMA "+schema+" CASCADE") })
	return u.String()
}

// RunSQL runs a script in PostgreSQL.
func RunSQL(t testing.TB, dsn, script string) {
	t.Helper()
	ctx := context.Background()
	session, err := pgx.Connect(ctx, dsn)
	Must(t, err)
	defer session.Close(ctx)
	_, err = session.Exec(ctx, script)
	Must(t, err)
}

// RootKey is one that tests share.
const RootKey = "5d1f0c8e7b6a49382716f5e4d3c2b1a09f8e7d6c5b4a39281706f5e4d3c2b1a0"

// Keys returns those of RootKey.
func Keys(t testing.TB) *keys.Keys {
	t.Helper()
	file := filepath.Join(t.TempDir(), "root.key")
	Must(t, os.WriteFile(file, []byte(RootKey), 0o600))
	k, err := keys.Read(file)
	Must(t, err)
	return k
}

// Ledger returns that of a store, under RootKey.
func Ledger(t testing.TB, s *store.Store) *ledger.Ledger {
	t.Helper()
	l, err := Keys(t).Ledger(s)
	Must(t, err)
	return l
}
