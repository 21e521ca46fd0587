package files

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"syscall"

	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/sandbox"
)

const (
	entriesPerReply = 256
	incomplete      = "begun, and the file may be incomplete"
)

type openFile struct {
	*os.File
	root *os.Root
	name string
	// act is the opening, which stands for all that is done with the file.
	act      *grant.Act
	changed  bool
	appender *os.File
	// listed counts the entries of a folder that have been read.
	listed int64
}

func (s *Session) onOpen(ctx context.Context, r sandbox.FileRequest) (reply sandbox.FileReply, err error) {
	f := s.open[r.Handle]
	switch {
	case f == nil:
		return reply, fail(syscall.EBADF)
	case r.Offset < 0 || r.Offset > math.MaxInt64/2:
		return reply, fail(syscall.EINVAL)
	}
	switch r.Op {
	case sandbox.FileRead:
		reply.Data, err = s.read(f, r.Offset, r.Length)
	case sandbox.FileWrite:
		reply.End, err = s.write(f, r)
	case sandbox.FileResize:
		err = s.resize(f, r.Offset)
	case sandbox.FileList:
		reply.Entries, err = s.list(ctx, f, r.Offset)
	case sandbox.FileClose:
		err = s.close(r.Handle)
	default:
		info, err := f.Stat()
		if err != nil {
			return reply, err
		}
		reply.Info = describe(info)
	}
	if err != nil && (r.Op == sandbox.FileWrite || r.Op == sandbox.FileResize) && f.act.Write && f.act.Left() {
		f.act.Outcome = incomplete
	}
	return reply, err
}

// read refuses a range that touches a secret. It looks to both sides, or a
// guest could read one in pieces. Blanking it would lose it, if the guest wrote the file back.
func (s *Session) read(f *openFile, offset int64, length int) ([]byte, error) {
	margin := s.Secrets.Longest()
	before := int(min(offset, int64(margin)))
	window := make([]byte, before+length+margin)
	n, err := f.ReadAt(window, offset-int64(before))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if s.Secrets.Touches(window[:n], before, before+length) {
		return nil, f.act.Refuse("the file holds one of the host's secrets", "")
	}
	return window[min(before, n):min(before+length, n)], nil
}

func (s *Session) write(f *openFile, r sandbox.FileRequest) (end int64, err error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	if r.Append {
		r.Offset = info.Size()
	}
	if s.Secrets.In(r.Data) {
		return 0, f.act.Refuse(grant.HoldsSecret, "")
	}
	if r.Offset < info.Size() {
		if _, err := s.read(f, r.Offset, len(r.Data)); err != nil {
			return 0, err
		}
	}
	// A gap costs as much as its bytes, since that is what a copy of the file would take.
	if err := s.Written.Spend(f.act.Deed, int64(len(r.Data))+max(r.Offset-info.Size(), 0)); err != nil {
		return 0, err
	}
	return r.Offset + int64(len(r.Data)), f.change(func() (err error) {
		if !r.Append {
			_, err = f.WriteAt(r.Data, r.Offset)
		} else if err = f.prepareToAppend(); err == nil {
			_, err = f.appender.Write(r.Data)
		}
		return err
	})
}

// prepareToAppend opens a second descriptor. Only the system can find the end
// of a file that others append to, and Go allows no other write on such a one.
func (f *openFile) prepareToAppend() (err error) {
	if f.appender == nil {
		f.appender, err = f.reopen(os.O_WRONLY | os.O_APPEND)
	}
	return err
}

// reopen opens the same file again, unless its name has been given to another.
func (f *openFile) reopen(flags int) (*os.File, error) {
	again, err := f.root.OpenFile(f.name, flags|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	first, _ := f.Stat()
	if second, _ := again.Stat(); !os.SameFile(first, second) {
		_ = again.Close()
		return nil, fail(syscall.ENOENT)
	}
	return again, nil
}

func (s *Session) resize(f *openFile, size int64) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if _, err := s.read(f, size, 0); err != nil {
		return err
	}
	if err := s.Written.Spend(f.act.Deed, max(size-info.Size(), 0)); err != nil {
		return err
	}
	return f.change(func() error { return f.Truncate(size) })
}

// change counts even if it fails, since a part of it may be in the file.
func (f *openFile) change(do func() error) error {
	if !f.act.Write {
		return fail(syscall.EBADF)
	}
	if f.changed = true; f.act.Outcome != incomplete {
		f.act.Done()
	}
	return do()
}

func (s *Session) list(ctx context.Context, f *openFile, skip int64) (found []sandbox.FileInfo, _ error) {
	if skip < f.listed {
		if _, err := f.Seek(0, io.SeekStart); err != nil {
			return nil, err
		}
		f.listed = 0
	}
	for len(found) == 0 && ctx.Err() == nil {
		entries, err := f.ReadDir(entriesPerReply)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if f.listed++; f.listed > skip {
				found = append(found, sandbox.FileInfo{Name: s.Secrets.ScrubText(entry.Name()), Type: typeOf(entry.Type())})
			}
		}
	}
	return found, nil
}

func (s *Session) close(handle int) (err error) {
	f := s.open[handle]
	delete(s.open, handle)
	if f.appender != nil {
		err = f.appender.Close()
	}
	if f.changed {
		err = errors.Join(err, f.Sync())
	}
	if err = errors.Join(err, f.Close()); err != nil && f.changed {
		f.act.Outcome = ""
	}
	return err
}
