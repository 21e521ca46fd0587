package query

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/toolgate/toolgate/host/internal/dsn"
	"github.com/toolgate/toolgate/host/internal/secret"
)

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
	address := d.dsn.Text
	if d.dsn.Secret != "" {
		if address, err = p.Secrets.Get(ctx, d.dsn.Secret); err != nil {
			return nil, err
		}
	}
	file, _ := os.Stat(d.File)
	p.mu.Lock()
	defer p.mu.Unlock()
	key := poolKey{d, write}
	old, ok := p.open[key]
	if ok && old.dsn == address && (file == nil && old.file == nil || os.SameFile(file, old.file)) {
		return old.DB, nil
	}
	if db, err = dsn.Open(d.File, address, write, maxRow); err != nil {
		return nil, err
	}
	if ok {
		// Calls that have just been handed it get to start.
		time.AfterFunc(d.timeout, func() { _ = old.Close() })
	} else if p.open == nil {
		p.open = map[poolKey]pool{}
	}
	p.open[key] = pool{db, address, file}
	return db, nil
}

// Close closes every connection.
func (p *Pools) Close() (err error) {
	for _, open := range p.open {
		err = errors.Join(err, open.Close())
	}
	return err
}
