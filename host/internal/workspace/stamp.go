package workspace

import (
	"fmt"
	"os"
	"path"
	"time"

	"github.com/toolgate/toolgate/host/internal/config"
)

// Stamps tell whether any of a workspace's files has changed, without reading one.
type Stamps map[string]string

// Stamp looks at the files that every workspace has, and at the files and folders named.
func Stamp(dir string, named []string) Stamps {
	s := Stamps{}
	s.add(dir, config.SettingsFile, config.LockFile)
	for _, name := range named {
		if s.add(dir, name); name != "" {
			s.addFolder(dir, name, 0)
		}
	}
	plugins, _ := os.ReadDir(config.Path(dir, config.PluginsDir))
	for _, plugin := range plugins {
		s.add(dir, path.Join(config.PluginsDir, plugin.Name(), config.ManifestFile), path.Join(config.PluginsDir, plugin.Name(), config.ModuleFile))
	}
	s.addFolder(dir, PoliciesDir, 0)
	return s
}

func (s Stamps) add(dir string, names ...string) {
	for _, name := range names {
		if stamp, _ := stampOf(config.Path(dir, name)); stamp != "" {
			s[name] = stamp
		}
	}
}

func (s Stamps) addFolder(dir, folder string, depth int) {
	entries, _ := os.ReadDir(config.Path(dir, folder))
	for _, entry := range entries {
		if name := path.Join(folder, entry.Name()); !isLitter(entry.Name()) && depth <= maxFolderDepth {
			s.add(dir, name)
			s.addFolder(dir, name, depth+1)
		}
	}
}

// stampOf returns "" for what is not a file. changed is zero where a program could have set it.
func stampOf(path string) (stamp string, changed time.Time) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return "", changed
	}
	changed, inode := identityOf(info)
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano(), changed.UnixNano(), inode), changed
}

// Unfinished reports whether some program has one of the files open for writing.
func (s Stamps) Unfinished(dir string) bool {
	for name := range s {
		if isBeingWritten(config.Path(dir, name)) {
			return true
		}
	}
	return false
}
