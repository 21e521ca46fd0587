package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/host/internal/config"
)

// A Guard knows what can never be mounted. It keeps only names, and looks them
// up at each use, since a file may be made or replaced after the load.
type Guard struct {
	dir       string
	protected []landmark
}

// A landmark is a protected name, or a folder on the way to one. A survey fills in its info.
type landmark struct {
	what, name string
	info       fs.FileInfo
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

// Protect adds files and folders, by names that start at the workspace. They need not exist.
func (g *Guard) Protect(what string, names ...string) {
	for _, name := range names {
		g.protected = append(g.protected, landmark{what: what, name: config.Path(g.dir, name)})
	}
}

// A survey is where some names lead at one moment.
type survey struct {
	// passed has the names themselves, and every folder and link that they lead through.
	own, passed []landmark
	seen        map[string]fs.FileInfo
}

func surveyOf(names ...landmark) *survey {
	s := &survey{seen: map[string]fs.FileInfo{}}
	for _, l := range names {
		l.info = s.visit(l.what, l.name)
		s.own = append(s.own, l)
	}
	return s
}

// visit cleans no name, since a .. after a link is not undone by dropping both.
func (s *survey) visit(what, name string) fs.FileInfo {
	// With a separator at its end, a link would be followed unseen.
	const separators = "/" + string(filepath.Separator)
	if bare := strings.TrimRight(name, separators); bare != filepath.VolumeName(name) {
		name = bare
	}
	if info, seen := s.seen[name]; seen {
		return info
	}
	info, err := os.Lstat(name)
	isLink := err == nil && info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) != 0
	if isLink {
		info, _ = os.Stat(name)
	}
	s.seen[name], s.passed = info, append(s.passed, landmark{what, name, info})
	parent, _ := filepath.Split(name)
	if s.visit(what, parent); !isLink {
		return info
	}
	target, readErr := os.Readlink(name)
	if realParent, err := filepath.EvalSymlinks(parent); err == nil && readErr == nil {
		if !filepath.IsAbs(target) {
			target = realParent + string(filepath.Separator) + target
		}
		s.visit(what, target)
	}
	return info
}

// is compares files, so that no link, letter case or second mount gets around
// it, and names too, for what does not exist yet.
func (l landmark) is(other landmark) bool {
	return os.SameFile(l.info, other.info) || filepath.Clean(l.name) == filepath.Clean(other.name)
}

// overlap says why a folder cannot be mounted.
func (s *survey) overlap(folder landmark) error {
	if i := slices.IndexFunc(s.passed, folder.is); i >= 0 {
		return fmt.Errorf("it holds %s, which can never be mounted", s.passed[i].what)
	}
	for _, around := range surveyOf(folder).passed {
		if i := slices.IndexFunc(s.own, around.is); i >= 0 {
			return fmt.Errorf("it is inside %s, which can never be mounted", s.own[i].what)
		}
	}
	return nil
}

// protects reports whether a file in a mount is a protected one under another
// name. It looks again, as a new file may have the number of one that was just replaced.
func (s *survey) protects(info fs.FileInfo) bool {
	return slices.ContainsFunc(s.own, func(l landmark) bool {
		if !os.SameFile(l.info, info) {
			return false
		}
		now, _ := os.Stat(l.name)
		return os.SameFile(now, info)
	})
}

// Check reports a rule whose folder cannot be mounted. One that is missing only warns, as it may come later.
func (g *Guard) Check(r Rule, report *config.Report) {
	if r.grant.Folder == "" {
		return // NewRule has said why.
	}
	name, at := config.Path(g.dir, r.grant.Folder), r.source.Path.Place
	info, statErr := os.Stat(name)
	switch err := surveyOf(g.protected...).overlap(landmark{name: name, info: info}); {
	case err != nil:
		report.Errorf(at, "%s cannot be granted: %v; choose a folder of its own", r.grant.Folder, err)
	case errors.Is(statErr, fs.ErrNotExist):
		report.Warnf(at, "there is no folder %s, so %s cannot be used until it is made", r.grant.Folder, r.grant.Mount)
	case statErr == nil && !info.IsDir():
		report.Errorf(at, "%s is a file; mount the folder that it is in", r.grant.Folder)
	}
}

// open opens the operator's folder, if the workspace as it is now allows that.
func (g *Guard) open(folder string) (*os.Root, *survey, error) {
	name := config.Path(g.dir, folder)
	root, err := os.OpenRoot(name)
	if err != nil {
		return nil, nil, err
	}
	now := surveyOf(g.protected...)
	info, err := root.Stat(".")
	if err == nil {
		err = now.overlap(landmark{name: name, info: info})
	}
	if err != nil {
		return nil, nil, errors.Join(err, root.Close())
	}
	return root, now, nil
}
