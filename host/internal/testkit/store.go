package testkit

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/toolgate/toolgate/host/internal/store"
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
	path := filepath.Join(t.TempDir(), "a #1?.db")
	connect := func() (*store.Store, error) { return store.OpenSQLite(path, clock.Now) }
	if address := os.Getenv("TOOLGATE_TEST_POSTGRES"); address != "" {
		settings := newSchema(t, address)
		connect = func() (*store.Store, error) {
			db := stdlib.OpenDB(*settings)
			db.SetMaxOpenConns(8)
			return store.New(db, store.PostgreSQL, clock.Now)
		}
	}
	return func() *store.Store {
		s, err := connect()
		Must(t, err)
		t.Cleanup(func() { _ = s.Close() })
		return s
	}
}

func newSchema(t testing.TB, address string) *pgx.ConnConfig {
	settings, err := pgx.ParseConfig(address)
	Must(t, err)
	ctx, name := context.Background(), "test_"+strings.ToLower(rand.Text())
	admin, err := pgx.ConnectConfig(ctx, settings.Copy())
	Must(t, err)
	_, err = admin.Exec(ctx, "CREATE SCHEMA "+name)
	Must(t, err)
	t.Cleanup(func() {
		_, err := admin.Exec(ctx, "DROP SCHEMA "+name+" CASCADE")
		Must(t, err)
		Must(t, admin.Close(ctx))
	})
	settings.RuntimeParams["search_path"] = name
	return settings
}
