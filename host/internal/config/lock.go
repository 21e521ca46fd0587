package config

import (
	"errors"
	"io/fs"
)

// LockFile pins the plugins that "toolgate add" installed.
const LockFile = "toolgate.lock"

// A Lock is that file.
type Lock struct {
	Format  string         `yaml:"format" json:"format" enum:"v1" required:"true"`
	Plugins map[string]Pin `yaml:"plugins" json:"plugins"`
}

// A Pin is where a plugin came from, and the files that it has.
type Pin struct {
	Place  Place  `json:"-"`
	Source string `yaml:"source" json:"source" required:"true"`
	// Digest is the registry's for all of it, and Signer the key that vouched for that.
	Digest string `yaml:"digest" json:"digest,omitempty"`
	Signer string `yaml:"signer" json:"signer,omitempty"`
	// Isolation holds unless the settings give another.
	Isolation string `yaml:"isolation" json:"isolation,omitempty" enum:"process"`
	Files
	// Replacing is also accepted. It is there only during an update, so that a crash leaves a workspace that loads.
	Replacing *Files `yaml:"replacing" json:"replacing,omitempty"`
}

// Files are the digests of a plugin's two.
type Files struct {
	Module   string `yaml:"module" json:"module" required:"true"`
	Manifest string `yaml:"manifest" json:"manifest" required:"true"`
}

// Origin is what to give "toolgate add" for the same plugin again.
func (p Pin) Origin() string {
	if p.Digest != "" {
		return p.Source + "@" + p.Digest
	}
	return p.Source
}

// ReadLock reads the lock file, which may be absent.
func ReadLock(dir string, report *Report) *Lock {
	lock := &Lock{Format: "v1"}
	if err := ReadYAML(dir, LockFile, lock, report); !errors.Is(err, fs.ErrNotExist) {
		report.Add(err)
	}
	if lock.Plugins == nil {
		lock.Plugins = map[string]Pin{}
	}
	return lock
}
