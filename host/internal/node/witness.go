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

const seenFile = workspace.StateDir + "/seen.json"

// seen is what the processes of one folder have seen of each store, by its name. Losing it loses only safeguards.
type seen struct {
	Last   string              `json:"last"`
	Stores map[string]sighting `json:"stores"`
}

type sighting struct {
	backup.Position
	// Version is the last active one that the folder had.
	Version string `json:"version"`
}

func readSeen(dir string) (s seen) {
	if text, err := os.ReadFile(filepath.Join(dir, seenFile)); err != nil || json.Unmarshal(text, &s) != nil || s.Stores == nil {
		return seen{Stores: map[string]sighting{}}
	}
	return s
}

func (s *State) lastSeen() sighting { return readSeen(s.dir).Stores[s.Store.Name] }

// A witness knows the furthest that the store has come.
type witness struct {
	mu       sync.Mutex
	position backup.Position
}

// locate fails if the store has been set back.
func (s *State) locate() error {
	s.witness.mu.Lock()
	defer s.witness.mu.Unlock()
	now, err := backup.Locate(s.Store, s.place, s.witness.position)
	if err == nil {
		s.witness.position = now
	}
	return err
}

// remember saves the store's position and, unless it is "", the version.
func (s *State) remember(version string) error {
	s.witness.mu.Lock()
	position := s.witness.position
	s.witness.mu.Unlock()
	return exclusively(s.dir, func() error {
		all, name := readSeen(s.dir), s.Store.Name
		now := all.Stores[name]
		if now.Version = cmp.Or(version, now.Version); now.Before(position) {
			now.Position = position
		}
		if now == all.Stores[name] && all.Last == name {
			return nil
		}
		all.Last, all.Stores[name] = name, now
		text, err := json.Marshal(all)
		if err != nil {
			return err
		}
		return atomic.WriteFile(filepath.Join(s.dir, seenFile), bytes.NewReader(text))
	})
}
