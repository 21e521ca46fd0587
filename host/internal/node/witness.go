package node

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"

	"github.com/natefinch/atomic"

	"github.com/toolgate/toolgate/host/internal/backup"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// seen is what the processes of one folder have seen of the store. Losing it loses nothing but a safeguard.
type seen struct {
	backup.Position
	// Version is the last active one that the folder had.
	Version string `json:"version"`
	Shared  bool   `json:"shared"`
}

type witness struct {
	mu   sync.Mutex
	seen seen
}

func seenPath(dir string) string { return filepath.Join(dir, workspace.StateDir, "seen.json") }

func readSeen(dir string) (s seen) {
	if text, err := os.ReadFile(seenPath(dir)); err != nil || json.Unmarshal(text, &s) != nil {
		return seen{}
	}
	return s
}

// locate fails if the store has been set back.
func (s *State) locate() error {
	s.witness.mu.Lock()
	defer s.witness.mu.Unlock()
	now, err := backup.Locate(s.Store, s.place, s.witness.seen.Position)
	if err == nil {
		s.witness.seen.Position = now
	}
	return err
}

// remember saves the store's position and, unless it is "", the version.
func (s *State) remember(version string) error {
	s.witness.mu.Lock()
	now := seen{Position: s.witness.seen.Position, Version: version, Shared: s.Store.Shared()}
	s.witness.mu.Unlock()
	return exclusively(s.dir, func() error {
		before := readSeen(s.dir)
		if before.Epoch == now.Epoch {
			now.Seq, now.Version = max(now.Seq, before.Seq), cmp.Or(version, before.Version)
		}
		text, err := json.Marshal(now)
		if err != nil || now == before {
			return err
		}
		return atomic.WriteFile(seenPath(s.dir), bytes.NewReader(text))
	})
}

// hadVersion reports whether this folder's files were once that version. If they differ now, they are newer.
func (s *State) hadVersion(version string) bool {
	return !s.Store.Shared() || readSeen(s.dir).Version == version
}
