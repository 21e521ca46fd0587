package install

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/discover"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// A state is the workspace's files as a change found them.
type state struct {
	dir    string
	stamps workspace.Stamps
	// text is that of the settings, or nil.
	text     []byte
	settings *config.Settings
	lock     *config.Lock
}

func readState(dir string) (*state, error) {
	s, report := &state{dir: dir, stamps: workspace.Stamp(dir, nil)}, &config.Report{}
	var err error
	if s.text, err = config.ReadYAMLText(dir, config.SettingsFile); !errors.Is(err, fs.ErrNotExist) {
		report.Add(err)
	}
	s.settings, s.lock = config.ParseSettings(config.SettingsFile, s.text, report), config.ReadLock(dir, report)
	return s, report.Err()
}

func (s *state) folder(name string) string { return filepath.Join(s.dir, config.PluginsDir, name) }

// otherFile names something in a plugin's folder that "toolgate add" does not put there, or returns "".
func (s *state) otherFile(name string) string {
	entries, _ := os.ReadDir(s.folder(name))
	for _, entry := range entries {
		if !slices.Contains([]string{config.ModuleFile, config.ManifestFile, ".DS_Store"}, entry.Name()) {
			return entry.Name()
		}
	}
	return ""
}

// installed is what stands under a plugin's name.
type installed struct {
	there bool
	// intact is set if the manifest is one that the operator has accepted.
	intact bool
	config.Pin
	discover.Plugin
	manifest *config.Manifest
}

func (s *state) installed(name string) (*installed, error) {
	entries, _ := os.ReadDir(config.Path(s.dir, config.PluginsDir))
	if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return e.Name() != name && strings.EqualFold(e.Name(), name) }); i >= 0 {
		return nil, fmt.Errorf("there is a plugin %s, which some disks take for %s; choose another name with --name", entries[i].Name(), name)
	} else if other := s.otherFile(name); other != "" {
		return nil, fmt.Errorf(`%s/%s holds %s, which would be lost; choose another name with --name, or run "toolgate remove %[2]s"`, config.PluginsDir, name, other)
	}
	i, report := &installed{}, &config.Report{}
	i.Pin, i.there = s.lock.Plugins[name]
	manifest := config.ReadManifest(s.dir, name, report)
	if manifest != nil && report.Err() == nil {
		i.manifest, i.Plugin = manifest, *discover.Of(manifest)
		i.intact = manifest.Digest == i.Manifest || !i.there && !manifest.Locked
	}
	if module, err := readModule(filepath.Join(s.folder(name), config.ModuleFile)); !i.there && (err == nil || manifest != nil) {
		i.there, i.Files = true, config.Files{Module: capabilities.Digest(module), Manifest: cmp.Or(manifest, &config.Manifest{}).Digest}
	}
	return i, nil
}

func (i *installed) tool(name string) *discover.Tool {
	if at := slices.IndexFunc(i.Tools, func(t discover.Tool) bool { return t.Name == name }); at >= 0 {
		return &i.Tools[at]
	}
	return nil
}
