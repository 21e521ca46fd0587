// Package install brings plugins into a workspace, and takes them out. A plugin is
// fetched, then tried with no authority, then shown; only after that does a file change.
package install

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/install/oci"
)

// A Request says what to add.
type Request struct {
	// Dir is the absolute path of the workspace.
	Dir string
	// Source is a folder, a .wasm file, an Extism manifest or an OCI reference.
	Source string
	// Name, if given, takes the place of the plugin's own.
	Name string
	// Key, if given, is the file of the one public key whose signature will do.
	Key      string
	Progress oci.Progress
}

// A source is a plugin as it was published.
type source struct {
	config.Pin
	module []byte
	// manifest is nil if the module must be asked.
	manifest *config.Manifest
	// name is what its file or repository is called.
	name string
	// These come from an Extism manifest.
	needs  jsontext.Value
	config map[string]string
	notes  []string
}

func (r Request) fetch(ctx context.Context, settings *config.Settings) (*source, error) {
	info, err := os.Stat(r.Source)
	switch {
	case strings.HasPrefix(r.Source, "http://") || strings.HasPrefix(r.Source, "https://"):
		return nil, errors.New("a URL proves nothing about what it serves; download the file, or name it with its hash in an Extism manifest")
	case err != nil && oci.IsReference(r.Source) && !strings.HasSuffix(r.Source, ".wasm"):
		return r.fromRegistry(ctx, settings.TrustedKeys)
	case err != nil:
		return nil, fmt.Errorf("%w; name a folder, a .wasm file, an Extism manifest, or a reference such as registry.example/team/shout:1.0", err)
	case r.Key != "":
		return nil, errors.New("only a plugin in a registry has a signature, so --key cannot be checked")
	}
	path, err := filepath.Abs(r.Source)
	if err != nil {
		return nil, err
	}
	s := &source{name: strings.TrimSuffix(info.Name(), filepath.Ext(path))}
	if s.Source, err = filepath.Rel(r.Dir, path); err != nil || !filepath.IsLocal(s.Source) {
		s.Source = path
	}
	switch s.Source = filepath.ToSlash(s.Source); {
	case info.IsDir():
		return s, s.readFolder(path)
	case info.Name() == config.ModuleFile || info.Name() == config.ManifestFile:
		return s, s.readFolder(filepath.Dir(path))
	case strings.EqualFold(filepath.Ext(path), ".json"):
		return s, s.readExtism(ctx, path, r.Progress)
	}
	s.module, err = readModule(path)
	return s, err
}

func (s *source) readFolder(folder string) (err error) {
	s.name = filepath.Base(folder)
	if s.module, err = readModule(filepath.Join(folder, config.ModuleFile)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf(`%s has no %s; run "toolgate build" where it was written, or name its .wasm file`, folder, config.ModuleFile)
	} else if err != nil {
		return err
	}
	file := filepath.Join(folder, config.ManifestFile)
	text, err := config.ReadYAMLText("", file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return s.parseManifest(file, text)
}

func (s *source) parseManifest(file string, text []byte) error {
	report := &config.Report{}
	s.manifest = config.ParseManifest(file, text, report)
	s.name = s.manifest.Name
	return report.Err()
}

func readModule(path string) ([]byte, error) {
	// Opening a pipe would wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(boundModule(file))
}

// boundModule reads enough to show that a module is over the limit.
func boundModule(from io.Reader) io.Reader { return io.LimitReader(from, config.MaxModuleBytes+1) }
