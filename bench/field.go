package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing/fstest"
)

// tool is the one that "toolgate new" writes: it upper-cases a text.
const tool = "shout"

// workspace has no other plugin, which the server would compile while it is measured.
var workspace = fstest.MapFS{
	"toolgate.yaml": {},
	"policies/entities.json": {Data: []byte(`[
		{"uid": {"type": "Group", "id": "staff"}, "attrs": {}, "parents": []},
		{"uid": {"type": "User", "id": "u-1042"}, "attrs": {}, "parents": [{"type": "Group", "id": "staff"}]}]`)},
	"policies/" + tool + ".cedar": {Data: []byte(
		`permit (principal in Group::"staff", action == Action::"` + tool + `", resource) when { context.input.text != "" };`)},
}

type contender struct {
	name, url string
	// token is set for Toolgate alone.
	token   string
	process *exec.Cmd
}

// A field is a workspace with default settings, and the running servers. The fresh baseline is first.
type field struct {
	binary, dir string
	servers     []*contender
}

func setUp(ctx context.Context, binary string) (*field, error) {
	// Beside the binary, since the temporary folder may be in memory, where a commit costs nothing.
	dir, err := os.MkdirTemp(filepath.Dir(binary), "bench-")
	f := &field{binary: binary, dir: dir}
	if err != nil {
		return f, err
	}
	if err := os.CopyFS(dir, workspace); err != nil {
		return f, err
	}
	for _, verb := range []string{"new " + tool, "build " + tool} {
		if _, err := f.toolgate(ctx, verb).Output(); err != nil {
			return f, fmt.Errorf("toolgate %s: %w", verb, err)
		}
	}
	token, err := f.toolgate(ctx, "token create --user u-1042 --agent bench").Output()
	if err != nil {
		return f, err
	}
	self, err := os.Executable()
	if err != nil {
		return f, err
	}
	module := filepath.Join(dir, "plugins", tool, "plugin.wasm")
	for _, s := range []*contender{
		{name: "fresh", process: exec.CommandContext(ctx, self, "-baseline", "fresh", module)},
		// This shows how much of the ratio is only the settings of Go's runtime.
		{name: "tuned", process: exec.CommandContext(ctx, self, "-baseline", "tuned", module)},
		{name: "shared", process: exec.CommandContext(ctx, self, "-baseline", "shared", module)},
		{name: "toolgate", process: f.toolgate(ctx, "serve --listen 127.0.0.1:0"), token: strings.TrimSpace(string(token))},
	} {
		if err := f.start(s); err != nil {
			return f, err
		}
	}
	return f, nil
}

func (f *field) toolgate(ctx context.Context, words string) *exec.Cmd {
	command := exec.CommandContext(ctx, f.binary, append(strings.Fields(words), "--dir", f.dir)...)
	command.Stderr = os.Stderr
	return command
}

var announcement = regexp.MustCompile(`url=(\S+)`)

func (f *field) start(s *contender) error {
	s.process.Stderr = nil
	log, err := s.process.StderrPipe()
	if err != nil {
		return err
	}
	if err := s.process.Start(); err != nil {
		return err
	}
	f.servers = append(f.servers, s)
	line, _ := bufio.NewReader(log).ReadString('\n')
	match := announcement.FindStringSubmatch(line)
	if match == nil {
		return fmt.Errorf("%s did not start: %s", s.name, line)
	}
	s.url = match[1]
	go func() { _, _ = io.Copy(os.Stderr, log) }()
	return nil
}

// checkLedger proves that the speed was not had by skipping the evidence.
func (f *field) checkLedger(ctx context.Context, calls int) error {
	command := f.toolgate(ctx, "audit list --json")
	records, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	recorded := 0
	for lines := bufio.NewScanner(records); lines.Scan(); {
		if bytes.Contains(lines.Bytes(), []byte(`"stage":"execution"`)) && bytes.Contains(lines.Bytes(), []byte(`"status":"success"`)) {
			recorded++
		}
	}
	if recorded != calls {
		err = fmt.Errorf("%d calls were answered, and the ledger has %d", calls, recorded)
	}
	return errors.Join(err, command.Wait())
}

func (f *field) close() error {
	for _, s := range f.servers {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
	return os.RemoveAll(f.dir)
}
