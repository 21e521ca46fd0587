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
	// layout pairs words in a migration with this database's better words for them.
	layout []string
}

// The dialects.
var (
	SQLite = Dialect{goose.DialectSQLite3, []string{"BEGIN IMMEDIATE"}, []string{
		// Each spares every commit a second tree beside the table's own.
		"BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY",
		"/* only its key */", "WITHOUT ROWID",
	}}
	PostgreSQL = Dialect{goose.DialectPostgres, []string{"BEGIN", "LOCK TABLE ledger IN EXCLUSIVE MODE"}, nil}
)

// OpenSQLite opens the database at an absolute path. Processes that may create
// it at the same moment must hold a lock around the call.
func OpenSQLite(path string, now func() time.Time) (*Store, error) {
	db, err := sql.Open("sqlite", SQLiteURL(path, url.Values{"_pragma": {
		"busy_timeout(3000)",
		"journal_mode(WAL)",
		// With less than these, a power cut could undo a commit.
		"synchronous(FULL)",
		"fullfsync(ON)",
		"temp_store(MEMORY)",
		"journal_size_limit(67108864)",
	}}))
	if err != nil {
		return nil, err
	}
	const connections = 8
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return New(db, SQLite, now)
}

// SQLiteURL names the database at an absolute path, for the driver.
func SQLiteURL(path string, options url.Values) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options.Encode()}).String()
}

// A migration's version is its place in the order of names.
//
//go:embed migrations
var migrations embed.FS

func migrate(db *sql.DB, dialect Dialect) error {
	names, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	var steps []*goose.Migration
	for i, name := range names {
		steps = append(steps, goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			script, err := migrations.ReadFile(name)
			if err == nil {
				_, err = tx.ExecContext(ctx, strings.NewReplacer(dialect.layout...).Replace(string(script)))
			}
			return err
		}}, nil))
	}
	provider, err := goose.NewProvider(dialect.goose, db, nil,
		goose.WithGoMigrations(steps...), goose.WithDisableGlobalRegistry(true), goose.WithTableName("schema_version"))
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
