package workspace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/natefinch/atomic"
	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
)

// Module reads the module that was there at load. A newer one might not fit the manifest.
func (p *Plugin) Module() ([]byte, error) {
	if p.fault != nil {
		return nil, p.fault
	}
	for _, path := range []string{config.Path(p.dir, p.file), p.copyPath()} {
		if module, err := p.read(path); err == nil && capabilities.Digest(module) == p.runnable.Digest {
			return module, nil
		}
	}
	return nil, fmt.Errorf(`%s: it cannot be read, or changed after the workspace was loaded; run "toolgate reload"`, p.file)
}

// KeepModule copies the module, so that this version still runs when its files have made way for the next.
func (p *Plugin) KeepModule() error {
	if _, err := os.Stat(p.copyPath()); err == nil || p.runnable.Digest == "" {
		return nil
	}
	module, err := p.Module()
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(p.copyPath()), 0o700)); err != nil {
		return err
	}
	return atomic.WriteFile(p.copyPath(), bytes.NewReader(module))
}

func (p *Plugin) copyPath() string {
	return filepath.Join(p.dir, StateDir, CacheDir, "modules", strings.ReplaceAll(p.runnable.Digest, ":", "-"))
}

func (p *Plugin) read(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf(`%s: it is missing; run "toolgate %s"`, p.file, p.remedy())
	case err == nil && (info.Size() > config.MaxModuleBytes || !info.Mode().IsRegular()):
		return nil, fmt.Errorf("%s: it is not a file, or is larger than the limit of %d bytes", p.file, config.MaxModuleBytes)
	}
	return os.ReadFile(path)
}

// digestModules notes each digest by its file's stamp, so that the next start reads only the modules that changed.
func (w *Workspace) digestModules(dir string) {
	notes := filepath.Join(dir, StateDir, "modules.json")
	var noted map[string]string
	if text, err := os.ReadFile(notes); err == nil && json.Unmarshal(text, &noted) != nil {
		noted = nil
	}
	stamps := make([]string, len(w.Plugins))
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i, p := range w.Plugins {
		readers.Go(func() error {
			path := config.Path(dir, p.file)
			// A file that changed just now could do so again within the same tick of the clock.
			if stamp, changed := stampOf(path); !changed.IsZero() && time.Since(changed) > 2*time.Second {
				stamps[i] = p.Name + " " + stamp
			}
			if p.runnable.Digest = noted[stamps[i]]; p.runnable.Digest == "" {
				var module []byte
				if module, p.fault = p.read(path); p.fault == nil {
					p.runnable.Digest = capabilities.Digest(module)
				}
			}
			return nil
		})
	}
	_ = readers.Wait()
	now := map[string]string{}
	for i, p := range w.Plugins {
		if p.fault != nil {
			w.Warnings = append(w.Warnings, p.fault) // It is not in the report, since policy needs no module.
		} else if stamps[i] != "" {
			now[stamps[i]] = p.runnable.Digest
		}
	}
	if text, err := json.Marshal(now); err == nil && !maps.Equal(now, noted) {
		_ = atomic.WriteFile(notes, bytes.NewReader(text)) // Without it, the next start is only slower.
	}
}
