// Package dsn opens the databases that the operator names.
package dsn

import (
	"database/sql"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/toolgate/toolgate/host/internal/store"
)

const maxConnections = 8

// File checks a DSN, and returns its SQLite file, or "" if it is PostgreSQL's.
func File(dsn string) (string, error) {
	file, ok := strings.CutPrefix(dsn, "sqlite:")
	if !ok {
		// The parser's error would repeat the DSN, which may have a password.
		if _, err := pgx.ParseConfig(dsn); err != nil || dsn == "" {
			return "", errors.New("write dsn as in sqlite:inventory.db, postgres://user@host/database or {secret: NAME}")
		}
		return "", nil
	}
	if strings.HasPrefix(file, "//") || strings.HasPrefix(file, ":") || strings.HasPrefix(file, "file:") || strings.Contains(file, "?") || file == "" {
		return "", errors.New("after sqlite: comes a file's path and nothing else, as in sqlite:inventory.db")
	}
	return file, nil
}

// CheckPublic refuses a DSN that must not be written in the settings.
func CheckPublic(dsn string) error {
	if Password(dsn) != "" {
		return errors.New("this dsn has a password; make all of it a secret, and write dsn: {secret: NAME}")
	}
	return nil
}

// statesPassword keeps a password that the environment supplies from counting.
var statesPassword = regexp.MustCompile(`^postgres(ql)?://[^@]*:[^@]*@|\bpassword\s*=`)

// Password returns the password in a PostgreSQL DSN, or "".
func Password(dsn string) string {
	if statesPassword.MatchString(dsn) {
		if settings, err := pgconn.ParseConfig(dsn); err == nil {
			return settings.Password
		}
	}
	return ""
}

// Open returns the SQLite database at an absolute path or, with none, the PostgreSQL one at dsn.
func Open(file, dsn string, write bool, maxRow int) (db *sql.DB, err error) {
	connections := maxConnections
	if file == "" {
		settings, err := pgx.ParseConfig(dsn)
		if err != nil {
			return nil, errors.New("its secret is not a PostgreSQL DSN, such as postgres://user:password@host/database")
		}
		settings.MaxProtocolMessageBodyLen = maxRow
		db = stdlib.OpenDB(*settings)
	} else {
		// Neither mode makes a file that is missing. The statement's timeout ends the wait for a lock.
		options := url.Values{"mode": {"ro"}, "_pragma": {"busy_timeout(3600000)", "foreign_keys(ON)"}}
		if write {
			options["mode"], options["_txlock"], connections = []string{"rw"}, []string{"immediate"}, 1
		}
		if db, err = sql.Open("sqlite", store.SQLiteURL(file, options)); err != nil {
			return nil, err
		}
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	// A server that moved is found within this time.
	db.SetConnMaxLifetime(time.Minute)
	return db, nil
}
