package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing/fstest"

	"github.com/jackc/pgx/v5"
)

// tool is the one that "toolgate new" writes: it upper-cases a text.
const tool = "shout"

// workspace has no other plugin, which the server would compile while it is measured.
var workspace = fstest.MapFS{
	"policies/entities.json": {Data: []byte(`[
		{"uid": {"type": "Group", "id": "staff"}, "attrs": {}, "parents": []},
		{"uid": {"type": "User", "id": "u-1042"}, "attrs": {}, "parents": [{"type": "Group", "id": "staff"}]}]`)},
	"policies/" + tool + ".cedar": {Data: []byte(
		`permit (principal in Group::"staff", action == Action::"` + tool + `", resource) when { context.input.text != "" };`)},
}

type contender struct {
	name, url string
	// dir and token are set for Toolgate alone.
	dir, token string
	process    *exec.Cmd
	calls      int
	// rate is that on the first workload.
	rate float64
}

// A field is the running servers, with a folder for their workspaces. The fresh
// baseline is first, and Toolgate with its defaults comes before its variants.
type field struct {
	binary, dir string
	servers     []*contender
	// dropSchema is nil without PostgreSQL.
	dropSchema func() error
}

func setUp(ctx context.Context, binary, postgres string) (*field, error) {
	// Beside the binary, since the temporary folder may be in memory, where a commit costs nothing.
	dir, err := os.MkdirTemp(filepath.Dir(binary), "bench-")
	f := &field{binary: binary, dir: dir}
	if err != nil {
		return f, err
	}
	standard, err := f.governed(ctx, "toolgate", "")
	if err != nil {
		return f, err
	}
	isolated, err := f.governed(ctx, "worker", "plugins: {"+tool+": {isolation: process}}")
	if err != nil {
		return f, err
	}
	self, err := os.Executable()
	if err != nil {
		return f, err
	}
	module := filepath.Join(standard.dir, "plugins", tool, "plugin.wasm")
	for _, s := range []*contender{
		{name: "fresh", process: exec.CommandContext(ctx, self, "-baseline", "fresh", module)},
		// This shows how much of the ratio is only the settings of Go's runtime.
		{name: "tuned", process: exec.CommandContext(ctx, self, "-baseline", "tuned", module)},
		{name: "shared", process: exec.CommandContext(ctx, self, "-baseline", "shared", module)},
		standard, isolated,
	} {
		if err := f.start(s); err != nil {
			return f, err
		}
	}
	if postgres == "" {
		fmt.Println("PostgreSQL is left out. To include it: .ci/with-postgres make bench")
		return f, nil
	}
	return f, f.addPostgres(ctx, postgres)
}

func (f *field) addPostgres(ctx context.Context, address string) error {
	database, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	schema := strings.ReplaceAll(filepath.Base(f.dir), "-", "_")
	f.dropSchema = func() error {
		_, err := database.Exec(ctx, "DROP SCHEMA "+schema+" CASCADE")
		return errors.Join(err, database.Close(ctx))
	}
	if _, err := database.Exec(ctx, "CREATE SCHEMA "+schema); err != nil {
		return err
	}
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	u.RawQuery = strings.TrimPrefix(u.RawQuery+"&search_path="+schema, "&")
	s, err := f.governed(ctx, "postgres", fmt.Sprintf("store: %q", u))
	if err != nil {
		return err
	}
	return f.start(s)
}

// governed makes a workspace with the given settings, and returns its server.
func (f *field) governed(ctx context.Context, name, settings string) (*contender, error) {
	s := &contender{name: name, dir: filepath.Join(f.dir, name)}
	workspace["toolgate.yaml"] = &fstest.MapFile{Data: []byte(settings)}
	if err := os.CopyFS(s.dir, workspace); err != nil {
		return nil, err
	}
	for _, verb := range []string{"new " + tool, "build " + tool, "token create --user u-1042 --agent bench"} {
		output, err := f.toolgate(ctx, s, verb).Output()
		if err != nil {
			return nil, fmt.Errorf("toolgate %s: %w", verb, err)
		}
		s.token = strings.TrimSpace(string(output))
	}
	s.process = f.toolgate(ctx, s, "serve --listen 127.0.0.1:0")
	return s, nil
}

func (f *field) toolgate(ctx context.Context, s *contender, words string) *exec.Cmd {
	command := exec.CommandContext(ctx, f.binary, append(strings.Fields(words), "--dir", s.dir)...)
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
func (f *field) checkLedger(ctx context.Context, s *contender) error {
	command := f.toolgate(ctx, s, "audit list --json")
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
	if recorded != s.calls {
		err = fmt.Errorf("%d calls were answered, and the ledger has %d", s.calls, recorded)
	}
	return errors.Join(err, command.Wait())
}

func (f *field) close() (err error) {
	for _, s := range f.servers {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
	if f.dropSchema != nil {
		err = f.dropSchema()
	}
	return errors.Join(err, os.RemoveAll(f.dir))
}
