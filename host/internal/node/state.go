package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/toolgate/toolgate/host/internal/backup"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/secret"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// State is a workspace's keys and database. It needs no more of the workspace's files
// than where the store is, so that tokens can be revoked and the ledger read while those are broken.
type State struct {
	Store  *store.Store
	Keys   *keys.Keys
	Ledger *ledger.Ledger
	Inbox  egress.Inbox
	// Stored is the encrypted store of secrets.
	Stored *secret.Stored
	Log    *slog.Logger

	dir, place string
	witness    witness
}

// StatePath returns the path of something in a workspace's state folder, which it creates.
func StatePath(dir, name string) (string, error) {
	state := filepath.Join(dir, workspace.StateDir)
	if err := os.MkdirAll(state, 0o700); err != nil {
		return "", err
	}
	// It may sit in a repository, and holds keys.
	if _, err := os.Stat(filepath.Join(state, ".gitignore")); err != nil {
		if err := os.WriteFile(filepath.Join(state, ".gitignore"), []byte("*\n"), 0o600); err != nil {
			return "", err
		}
	}
	// A folder that was copied or unpacked may have lost its mode.
	return filepath.Join(state, name), os.Chmod(state, 0o700) //nolint:gosec // It is a folder.
}

// exclusively keeps the other processes of a workspace waiting.
func exclusively(dir string, run func() error) error {
	lock := flock.New(filepath.Join(dir, workspace.StateDir, "open.lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	return run()
}

// OpenState opens the state of the workspace in dir, and makes it on first use.
func OpenState(dir string, o Options) (*State, error) {
	s, err := openStore(dir, o, false)
	if err != nil {
		return nil, err
	}
	s.witness.position = s.lastSeen().Position
	if s.Keys, err = keys.Open(s.Store, workspace.RootKeyFile(s.dir)); err == nil {
		s.place, err = s.Store.Place()
	}
	if err == nil {
		s.Ledger, err = s.Keys.Ledger(s.Store)
	}
	// This finds a store that was set back before any write can hide that. Only calls are refused for it.
	if err == nil {
		err = s.locate()
	}
	if err != nil && !errors.Is(err, backup.ErrSetBack) {
		return nil, errors.Join(err, s.Store.Close())
	}
	s.Inbox = egress.Inbox(filepath.Join(s.dir, workspace.StateDir, "inbox.jsonl"))
	s.Stored = &secret.Stored{Store: s.Ledger, Keys: s.Keys, KeyFile: workspace.SecretsKeyFile(s.dir), Apart: os.Getenv(workspace.SecretsKeyVariable) != ""}
	return s, nil
}

// openStore starts no SQLite store in place of one that was used here, unless that is to be anew.
func openStore(dir string, o Options, anew bool) (s *State, err error) {
	if dir, err = workspace.Find(dir); err != nil {
		return nil, err
	}
	file, err := StatePath(dir, workspace.DatabaseFile)
	if err != nil {
		return nil, err
	}
	s = &State{dir: dir, Store: o.Store, Log: cmp.Or(o.Log, slog.Default())}
	if s.Store != nil {
		return s, nil
	}
	report := &config.Report{}
	settings := config.ReadSettings(dir, report)
	address := settings.Store.Text
	if name := settings.Store.Secret; settings.Secrets[name].Env+settings.Secrets[name].File != "" {
		if address, err = secret.New(secret.Sources{Dir: dir, Declared: settings.Secrets}).Get(context.Background(), name); err != nil {
			return nil, settings.Store.Place.Errorf("%v", err)
		}
	}
	last := readSeen(dir).Last
	const startAnew = "or, to go on without its ledger and tokens, delete " + seenFile
	switch _, unused := os.Stat(file); {
	case address != "" && (report.Err() == nil || config.PostgresURL.MatchString(address)):
		if s.Store, err = store.OpenPostgres(address, time.Now); err != nil {
			return nil, fmt.Errorf("%v: %w", settings.Store.Place, err)
		}
	case report.Err() != nil && (unused != nil || cmp.Or(last, store.Local) != store.Local || address != ""):
		return nil, report.Err() // The fault may hide which store is meant.
	case !anew && last == store.Local && unused != nil:
		return nil, store.Missing(file + " is missing; put it back, restore a backup " + startAnew)
	case !anew && last != "" && last != store.Local:
		return nil, store.Missing("this workspace was last used with PostgreSQL; put store back in " + config.SettingsFile + " " + startAnew + " and any " + workspace.DatabaseFile + " beside it")
	default:
		if err := exclusively(dir, func() (err error) {
			s.Store, err = store.OpenSQLite(file, time.Now)
			return err
		}); err != nil {
			return nil, fmt.Errorf("open %s: %w", file, err)
		}
	}
	return s, nil
}

// Restore fills the empty store of the workspace in dir from a backup or, with
// none, makes a store safe that was put back by other means.
func Restore(dir string, o Options, from io.Reader) (_ backup.Voided, err error) {
	s, err := openStore(dir, o, from != nil)
	if err != nil {
		return backup.Voided{}, err
	}
	defer func() { err = errors.Join(err, s.Store.Close()) }()
	defer func() {
		if err == nil {
			err = s.remember("")
		}
	}()
	if from == nil {
		k, err := keys.Open(s.Store, workspace.RootKeyFile(s.dir))
		if err != nil {
			return backup.Voided{}, err
		}
		return backup.InPlace(s.Store, k, s.lastSeen().Position)
	}
	k, err := keys.Read(workspace.RootKeyFile(s.dir))
	if err != nil {
		return backup.Voided{}, fmt.Errorf("a backup needs the root key that it was made under: %w", err)
	}
	return backup.Restore(s.Store, k, s.lastSeen().Position, from)
}

// Close signs the ledger, notes how far the store has come, and closes it.
func (s *State) Close() error {
	if s.locate() == nil {
		// The work is done, and must not be reported as failed.
		_, _ = s.Ledger.Sign(0)
		_ = s.remember("")
	}
	return s.Store.Close()
}
