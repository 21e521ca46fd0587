package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/pressly/goose/v3"
)

//go:embed migrations
var migrations embed.FS

// A migration's version is its place in the order of names.
var steps, _ = fs.Glob(migrations, "migrations/*.sql")

// Schema is the version that this release reads and writes.
var Schema = len(steps)

// schema returns the database's version, and fails if that is a later one.
func (s *Store) schema() (version int, err error) {
	if _, err = One(s, []any{&version}, "SELECT MAX(version_id) FROM schema_version"); version > Schema {
		err = fmt.Errorf("the store's schema is version %d, and this release knows up to %d; use a newer Toolgate", version, Schema)
	}
	return version, err
}

func (s *Store) migrate() error {
	// A new database has no table to answer from.
	if version, err := s.schema(); version >= Schema || errors.Is(err, errSilent) {
		return err
	}
	ctx := context.Background()
	if s.dialect.exclude != "" {
		turn, err := s.db.BeginTx(ctx, nil)
		if err != nil {
			return failure(err)
		}
		defer func() { _ = turn.Rollback() }()
		if _, err := turn.ExecContext(ctx, s.dialect.exclude); err != nil {
			return failure(err)
		}
	}
	var all []*goose.Migration
	for i, name := range steps {
		all = append(all, goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			script, err := migrations.ReadFile(name)
			if err == nil {
				_, err = tx.ExecContext(ctx, strings.NewReplacer(s.dialect.layout...).Replace(string(script)))
			}
			return err
		}}, nil))
	}
	provider, err := goose.NewProvider(s.dialect.goose, s.db, nil,
		goose.WithGoMigrations(all...), goose.WithDisableGlobalRegistry(true), goose.WithTableName("schema_version"))
	if err == nil {
		_, err = provider.Up(ctx)
	}
	return failure(err)
}
