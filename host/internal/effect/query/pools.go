package query

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/toolgate/toolgate/host/internal/secret"
	"github.com/toolgate/toolgate/host/internal/store"
)

const maxConnections = 8

// Pools holds the connections that calls share. No two plugins share one, so
// that one plugin's slow queries keep no other waiting.
type Pools struct {
	Secrets *secret.Secrets

	mu   sync.Mutex
	open map[poolKey]pool
}

type poolKey struct {
	database *Database
	write    bool
}

type pool struct {
	*sql.DB
	dsn  string
	file fs.FileInfo
}

// get looks at the DSN and the file each time, so that a rotated password or a replaced database is picked up.
func (p *Pools) get(ctx context.Context, d *Database, write bool, maxRow int) (db *sql.DB, err error) {
	dsn := d.dsn.Text
	if d.dsn.Secret != "" {
		if dsn, err = p.Secrets.Get(ctx, d.dsn.Secret); err != nil {
			return nil, err
		}
	}
	file, _ := os.Stat(d.File)
	p.mu.Lock()
	defer p.mu.Unlock()
	key := poolKey{d, write}
	old, ok := p.open[key]
	if ok && old.dsn == dsn && (file == nil && old.file == nil || os.SameFile(file, old.file)) {
		return old.DB, nil
	}
	if db, err = d.connect(dsn, write, maxRow); err != nil {
		return nil, err
	}
	if ok {
		// Calls that have just been handed it get to start.
		time.AfterFunc(d.timeout, func() { _ = old.Close() })
	} else if p.open == nil {
		p.open = map[poolKey]pool{}
	}
	p.open[key] = pool{db, dsn, file}
	return db, nil
}

func (d *Database) connect(dsn string, write bool, maxRow int) (db *sql.DB, err error) {
	connections := maxConnections
	if d.File == "" {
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
		if db, err = sql.Open("sqlite", store.SQLiteURL(d.File, options)); err != nil {
			return nil, err
		}
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	// A server that moved is found within this time.
	db.SetConnMaxLifetime(time.Minute)
	return db, nil
}

// Close closes every connection.
func (p *Pools) Close() (err error) {
	for _, open := range p.open {
		err = errors.Join(err, open.Close())
	}
	return err
}
