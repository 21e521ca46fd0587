package author

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/host/internal/config"
)

const lookEvery = 150 * time.Millisecond

// A Watcher tells which plugins' source has been saved.
type Watcher struct {
	dir           string
	only          []string
	seen, handled map[string]stamp
}

// A stamp tells whether any of a plugin's source has changed, without reading it.
type stamp struct {
	files  string
	latest time.Time
}

// NewWatcher watches some plugins, or all if none is named, from now on.
func NewWatcher(dir string, only []string) *Watcher {
	w := &Watcher{dir: dir, only: only}
	w.seen = w.look()
	w.handled = maps.Clone(w.seen)
	return w
}

// Stale lists the plugins that were not built after their source was last saved.
func (w *Watcher) Stale() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.seen)), func(name string) bool {
		module, err := os.Stat(filepath.Join(w.dir, config.PluginsDir, name, config.ModuleFile))
		return err == nil && !module.ModTime().Before(w.seen[name].latest)
	})
}

// Next waits until some plugins have changed, and then stayed the same for a moment. It returns nil when ctx ends.
func (w *Watcher) Next(ctx context.Context) (names []string) {
	for names == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(lookEvery):
		}
		now := w.look()
		for name, s := range now {
			if s.files == w.seen[name].files && s.files != w.handled[name].files {
				names, w.handled[name] = append(names, name), s
			}
		}
		w.seen = now
	}
	slices.Sort(names)
	return names
}

func (w *Watcher) look() map[string]stamp {
	stamps := map[string]stamp{}
	for _, name := range Sources(w.dir) {
		if len(w.only) == 0 || slices.Contains(w.only, name) {
			stamps[name] = stampOf(filepath.Join(w.dir, config.PluginsDir, name))
		}
	}
	return stamps
}

func stampOf(folder string) (s stamp) {
	var files strings.Builder
	_ = fs.WalkDir(os.DirFS(folder), ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || file == "." {
			return nil //nolint:nilerr // An editor is replacing it.
		}
		if info, err := entry.Info(); err == nil && !entry.IsDir() && isSource(entry.Name()) {
			if fmt.Fprintln(&files, file, info.Size(), info.ModTime().UnixNano()); info.ModTime().After(s.latest) {
				s.latest = info.ModTime()
			}
		} else if entry.IsDir() && !isSource(entry.Name()) {
			return fs.SkipDir
		}
		return nil
	})
	s.files = files.String()
	return s
}

// isSource is false for what builds and editors write.
func isSource(name string) bool {
	return !strings.ContainsAny(name[:1], ".#") && !strings.HasSuffix(name, "~") &&
		!slices.Contains([]string{"node_modules", "package-lock.json", config.ModuleFile, config.ManifestFile, config.ManifestFile + ".old"}, name)
}
