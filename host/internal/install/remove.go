package install

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// Removed says what became of a plugin's files.
type Removed struct {
	Plugin string `json:"plugin"`
	// Kept is where its folder went, unless a registry has the same.
	Kept string `json:"kept,omitempty"`
	// Note is set if its grants could not be turned into comments.
	Note string `json:"note,omitempty"`
}

// Remove takes a plugin out of the workspace, with its grants, so that no later one of that name has them.
func Remove(dir, name string) (*Removed, error) {
	s, err := readState(dir)
	if err != nil {
		return nil, err
	}
	pin, pinned := s.lock.Plugins[name]
	present := workspace.PluginNames(dir)
	if !pinned && !slices.Contains(present, name) {
		return nil, fmt.Errorf("there is no plugin %q%s", name, config.Choices(name, present))
	}
	removed := &Removed{Plugin: name}
	settings, err := config.CommentOut(config.SettingsFile, s.text, "plugins", name)
	if err != nil {
		settings, removed.Note = s.text, err.Error()
	}
	// Removing a plugin may be what mends a workspace, so only a new fault counts.
	if _, fault := workspace.Try(dir, settings, name, nil); fault != nil {
		if _, before := workspace.Load(dir); before == nil {
			return nil, fmt.Errorf("nothing was changed, since the workspace would not load:\n%w", fault)
		}
	}
	return removed, s.exclusively(func() error {
		if slices.Contains(present, name) {
			kept := filepath.Join(config.PluginsDir, ".removed", name+time.Now().UTC().Format("-20060102-150405.000"))
			found, err := s.installed(name)
			disposable, path := err == nil && found.intact && pin.Digest != "", filepath.Join(dir, kept)
			if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.Rename(s.folder(name), path)); err != nil {
				return err
			}
			if !disposable || os.RemoveAll(path) != nil {
				removed.Kept = kept
			}
			_ = os.Remove(filepath.Dir(path)) // Only if it is empty.
		}
		if pinned {
			return errors.Join(s.writeSettings(settings), s.pin(name, config.Pin{}, false))
		}
		return s.writeSettings(settings)
	})
}
