package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/sandbox"
)

const (
	leadsOut = "it leads out of its mount"
	// maxDepth keeps a tree within what other programs can walk and remove.
	maxDepth = 64
)

func guestPath(p sandbox.Path) string {
	if p.Name == "." {
		p.Name = ""
	}
	if p.Mount != "" && p.Name == "" {
		return p.Mount
	}
	return strings.TrimSuffix(p.Mount, "/") + "/" + strings.TrimPrefix(p.Name, "/")
}

// permit returns the grant that allows a deed on a path, and the path's name in its mount.
func (s *Session) permit(deed grant.Deed, p sandbox.Path, write bool) (*capabilities.FileGrant, string, error) {
	i := slices.IndexFunc(s.Grants, func(g capabilities.FileGrant) bool { return g.Mount == p.Mount })
	name := path.Clean(p.Name)
	switch {
	case i < 0:
		mount := p.Mount
		if mount == "" {
			mount, _, _ = strings.Cut(strings.TrimPrefix(name, "/"), "/")
			mount = "/" + mount
		}
		refusal := deed.Refuse(grant.NotGranted, fmt.Sprintf("files: [{path: FOLDER, mount: %.200q, write: %t}]", mount, write))
		refusal.Write = write
		return nil, "", refusal
	case write && !s.Grants[i].Write:
		return nil, "", deed.RefuseWrite("its mount is read-only", "add write: true to the grant for "+p.Mount)
	case !filepath.IsLocal(name) || strings.ContainsRune(name, 0):
		return nil, "", deed.Refuse(leadsOut, "")
	case strings.Count(name, "/") >= maxDepth:
		return nil, "", tooDeep(deed)
	case s.Secrets.In([]byte(name)):
		return nil, "", deed.Refuse(grant.HoldsSecret, "")
	}
	return &s.Grants[i], name, nil
}

func tooDeep(deed grant.Deed) error {
	return &grant.Refusal{Deed: deed, Reason: fmt.Sprintf("it is over %d folders deep", maxDepth), OverLimit: true}
}

// root opens a mount on first use. The folders that a call's values chose are made for a write.
func (s *Session) root(g *capabilities.FileGrant, deed grant.Deed, create bool) (*os.Root, error) {
	if root := s.roots[g.Mount]; root != nil {
		return root, nil
	}
	root, protected, err := s.Guard.open(g.Folder)
	if err != nil {
		return nil, &grant.Fault{Told: "the folder behind " + g.Mount + " cannot be mounted", Cause: err}
	}
	s.protected = protected
	for _, name := range g.Below {
		parent := root
		root, err = descend(parent, name, create)
		if _ = parent.Close(); errors.Is(err, errLink) {
			return nil, deed.Refuse("the folder that this call's values name is a link", "")
		} else if err != nil {
			return nil, err
		}
	}
	s.roots[g.Mount] = root
	return root, nil
}

var errLink = errors.New("it is a link")

// descend follows no link, which could lead from one user's folder to another's.
func descend(parent *os.Root, name string, create bool) (*os.Root, error) {
	if create {
		if err := parent.Mkdir(name, folderMode); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	entry, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	}
	if entry.Mode().Type() == fs.ModeSymlink {
		return nil, errLink
	}
	child, err := parent.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	if opened, err := child.Stat("."); err != nil || !os.SameFile(entry, opened) {
		return nil, errors.Join(errLink, child.Close())
	}
	return child, nil
}
