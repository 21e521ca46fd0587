// Package files does a guest's file operations, within the mounts of its capability.
//
// os.Root keeps every name inside its mount. Besides, a guest can neither make
// a link nor move one, so it cannot change where any path leads for anyone else.
package files

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
)

// A Session is the file operations of one call. One goroutine uses it at a time.
type Session struct {
	Guard    *Guard
	Secrets  *secret.Secrets
	Grants   []capabilities.FileGrant
	MaxOpen  int
	Written  *grant.Allowance
	Announce grant.Announce

	// roots are by mount point.
	roots     map[string]*os.Root
	protected *survey
	// reads holds each read that is on record, so that a repeat adds nothing.
	reads      map[grant.Deed]*grant.Act
	open       map[int]*openFile
	lastHandle int
}

// Do does one operation. A reply with an Errno comes with an error unless the file system itself gave it.
func (s *Session) Do(ctx context.Context, r sandbox.FileRequest) (reply sandbox.FileReply, err error) {
	if s.roots == nil {
		s.roots, s.reads, s.open = map[string]*os.Root{}, map[grant.Deed]*grant.Act{}, map[int]*openFile{}
	}
	if r.Handle != 0 {
		reply, err = s.onOpen(ctx, r)
	} else {
		reply, err = s.onPath(ctx, r)
	}
	if err == nil {
		return reply, nil
	}
	if refusal, ok := errors.AsType[*grant.Refusal](err); ok && refusal.OverLimit {
		return sandbox.FileReply{Errno: max(reply.Errno, sandbox.ErrnoQuota)}, err
	}
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return sandbox.FileReply{Errno: errnoOf(err)}, nil
	}
	return sandbox.FileReply{Errno: sandbox.ErrnoAccess}, err
}

// Close closes whatever is still open.
func (s *Session) Close() {
	for handle := range s.open {
		_ = s.close(handle) // A write that this loses is left with no outcome.
	}
	for _, root := range s.roots {
		_ = root.Close()
	}
}

// fail is an error as the file system would give it.
func fail(errno syscall.Errno) error { return &fs.PathError{Err: errno} }

var errnos = []struct {
	err   error
	errno sandbox.Errno
}{
	{syscall.ENOTEMPTY, sandbox.ErrnoNotEmpty}, {syscall.ENOTDIR, sandbox.ErrnoNotDirectory}, {syscall.EISDIR, sandbox.ErrnoIsDirectory},
	{fs.ErrNotExist, sandbox.ErrnoNotFound}, {fs.ErrExist, sandbox.ErrnoExists},
	{fs.ErrPermission, sandbox.ErrnoAccess}, {syscall.EROFS, sandbox.ErrnoAccess},
	{syscall.ELOOP, sandbox.ErrnoLoop}, {syscall.ENAMETOOLONG, sandbox.ErrnoNameTooLong}, {syscall.ENOSPC, sandbox.ErrnoNoSpace},
	{syscall.EINVAL, sandbox.ErrnoInvalid}, {syscall.EBADF, sandbox.ErrnoBadFile}, {syscall.EXDEV, sandbox.ErrnoCrossDevice},
}

func errnoOf(err error) sandbox.Errno {
	for _, known := range errnos {
		if errors.Is(err, known.err) {
			return known.errno
		}
	}
	return sandbox.ErrnoIO
}

func describe(info fs.FileInfo) sandbox.FileInfo {
	return sandbox.FileInfo{Type: typeOf(info.Mode()), Size: info.Size(), Modified: info.ModTime().UnixNano()}
}

func typeOf(mode fs.FileMode) sandbox.FileType {
	known := map[fs.FileMode]sandbox.FileType{0: sandbox.TypeRegular, fs.ModeDir: sandbox.TypeDirectory, fs.ModeSymlink: sandbox.TypeLink}
	return cmp.Or(known[mode.Type()], sandbox.TypeOther)
}
