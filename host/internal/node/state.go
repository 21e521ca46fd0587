package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/secret"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// State is a workspace's keys and database. It opens without the workspace's
// files, so that tokens can be revoked and the ledger read while those are broken.
type State struct {
	Store *store.Store
	Keys  *keys.Keys
	Inbox egress.Inbox
	// Stored is the encrypted store of secrets.
	Stored *secret.Stored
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

// OpenState opens the state of the workspace in dir, and makes it on first use.
func OpenState(dir string, o Options) (*State, error) {
	dir, err := workspace.Find(dir)
	if err != nil {
		return nil, err
	}
	database, err := StatePath(dir, workspace.DatabaseFile)
	if err != nil {
		return nil, err
	}
	beside := func(name string) string { return filepath.Join(filepath.Dir(database), name) }

	// Processes that start together must agree on one key and one schema.
	lock := flock.New(beside("open.lock"))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	// A new key for an old database would make its held writes unrecognisable.
	if _, err := os.Stat(database); errors.Is(err, fs.ErrNotExist) {
		if err := keys.Create(beside(workspace.RootKeyFile)); err != nil {
			return nil, err
		}
	}
	s := &State{Inbox: egress.Inbox(beside("inbox.jsonl"))}
	if s.Keys, err = keys.Open(beside(workspace.RootKeyFile)); err != nil {
		return nil, err
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	if s.Store = o.Store; s.Store == nil {
		if s.Store, err = store.OpenSQLite(database, o.Now); err != nil {
			return nil, fmt.Errorf("open %s: %w", database, err)
		}
	}
	s.Stored = &secret.Stored{Store: s.Store, KeyFile: workspace.SecretsKeyFile(dir)}
	return s, nil
}
