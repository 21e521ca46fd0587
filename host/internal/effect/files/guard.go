package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate/host/internal/config"
)

// A Guard knows what can never be mounted. It compares files and not their
// names, so that no link, letter case or second mount gets around it.
type Guard struct {
	dir       string
	protected []protected
}

// A protected file or folder need not exist yet.
type protected struct {
	what string
	self fs.FileInfo
	// around are the folders that it is in.
	around []fs.FileInfo
}

// NewGuard returns the guard of the workspace in dir. So far it protects only
// the system's views of running processes and of devices.
func NewGuard(dir string) *Guard {
	g := &Guard{dir: dir}
	for _, name := range []string{"/proc", "/sys", "/dev"} {
		g.Protect("the system's "+name, name)
	}
	return g
}

// Protect adds files and folders, by names that start at the workspace.
func (g *Guard) Protect(what string, names ...string) {
	for _, name := range names {
		name = config.Path(g.dir, name)
		self, _ := os.Stat(name)
		g.protected = append(g.protected, protected{what, self, ancestors(name)})
	}
}

// ancestors returns the folders that a name passes through, and those that its links lead through.
func ancestors(name string) (folders []fs.FileInfo) {
	const maxLinks = 40
	seen := map[string]bool{}
	var visit func(name string, links int)
	visit = func(name string, links int) {
		if seen[name] || links > maxLinks {
			return
		}
		seen[name] = true
		parent := filepath.Dir(name)
		if info, err := os.Stat(parent); err == nil && parent != name {
			folders = append(folders, info)
		}
		visit(parent, links)
		if target, err := os.Readlink(name); err == nil {
			if realParent, err := filepath.EvalSymlinks(parent); err == nil {
				visit(filepath.Clean(config.Path(realParent, target)), links+1)
			}
		}
	}
	visit(filepath.Clean(name), 0)
	return folders
}

func among(infos []fs.FileInfo, info fs.FileInfo) bool {
	for _, other := range infos {
		if os.SameFile(other, info) {
			return true
		}
	}
	return false
}

// overlap says why a folder, of which self is nil if it does not exist, cannot be mounted.
func (g *Guard) overlap(name string, self fs.FileInfo) error {
	around := ancestors(name)
	for _, p := range g.protected {
		if among(p.around, self) || os.SameFile(p.self, self) {
			return fmt.Errorf("it holds %s, which can never be mounted", p.what)
		}
		if among(around, p.self) {
			return fmt.Errorf("it is inside %s, which can never be mounted", p.what)
		}
	}
	return nil
}

// protects reports whether a file in a mount is a protected one under another name.
func (g *Guard) protects(info fs.FileInfo) bool {
	for _, p := range g.protected {
		if os.SameFile(p.self, info) {
			return true
		}
	}
	return false
}

// Check reports a rule whose folder cannot be mounted. One that is missing only warns, as it may come later.
func (g *Guard) Check(r Rule, report *config.Report) {
	name, at := config.Path(g.dir, r.grant.Folder), r.source.Path.Place
	info, statErr := os.Stat(name)
	switch err := g.overlap(name, info); {
	case err != nil:
		report.Errorf(at, "%s cannot be granted: %v; choose a folder of its own", r.grant.Folder, err)
	case errors.Is(statErr, fs.ErrNotExist):
		report.Warnf(at, "there is no folder %s, so %s cannot be used until it is made", r.grant.Folder, r.grant.Mount)
	case statErr == nil && !info.IsDir():
		report.Errorf(at, "%s is a file; mount the folder that it is in", r.grant.Folder)
	}
}

// open opens the operator's folder, and checks it again, as it may have been replaced since the load.
func (g *Guard) open(folder string) (*os.Root, error) {
	name := config.Path(g.dir, folder)
	root, err := os.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	info, err := root.Stat(".")
	if err == nil {
		err = g.overlap(name, info)
	}
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return root, nil
}
