package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host/internal/testkit"
)

func TestAWorkerInheritsNothingAndEndsWithItsHost(t *testing.T) {
	t.Parallel()
	dir := testkit.Starter(t, testkit.Files{"inherited": ""})
	settings := testkit.ReadFile(t, filepath.Join(dir, "toolgate.yaml"))
	testkit.Write(t, dir, testkit.Files{"toolgate.yaml": strings.Replace(settings, "plugins:\n", "plugins:\n  calculator: {isolation: process, limits: {compile: 10m}}\n", 1)})
	inherited, err := os.Open(filepath.Join(dir, "inherited"))
	testkit.Must(t, err)
	defer inherited.Close()
	temporary, err := os.MkdirTemp("", "")
	testkit.Must(t, err)
	command := toolgate(t, dir, "serve", "--stdio", "--user", "u-1042")
	command.Env, command.ExtraFiles = []string{"MAIL_TOKEN=a-secret", "TMPDIR=" + temporary}, []*os.File{inherited}
	defer wantProduct(t, &mcp.CommandTransport{Command: command}).Close()

	worker := testkit.Workers(command.Process.Pid, "calculator")[0]
	about := func(id int, name string) string { return fmt.Sprintf("/proc/%d/%s", id, name) }
	input, _ := os.Readlink(about(command.Process.Pid, "fd/0"))
	descriptors, _ := filepath.Glob(about(worker, "fd/*"))
	for _, descriptor := range descriptors {
		if name, _ := os.Readlink(descriptor); name == input || strings.HasPrefix(name, dir) {
			t.Errorf("the worker has %s open", name)
		}
	}
	if environment := testkit.ReadFile(t, about(worker, "environ")); strings.Contains(environment, "a-secret") {
		t.Errorf("its environment is %q", environment)
	}

	// A stopped process cannot end itself.
	testkit.Must(t, syscall.Kill(worker, syscall.SIGSTOP))
	testkit.Must(t, command.Process.Kill())
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if words, _ := os.ReadFile(about(worker, "cmdline")); len(words) == 0 {
			break
		} else if time.Since(began) > time.Minute {
			t.Fatal("the worker outlives its host")
		}
	}
	testkit.Must(t, os.Remove(temporary)) // It must be empty.
}
