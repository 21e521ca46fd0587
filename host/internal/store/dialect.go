package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // The driver.
)

// A Dialect is all that differs between databases. Every other statement is
// written once, in SQL that both run.
type Dialect struct {
	goose goose.Dialect
	// begin starts a transaction that excludes every other writer.
	begin []string
}

// The dialects.
var (
	SQLite     = Dialect{goose.DialectSQLite3, []string{"BEGIN IMMEDIATE"}}
	PostgreSQL = Dialect{goose.DialectPostgres, []string{"BEGIN", "LOCK TABLE ledger IN EXCLUSIVE MODE"}}
)

// OpenSQLite opens the database at an absolute path. Processes that may create
// it at the same moment must hold a lock around the call.
func OpenSQLite(path string, now func() time.Time) (*Store, error) {
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: url.Values{"_pragma": {
		"busy_timeout(3000)",
		"journal_mode(WAL)",
		// With less than these, a power cut could undo a commit.
		"synchronous(FULL)",
		"fullfsync(ON)",
		"temp_store(MEMORY)",
		"journal_size_limit(67108864)",
	}}.Encode()}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, err
	}
	const connections = 8
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return New(db, SQLite, now)
}

//go:embed migrations
var migrations embed.FS

func migrate(db *sql.DB, dialect Dialect) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect.goose, db, files, goose.WithDisableGlobalRegistry(true), goose.WithTableName("schema_version"))
	if err != nil {
		return err
	}
	ctx := context.Background()
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err == nil && stored > known {
		return fmt.Errorf("its schema is version %d, and this release knows up to %d; use a newer Toolgate", stored, known)
	}
	return err
}
