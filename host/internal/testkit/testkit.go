// Package testkit sets up real workspaces for tests: real modules, built as
// users build them, and a real store.
package testkit

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/host/internal/author"
	"github.com/toolgate/toolgate/host/internal/workspace"
	"github.com/toolgate/toolgate/plugins"
	"github.com/toolgate/toolgate/policies"
)

//go:embed probe
var probe embed.FS

// small has the settings and facts of the Starter workspace.
//
//go:embed small
var small embed.FS

// Files maps paths in a workspace to their content.
type Files map[string]string

// built is the shipped workspace with the probe added. Building and compiling
// take seconds, so all test processes share one until its sources change.
var built = sync.OnceValues(func() (string, error) {
	sum := sha256.New()
	sum.Write([]byte(runtime.Version()))
	_, here, _, _ := runtime.Caller(0)
	for _, tree := range []fs.FS{toolgate.SDK, plugins.Source, policies.Starter, probe, script, os.DirFS(filepath.Join(here, "../../author")), os.DirFS(filepath.Join(here, "../../discover"))} {
		if err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !strings.HasSuffix(name, "_test.go") {
				var content []byte
				content, err = fs.ReadFile(tree, name)
				sum.Write(content)
			}
			return err
		}); err != nil {
			return "", err
		}
	}
	root := filepath.Join(here, "../../../../bin/fixtures")
	dir := filepath.Join(root, fmt.Sprintf("%.8x", sum.Sum(nil)))
	return dir, makeOnce(root, dir, build)
})

// makeOnce empties a folder and builds dir in it, unless some process has done so.
func makeOnce(folder, dir string, build func(dir string) error) error {
	if err := os.MkdirAll(filepath.Dir(folder), 0o750); err != nil {
		return err
	}
	lock := flock.New(folder + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(filepath.Join(dir, "done")); err == nil {
		return nil
	}
	if err := errors.Join(os.RemoveAll(folder), build(dir)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "done"), nil, 0o600)
}

func build(dir string) error {
	if err := errors.Join(author.Init(context.Background(), dir), os.CopyFS(filepath.Join(dir, "plugins"), probe),
		os.WriteFile(filepath.Join(dir, "plugins/probe/go.mod"), author.GoMod("probe"), 0o600)); err != nil {
		return err
	}
	return author.Build(context.Background(), dir, author.Sources(dir), func(*author.Built) error { return nil })
}

// Built returns the path of a file in the shared workspace, which must not be changed.
func Built(t testing.TB, name string) string {
	t.Helper()
	dir, err := built()
	Must(t, err)
	return filepath.Join(dir, name)
}

// CacheDir returns the shared compile cache.
func CacheDir(t testing.TB) string { return Built(t, workspace.StateDir+"/cache") }

// Starter returns a new small workspace, of calculator, notify and the probe, with files written over it.
func Starter(t testing.TB, files Files) string {
	t.Helper()
	dir := Bare(t, copies(t, "policies/calculator.cedar", "policies/notify.cedar",
		"plugins/calculator/plugin.yaml", "plugins/notify/plugin.yaml", "plugins/probe/plugin.yaml"))
	settings, err := fs.Sub(small, "small")
	Must(t, err)
	Must(t, os.CopyFS(dir, settings))
	Write(t, dir, files)
	return dir
}

// Shipped returns a new workspace as "toolgate init" leaves it, less the plugins' source, with files written over it.
func Shipped(t testing.TB, files Files) string {
	t.Helper()
	dir := Bare(t, copies(t, "toolgate.yaml", "inventory.db", "files/.gitignore"))
	shipped, err := plugins.Source.ReadDir(".")
	Must(t, err)
	for _, plugin := range shipped {
		folder := "plugins/" + plugin.Name() + "/"
		Must(t, os.MkdirAll(filepath.Join(dir, folder), 0o750))
		Must(t, os.Symlink(Built(t, folder+"plugin.wasm"), filepath.Join(dir, folder, "plugin.wasm")))
		Write(t, dir, copies(t, folder+"plugin.yaml"))
	}
	Must(t, os.CopyFS(filepath.Join(dir, "policies"), policies.Starter))
	Write(t, dir, files)
	return dir
}

// Read returns the content of a file in the shared workspace.
func Read(t testing.TB, name string) string {
	t.Helper()
	return ReadFile(t, Built(t, name))
}

// ReadFile returns the content of any file.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	Must(t, err)
	return string(content)
}

func copies(t testing.TB, names ...string) Files {
	t.Helper()
	files := Files{}
	for _, name := range names {
		files[name] = Read(t, name)
	}
	return files
}

// Bare returns a new workspace that has only the given files.
func Bare(t testing.TB, files Files) string {
	t.Helper()
	dir := t.TempDir()
	Must(t, os.Mkdir(filepath.Join(dir, workspace.StateDir), 0o700))
	Must(t, os.Symlink(CacheDir(t), filepath.Join(dir, workspace.StateDir, "cache")))
	if HasPostgres() {
		Write(t, dir, Files{storeFile: SeededPostgres(t, "")})
	}
	Write(t, dir, files)
	return dir
}

// Write writes files into a workspace. A manifest that has no module beside it
// gets calculator's or notify's, if it has that name, or else the probe's.
func Write(t testing.TB, dir string, files Files) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		Must(t, os.MkdirAll(filepath.Dir(path), 0o750))
		if strings.HasSuffix(name, ".wasm") {
			Must(t, os.RemoveAll(path)) // It may be a link to the shared one.
		}
		Must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	for name := range files {
		folder, isManifest := strings.CutSuffix(name, "plugin.yaml")
		link := filepath.Join(dir, folder, "plugin.wasm")
		if _, err := os.Lstat(link); !isManifest || err == nil {
			continue
		}
		if folder != "plugins/calculator/" && folder != "plugins/notify/" {
			folder = "plugins/probe/"
		}
		Must(t, os.Symlink(Built(t, folder+"plugin.wasm"), link))
	}
}

// Eventually ends the test unless something comes to hold, however slow the machine.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never held that %s", what)
		}
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
