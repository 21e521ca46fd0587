package install

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// After each step of a change the workspace loads, with the old plugin or the new one whole, or
// for an instant with neither. Each step is a rename within one folder, and so on one file system.

// ErrOvertaken is the error of a change to files that are no longer as it found them.
var ErrOvertaken = errors.New("the workspace's files changed in the meantime, so nothing was done; run this again")

func (s *state) exclusively(change func() error) error {
	path, err := node.StatePath(s.dir, "install.lock")
	if err != nil {
		return err
	}
	lock := flock.New(path)
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	if !maps.Equal(s.stamps, workspace.Stamp(s.dir, nil)) {
		return ErrOvertaken
	}
	return change()
}

func (s *state) put(name string, pin config.Pin, module, manifest, settings []byte) error {
	return s.exclusively(func() error {
		old, err := s.installed(name)
		if err := errors.Join(err, os.MkdirAll(s.folder(""), 0o755)); err != nil { //nolint:gosec // Plugins are no secret.
			return err
		}
		scratch, err := os.MkdirTemp(s.folder(""), ".add-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		staged, replaced := filepath.Join(scratch, "new"), filepath.Join(scratch, "old")
		if err := errors.Join(os.Mkdir(staged, 0o755), //nolint:gosec // Plugins are no secret.
			replaceFile(filepath.Join(staged, config.ModuleFile), module), replaceFile(filepath.Join(staged, config.ManifestFile), manifest)); err != nil {
			return err
		}
		meanwhile := pin
		if old.there && old.Manifest != "" {
			meanwhile.Replacing = &old.Files
		}
		was, pinned := s.lock.Plugins[name]
		if err := s.pin(name, meanwhile, true); err != nil {
			return err
		}
		if err := os.Rename(s.folder(name), replaced); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return errors.Join(err, s.pin(name, was, pinned))
		}
		if err := os.Rename(staged, s.folder(name)); err != nil {
			return errors.Join(err, os.Rename(replaced, s.folder(name)), s.pin(name, was, pinned))
		}
		if err := errors.Join(s.pin(name, pin, true), s.writeSettings(settings)); err != nil {
			return fmt.Errorf("%s is installed, but may lack the grants that you confirmed; run this again: %w", name, err)
		}
		return nil
	})
}

func (s *state) pin(name string, pin config.Pin, keep bool) error {
	if s.lock.Plugins[name] = pin; !keep {
		delete(s.lock.Plugins, name)
	}
	text, err := config.Write(`Written by "toolgate add". Keep it with the plugins, which do not load without it.`, s.lock)
	if err != nil {
		return err
	}
	return replaceFile(config.Path(s.dir, config.LockFile), text)
}

func (s *state) writeSettings(text []byte) error {
	if bytes.Equal(text, s.text) {
		return nil
	}
	path := config.Path(s.dir, config.SettingsFile)
	if saved, _ := os.ReadFile(path); bytes.Contains(saved, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	return replaceFile(path, text)
}

// replaceFile keeps the mode of a file that is there, and a link to it.
func replaceFile(path string, content []byte) error {
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		return atomic.WriteFile(target, bytes.NewReader(content))
	}
	return cmp.Or(atomic.WriteFile(path, bytes.NewReader(content)), os.Chmod(path, 0o644)) //nolint:gosec // These files are no secret.
}
