package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/sandbox"
)

const (
	// The umask narrows these, as for any program's files.
	fileMode, folderMode = 0o666, 0o777
	// entryCost is what a new file or folder counts as having written.
	entryCost = 4 << 10
)

// actOf names an operation on a path for the ledger.
func actOf(r sandbox.FileRequest) *grant.Act {
	act := &grant.Act{Action: "file." + string(r.Op), Target: guestPath(r.Path), Write: true, Local: true}
	switch {
	case r.Op == sandbox.FileStat:
		act.Write = false
	case r.Op == sandbox.FileRename:
		act.Target += " -> " + guestPath(r.To)
	case r.Op != sandbox.FileOpen:
	case r.Write || r.Create || r.Truncate:
		act.Action = "file.write"
	default:
		act.Action, act.Write = "file.read", false
	}
	return act
}

func (s *Session) onPath(ctx context.Context, r sandbox.FileRequest) (reply sandbox.FileReply, err error) {
	act := actOf(r)
	deed := act.Deed
	g, name, err := s.permit(deed, r.Path, act.Write)
	creates := r.Create || r.Op == sandbox.FileMakeDir
	switch {
	case err != nil:
		return reply, err
	case r.Op == sandbox.FileLink:
		return reply, deed.Refuse("a plugin cannot make a link", "")
	case r.Op == sandbox.FileOpen && len(s.open) >= s.MaxOpen:
		reply.Errno = sandbox.ErrnoTooManyOpen
		return reply, deed.OverLimit(fmt.Sprintf("a call may have %d files open", s.MaxOpen), "limits.open_files")
	case creates:
		if err := s.Written.Spend(deed, entryCost); err != nil {
			return reply, err
		}
	case r.Op == sandbox.FileStat:
		// A listing with sizes looks at every file, so one record stands for all such looks in a mount.
		act.Target = g.Mount
	}
	if act, err = s.announce(act); err != nil {
		return reply, err
	}
	root, err := s.root(g, deed, creates)
	if err != nil {
		return reply, err
	}

	switch r.Op {
	case sandbox.FileOpen:
		reply, err = s.openFile(root, name, r, act)
	case sandbox.FileStat:
		reply, err = stat(root, name, r.Follow)
	case sandbox.FileMakeDir:
		err = root.Mkdir(name, folderMode)
	case sandbox.FileRename:
		err = s.rename(ctx, root, name, r, deed)
	default:
		err = remove(root, name, r.Op == sandbox.FileRemoveDir)
	}
	if err == nil && r.Op != sandbox.FileOpen {
		act.Done()
	}
	return reply, escapes(deed, err)
}

func (s *Session) announce(act *grant.Act) (*grant.Act, error) {
	deed := act.Deed
	if earlier := s.reads[deed]; earlier != nil {
		return earlier, nil
	}
	err := s.Announce(act, nil)
	if err == nil && !act.Write {
		s.reads[deed] = act
	}
	return act, err
}

// escapes turns os.Root's objection, which is the one path error with no errno, into a refusal.
func escapes(deed grant.Deed, err error) error {
	if link, ok := errors.AsType[*os.LinkError](err); ok {
		err = &fs.PathError{Err: link.Err}
	}
	_, aboutPath := errors.AsType[*fs.PathError](err)
	if _, fromSystem := errors.AsType[syscall.Errno](err); aboutPath && !fromSystem {
		return deed.Refuse(leadsOut, "")
	}
	return err
}

func lookUp(root *os.Root, name string, follow bool) (fs.FileInfo, error) {
	if follow {
		return root.Stat(name)
	}
	return root.Lstat(name)
}

func stat(root *os.Root, name string, follow bool) (sandbox.FileReply, error) {
	info, err := lookUp(root, name, follow)
	if err != nil {
		return sandbox.FileReply{}, err
	}
	return sandbox.FileReply{Info: describe(info)}, nil
}

func remove(root *os.Root, name string, folder bool) error {
	switch info, err := root.Lstat(name); {
	case err != nil:
		return err
	case info.IsDir() && !folder:
		return fail(syscall.EISDIR)
	case !info.IsDir() && folder:
		return fail(syscall.ENOTDIR)
	}
	return root.Remove(name)
}

func (s *Session) rename(ctx context.Context, root *os.Root, name string, r sandbox.FileRequest, deed grant.Deed) error {
	g, to, err := s.permit(deed, r.To, true)
	if err != nil {
		return err
	}
	if g.Mount != r.Path.Mount {
		return fail(syscall.EXDEV)
	}
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	if info.IsDir() && name != "." {
		err = fs.WalkDir(root.FS(), name, func(below string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type() == fs.ModeSymlink {
				return errLink
			}
			if strings.Count(to+below[len(name):], "/") >= maxDepth {
				return tooDeep(deed)
			}
			return errors.Join(err, ctx.Err())
		})
	}
	if info.Mode().Type() == fs.ModeSymlink || errors.Is(err, errLink) {
		return deed.Refuse("a plugin cannot move a link, which would then lead somewhere else", "")
	} else if err != nil {
		return err
	}
	return root.Rename(name, to)
}

// openFile looks before it opens, since opening a pipe or a device can block or act.
func (s *Session) openFile(root *os.Root, name string, r sandbox.FileRequest, act *grant.Act) (reply sandbox.FileReply, err error) {
	before, err := lookUp(root, name, r.Follow)
	if err == nil {
		err = s.admit(before, r, act.Deed)
	} else if r.Create && errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return reply, err
	}
	// A file is read even to be written, to keep a secret in it from being cut into pieces.
	flags := syscall.O_NONBLOCK
	for flag, wanted := range map[int]bool{os.O_RDWR: act.Write, os.O_CREATE: r.Create, os.O_EXCL: r.Create && r.Exclusive} {
		if wanted {
			flags |= flag
		}
	}
	file, err := root.OpenFile(name, flags, fileMode)
	if err != nil {
		return reply, err
	}
	if !act.Write || before == nil {
		act.Done()
	}
	info, err := file.Stat()
	if err == nil {
		err = s.admit(info, r, act.Deed)
	}
	f := &openFile{File: file, root: root, name: name, act: act}
	if err == nil && r.Truncate {
		err = f.change(func() error { return file.Truncate(0) })
	}
	if err == nil && r.Append && r.Write {
		err = f.prepareToAppend() // Later it may have another name.
	}
	if err != nil {
		_ = file.Close()
		return reply, err
	}
	s.lastHandle++
	s.open[s.lastHandle] = f
	return sandbox.FileReply{Handle: s.lastHandle, Info: describe(info)}, nil
}

func (s *Session) admit(info fs.FileInfo, r sandbox.FileRequest, deed grant.Deed) error {
	switch {
	case s.protected.protects(info):
		return deed.Refuse("it is one of the workspace's own files, under another name", "")
	case info.Mode().Type() == fs.ModeSymlink:
		return fail(syscall.ELOOP)
	case !info.IsDir() && !info.Mode().IsRegular():
		return deed.Refuse("it is not a plain file or folder", "")
	case !info.IsDir() && r.Directory:
		return fail(syscall.ENOTDIR)
	}
	return nil
}
