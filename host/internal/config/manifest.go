package config

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
)

// The files of a plugin, in plugins/<name>.
const (
	PluginsDir   = "plugins"
	ManifestFile = "plugin.yaml"
	ModuleFile   = "plugin.wasm"
)

// MaxModuleBytes bounds a module.
const MaxModuleBytes = 64 << 20

// The conventions of plugins that were written for an MCP host.
const (
	MCPv1 = "mcp-v1"
	MCPv2 = "mcp-v2"
)

// InBlocks is the Result of a tool that returns text, images, audio or resources.
const InBlocks = "content"

// A Manifest is plugin.yaml.
type Manifest struct {
	Place   Place
	Name    string `yaml:"name" required:"true"`
	Version string `yaml:"version"`
	ABI     string `yaml:"abi" enum:"extism,mcp-v1,mcp-v2"`
	// Locked keeps it from loading without its entry in the lock file.
	Locked bool           `yaml:"locked"`
	Tools  []ManifestTool `yaml:"tools" required:"true"`
	Needs  Needs          `yaml:"needs"`
	// Digest is that of its text, however the lines end.
	Digest string
}

// A ManifestTool is a tool as its author describes it.
type ManifestTool struct {
	Place       Place
	Name        string     `yaml:"name" required:"true"`
	Description string     `yaml:"description"`
	Export      string     `yaml:"export"`
	Effect      api.Effect `yaml:"effect" enum:"read,write,destructive"`
	Input       *JSON      `yaml:"input"`
	Output      *JSON      `yaml:"output"`
	Result      string     `yaml:"result" enum:"output,content"`
}

// Needs is shown to the operator, and grants nothing.
type Needs struct {
	HTTP  []HTTPRule         `yaml:"http"`
	Files []FileNeed         `yaml:"files"`
	SQL   map[string]SQLNeed `yaml:"sql"`
	State bool               `yaml:"state"`
}

// A FileNeed is a FileRule whose folder the operator chooses.
type FileNeed struct {
	Path  string `yaml:"path"`
	Mount string `yaml:"mount" required:"true"`
	Write bool   `yaml:"write"`
}

// A SQLNeed is a Database that the operator chooses, with the statements that the author suggests.
type SQLNeed struct {
	DSN        string               `yaml:"dsn"`
	Statements map[string]Statement `yaml:"statements"`
}

// ReadManifest reads a plugin's manifest. It returns nil if there is none.
func ReadManifest(dir, plugin string, report *Report) *Manifest {
	file := PluginsDir + "/" + plugin + "/" + ManifestFile
	content, err := ReadYAMLText(dir, file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if report.Add(err); err != nil {
		return &Manifest{}
	}
	m := ParseManifest(file, content, report)
	if m.Name != "" && m.Name != plugin {
		report.Errorf(m.Place.At("name"), "the plugin is called %q but its folder %q; make them the same", m.Name, plugin)
	}
	return m
}

// ParseManifest reads a manifest's text.
func ParseManifest(file string, content []byte, report *Report) *Manifest {
	m := &Manifest{Digest: capabilities.Digest(content)}
	Decode(file, content, m, report)
	return m
}

// ReadYAMLText reads a YAML file that has one name.
func ReadYAMLText(dir, name string) ([]byte, error) {
	// Settings that are silently unread would be restrictions that silently do not hold.
	other := strings.TrimSuffix(name, ".yaml") + ".yml"
	if _, err := os.Stat(Path(dir, other)); err == nil {
		return nil, Place{File: other}.Errorf("this file is not read; rename it to %s", name)
	}
	return ReadText(dir, name, MaxYAMLBytes)
}

// ReadYAML decodes a file into a struct, and returns the error of reading it.
func ReadYAML(dir, name string, into any, report *Report) error {
	content, err := ReadText(dir, name, MaxYAMLBytes)
	if err == nil {
		Decode(name, content, into, report)
	}
	return err
}
