// Package extend runs the extensions in toolgate.yaml, each in a process that it supervises.
package extend

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/host/internal/child"
	"github.com/toolgate/toolgate/host/internal/config"
)

// DefaultTimeout is how long an extension has for a request, unless the settings say.
const DefaultTimeout = 5 * time.Second

// A Kind is one of the things that an extension can be.
type Kind string

// The kinds.
const (
	SecretProvider Kind = "secret provider"
	FactResolver   Kind = "fact resolver"
	LedgerSink     Kind = "ledger sink"
)

// A Program is an extension as the operator describes it.
type Program struct {
	config.Extension
	Name string
	// Kinds are what the settings use it as.
	Kinds []Kind
	// Files are those that it is known to run or read.
	Files []string
	// Mentions are the types that its config is known to name.
	Mentions []Mention

	dir string
}

// A Mention must name an entity type, or one of Others.
type Mention struct {
	Type   string
	Place  config.Place
	Others []string
}

// NewProgram checks an extension of the workspace in dir. It runs nothing.
func NewProgram(dir, name string, source config.Extension, report *config.Report) *Program {
	p := &Program{Extension: source, Name: name, dir: dir}
	for variable := range p.Env {
		if variable == "" || strings.Contains(variable, "=") || variable == shippedVariable {
			report.Errorf(p.Place.At("env", variable), "%q cannot be set in an extension's environment", variable)
		}
	}
	switch {
	case (p.Use == "") == (p.Path == ""):
		report.Errorf(p.Place, "extension %s takes one of use, for a shipped one, and path, for a program of your own", name)
	case p.Use != "":
		p.checkShipped(report)
	default:
		p.Files = []string{p.Path}
		if file, err := p.openPinned(); err != nil {
			report.Errorf(p.Place.At("sha256"), "%v", err)
		} else {
			_ = file.Close()
		}
	}
	return p
}

// Patience is how long it has for a request.
func (p *Program) Patience() time.Duration { return cmp.Or(time.Duration(p.Timeout), DefaultTimeout) }

// UseAs notes that the settings use it as a kind. What a program at a path is shows only when it starts.
func (p *Program) UseAs(kind Kind) error {
	if s, ok := shipped[p.Use]; ok && s.kind != kind {
		return fmt.Errorf("extension %s is a %s, and not a %s", p.Name, s.kind, kind)
	}
	if !slices.Contains(p.Kinds, kind) {
		p.Kinds = append(p.Kinds, kind)
	}
	return nil
}

// openPinned opens the program's file, if that has the pinned digest.
func (p *Program) openPinned() (*os.File, error) {
	path := config.Path(p.dir, p.Path)
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || runtime.GOOS != "windows" && info.Mode()&0o111 == 0 {
		return nil, fmt.Errorf("%s is not an executable file", p.Path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	if actual := hex.EncodeToString(sum.Sum(nil)); err == nil && !strings.EqualFold(actual, p.SHA256) {
		err = fmt.Errorf("%s is not pinned to what it now holds, and is not run; if you trust that, write sha256: %s", p.Path, actual)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// command is killed when ctx ends. The caller closes its ExtraFiles once it has started.
func (p *Program) command(ctx context.Context) (*exec.Cmd, error) {
	var env []string
	var pinned []*os.File
	path := config.Path(p.dir, p.Path)
	args := []string{path}
	if p.Use != "" {
		self, err := child.Self()
		if err != nil {
			return nil, err
		}
		path, args, env = self, []string{"toolgate-extension", p.Name}, append(child.SelfEnv(), shippedVariable+"="+p.Use)
	} else if file, err := p.openPinned(); err != nil {
		return nil, err
	} else if runtime.GOOS == "linux" {
		// The file that was hashed is run, whatever has its name by then.
		path, pinned = "/proc/self/fd/3", []*os.File{file}
	} else {
		_ = file.Close()
	}
	for _, variable := range slices.Sorted(maps.Keys(p.Env)) {
		env = append(env, variable+"="+p.Env[variable])
	}
	command := exec.CommandContext(ctx, path) //nolint:gosec // The operator pinned it.
	command.Args, command.Env, command.Dir, command.ExtraFiles = args, env, p.dir, pinned
	return command, nil
}
