package store

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // The driver.
)

// Local is the Name of a SQLite store.
const Local = "sqlite"

var sqlite = dialect{
	goose: goose.DialectSQLite3,
	begin: "BEGIN IMMEDIATE",
	layout: []string{
		// Each spares every commit a second tree beside the table's own.
		"BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY",
		"/* only its key */", "WITHOUT ROWID",
	},
	// The driver binds parameters in quadratic time.
	rowsPerInsert: 8,
}

// OpenSQLite opens the database at an absolute path. Processes that may create
// or migrate it at the same moment must hold a lock around the call.
func OpenSQLite(path string, now func() time.Time) (*Store, error) {
	// Only this makes the file: a later connection must not make another in place of one that is gone.
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		// A new database would wipe that log, which has the latest commits.
		if _, err := os.Stat(path + "-wal"); err == nil {
			return nil, Missing("it is missing, though its -wal file is there; put it back, or move that away too")
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return nil, failure(err)
		}
	}
	db, err := sql.Open("sqlite", SQLiteURL(path, url.Values{"mode": {"rw"}, "_pragma": {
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
	return start(Local, db, &sqlite, now, func() func() error { return staying(path, path+"-wal") })
}

// staying notices the loss of a file, to which SQLite would go on writing.
func staying(paths ...string) func() error {
	opened := map[string]os.FileInfo{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			opened[path] = info
		}
	}
	return func() error {
		for path, was := range opened {
			if is, _ := os.Stat(path); !os.SameFile(was, is) {
				return fmt.Errorf("%s was removed or replaced; put it back, or restart the host", path)
			}
		}
		return nil
	}
}

// SQLiteURL names the database at an absolute path, for the driver.
func SQLiteURL(path string, options url.Values) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options.Encode()}).String()
}
