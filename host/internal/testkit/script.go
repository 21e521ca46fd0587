package testkit

import (
	"context"
	"embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/host/internal/author"
)

//go:embed script
var script embed.FS

// HasPrograms reports whether all that tests run was installed, so that none may be skipped.
func HasPrograms() bool { return os.Getenv("TOOLGATE_TEST_PROGRAMS") != "" }

// Need returns the path of a program, or skips the test.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && !HasPrograms() {
		t.Skipf("it needs %s; see .ci/with-programs", program)
	}
	Must(t, err)
	return path
}

// Script returns the files of the plugin in TypeScript, for a workspace.
func Script(t testing.TB) Files {
	t.Helper()
	Need(t, "npm")
	dir := Built(t, "script")
	Must(t, makeOnce(dir, dir, func(dir string) error {
		entry, err := author.New(dir, "script", "ts")
		if err != nil {
			return err
		}
		source, _ := script.ReadFile("script/index.ts")
		packages := filepath.Join(filepath.Dir(entry), "package.json")
		withZod := strings.Replace(ReadFile(t, packages), `"dependencies": {`, `"dependencies": {"zod": "4.7.4",`, 1)
		return errors.Join(os.WriteFile(entry, source, 0o600), os.WriteFile(packages, []byte(withZod), 0o600), os.Symlink(CacheDir(t), filepath.Join(dir, ".toolgate/cache")),
			author.Build(context.Background(), dir, []string{"script"}, func(*author.Built) error { return nil }))
	}))
	return Files{"plugins/script/plugin.yaml": Read(t, "script/plugins/script/plugin.yaml"), "plugins/script/plugin.wasm": Read(t, "script/plugins/script/plugin.wasm")}
}
