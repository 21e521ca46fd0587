// Package author writes and builds plugins, and the starter workspace.
package author

import (
	"bytes"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/registry"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

const (
	rootModule = "github.com/toolgate/toolgate"
	sdkDir     = "sdk"
	goVersion  = "go 1.27\n"
)

//go:embed templates/go all:templates/script
var templates embed.FS

// files maps paths in a workspace to their content.
type files map[string][]byte

// Languages are those that New takes.
var Languages = []string{"go", "ts", "js"}

// New writes the source and the test of a plugin with one tool, both called name. It returns the file to start with.
func New(dir, name, language string) (string, error) {
	if !slices.Contains(Languages, language) {
		return "", fmt.Errorf("there is no SDK for %q%s", language, config.Choices(language, Languages))
	} else if err := registry.CheckName(name); err != nil {
		return "", err
	}
	folder := config.PluginsDir + "/" + name
	if _, err := os.Stat(config.Path(dir, folder)); err == nil {
		return "", fmt.Errorf("%s exists; choose another name", folder)
	}
	kind, entry, source := "script", "index."+language, files{}
	if language == "go" {
		kind, entry, source = "go", "main.go", files{folder + "/go.mod": GoMod(name)}
	}
	fill := strings.NewReplacer("NAME", name, "LANG", language, "ENGINE", engineVersion, ".txt", "")
	entries, err := templates.ReadDir("templates/" + kind)
	for _, e := range entries {
		content, _ := templates.ReadFile("templates/" + kind + "/" + e.Name())
		source[folder+"/"+fill.Replace(e.Name())] = []byte(fill.Replace(string(content)))
	}
	return config.Path(dir, folder+"/"+entry), errors.Join(err, create(dir, source))
}

// GoMod returns a go.mod that finds the SDK in the workspace, and so needs no network.
func GoMod(name string) []byte {
	return fmt.Appendf(nil, "module plugin.local/%s\n\n%s\nrequire %s v0.0.0\n\n// \"toolgate build\" keeps the SDK there.\nreplace %[3]s => ../../%s/%s\n",
		name, goVersion, rootModule, workspace.StateDir, sdkDir)
}

// add copies a tree into a folder, less its tests.
func (f files) add(folder string, tree fs.FS) error {
	return fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(name, "_test.go") {
			f[folder+"/"+name], err = fs.ReadFile(tree, name)
		}
		return err
	})
}

// create writes files and the SDK. If any file exists, it writes none.
func create(dir string, created files) error {
	if err := checkAbsent(dir, slices.Sorted(maps.Keys(created))...); err != nil {
		return err
	}
	return errors.Join(created.write(dir), writeSDK(dir))
}

func checkAbsent(dir string, names ...string) error {
	for _, name := range names {
		if _, err := os.Lstat(config.Path(dir, name)); err == nil {
			return fmt.Errorf("%s exists, so nothing was written; choose an empty folder with --dir", config.Path(dir, name))
		}
	}
	return nil
}

// writeSDK makes a stub of the root module that holds only this release's SDK.
func writeSDK(dir string) error {
	root, err := node.StatePath(dir, sdkDir)
	if err != nil {
		return err
	}
	// Package sdktest runs the program that it came with.
	program, _ := os.Executable()
	stub := files{"./go.mod": []byte("module " + rootModule + "\n\n" + goVersion), "./program": []byte(program)}
	if err := stub.add(".", toolgate.SDK); err != nil {
		return err
	}
	// Files of another release would be compiled along with these.
	stale, _ := fs.Glob(os.DirFS(root), "sdk/*.go")
	nested, _ := fs.Glob(os.DirFS(root), "sdk/*/*.go")
	for _, name := range append(stale, nested...) {
		if stub["./"+name] == nil {
			err = errors.Join(err, os.Remove(config.Path(root, name)))
		}
	}
	return errors.Join(err, stub.write(root))
}

// write replaces each file that differs, so that a reader sees the old one or the new one whole.
func (f files) write(dir string) error {
	for name, content := range f {
		path := config.Path(dir, name)
		if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { //nolint:gosec // These are source files.
			return err
		}
		temporary := filepath.Join(filepath.Dir(path), "."+rand.Text())
		if err := os.WriteFile(temporary, content, 0o644); err != nil { //nolint:gosec // These are source files.
			return errors.Join(err, os.Remove(temporary))
		}
		if err := os.Rename(temporary, path); err != nil {
			return errors.Join(err, os.Remove(temporary))
		}
	}
	return nil
}
