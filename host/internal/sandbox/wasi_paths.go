package sandbox

import (
	"hash/fnv"
	"path"
)

// A descriptor is a file or folder that this call has open. Mount points are
// numbered from firstMount, and what the call opens after them.
type descriptor struct {
	path Path
	kind FileType
	// handle is the host's. It is 0 for a mount point that has not been listed.
	handle           int
	writable, append bool
	offset           int64
	// entries are the part of a folder's list that starts at offset.
	entries []FileInfo
}

const firstMount = 3

// WASI's flags and rights.
const (
	followLinks = 1

	openCreate, openDirectory, openExclusive, openTruncate = 1, 2, 4, 8

	flagAppend = 1

	rightWrite = 1 << 6
	allRights  = 1<<29 - 1
)

func (in *instance) mountPoint(fd uint64) (string, bool) {
	if i := uint32(fd) - firstMount; i < uint32(len(in.program.Mounts)) {
		return in.program.Mounts[i], true
	}
	return "", false
}

// descriptor returns nil for a number that is not open.
func (in *instance) descriptor(fd uint64) *descriptor {
	d := in.descriptors[uint32(fd)]
	if mount, ok := in.mountPoint(fd); ok && d == nil {
		d = &descriptor{path: Path{Mount: mount}, kind: TypeDirectory}
		in.keep(uint32(fd), d)
	}
	return d
}

func (in *instance) keep(fd uint32, d *descriptor) {
	if in.descriptors == nil {
		in.descriptors = map[uint32]*descriptor{}
	}
	in.descriptors[fd] = d
}

func (in *instance) file(request FileRequest) FileReply {
	reply, err := in.effects.File(in.ctx, request)
	in.resume(err)
	in.failure = reply.Failure
	return reply
}

// path reads a name that starts at a folder's descriptor. Runtimes pass a bad
// one for a name under no mount; it goes to the host, for the refusal to be recorded.
func (in *instance) path(fd, address, length uint64) Path {
	if uint32(length) > maxName {
		in.stop(errorf(OverLimit, "the plugin gave a path of over %d bytes", maxName))
	}
	name := string(in.linear(address, length))
	d := in.descriptor(fd)
	switch {
	case d == nil:
		return Path{Name: name}
	case path.IsAbs(name):
		return Path{d.path.Mount, name}
	}
	return Path{d.path.Mount, path.Join(".", d.path.Name, name)}
}

func (in *instance) describeMount(s []uint64) Errno {
	mount, ok := in.mountPoint(s[0])
	if !ok {
		return ErrnoBadFile
	}
	return in.put64(s[1], uint64(len(mount))<<32)
}

func (in *instance) nameMount(s []uint64) Errno {
	mount, ok := in.mountPoint(s[0])
	if !ok {
		return ErrnoBadFile
	}
	if copy(in.linear(s[1], s[2]), mount) < len(mount) {
		return ErrnoNameTooLong
	}
	return 0
}

func (in *instance) open(s []uint64) Errno {
	how := s[4]
	request := FileRequest{
		Op: FileOpen, Path: in.path(s[0], s[2], s[3]), Follow: s[1]&followLinks != 0, Directory: how&openDirectory != 0,
		Create: how&openCreate != 0, Exclusive: how&openExclusive != 0, Truncate: how&openTruncate != 0, Append: s[7]&flagAppend != 0,
	}
	request.Write = s[5]&rightWrite != 0 && !request.Directory
	reply := in.file(request)
	if reply.Errno != 0 {
		return reply.Errno
	}
	fd := firstMount + uint32(len(in.program.Mounts))
	for in.descriptors[fd] != nil {
		fd++
	}
	in.keep(fd, &descriptor{path: request.Path, kind: reply.Info.Type, handle: reply.Handle, writable: request.Write, append: request.Append})
	return in.put32(s[8], fd)
}

func (in *instance) statPath(s []uint64) Errno {
	name := in.path(s[0], s[2], s[3])
	return in.putStatus(s[4], name, in.file(FileRequest{Op: FileStat, Path: name, Follow: s[1]&followLinks != 0}))
}

// putStatus writes a filestat. The host's own inode numbers are not the guest's business.
func (in *instance) putStatus(address uint64, name Path, reply FileReply) Errno {
	if reply.Errno != 0 {
		return reply.Errno
	}
	status := in.linear(address, 64)
	clear(status)
	le.PutUint64(status[8:], inode(name))
	status[16], status[24] = byte(reply.Info.Type), 1
	le.PutUint64(status[32:], uint64(reply.Info.Size))
	for at := 40; at < len(status); at += 8 {
		le.PutUint64(status[at:], uint64(reply.Info.Modified))
	}
	return 0
}

func inode(name Path) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(path.Join(name.Mount, name.Name)))
	return hash.Sum64()
}

// onPath is an operation whose descriptor and name start at the given parameter.
func onPath(op FileOp, at int) func(*instance, []uint64) Errno {
	return func(in *instance, s []uint64) Errno {
		return in.file(FileRequest{Op: op, Path: in.path(s[at], s[at+1], s[at+2])}).Errno
	}
}

func (in *instance) rename(s []uint64) Errno {
	return in.file(FileRequest{Op: FileRename, Path: in.path(s[0], s[1], s[2]), To: in.path(s[3], s[4], s[5])}).Errno
}
