package sandbox

import (
	"io"
	"math"
	"path"
	"slices"
)

// maxTransfer bounds one read or write of a file, so that the deadline is checked between them.
const maxTransfer = 1 << 20

// standardStreams stand for descriptors 0 to 2. Input is empty, and output goes to the log.
var standardStreams = descriptor{kind: typeStream}

// onOpen is an operation on a descriptor.
func onOpen(operation func(*instance, *descriptor, []uint64) Errno) func(*instance, []uint64) Errno {
	return func(in *instance, s []uint64) Errno {
		if uint32(s[0]) < firstMount {
			stream := standardStreams
			stream.writable = uint32(s[0]) > 0
			return operation(in, &stream, s)
		}
		if d := in.descriptor(s[0]); d != nil {
			return operation(in, d, s)
		}
		return ErrnoBadFile
	}
}

// vectors calls move for each buffer in a list, until one is not moved whole, and writes the total at result.
func (in *instance) vectors(list, count, result uint64, move func([]byte) (int, Errno)) Errno {
	var total uint32
	for vector := range slices.Chunk(in.linear(list, 8*uint64(min(uint32(count), maxVectors))), 8) {
		buffer := in.linear(uint64(le.Uint32(vector)), uint64(le.Uint32(vector[4:])))
		moved, errno := move(buffer[:min(len(buffer), maxTransfer)])
		if errno != 0 && total == 0 {
			return errno
		}
		if total += uint32(moved); errno != 0 || moved < len(buffer) {
			break
		}
	}
	return in.put32(result, total)
}

func (in *instance) readAt(d *descriptor, offset *int64) func([]byte) (int, Errno) {
	return func(buffer []byte) (int, Errno) {
		switch d.kind {
		case typeStream:
			return 0, 0
		case TypeDirectory:
			return 0, ErrnoIsDirectory
		}
		reply := in.file(FileRequest{Op: FileRead, Handle: d.handle, Offset: *offset, Length: len(buffer)})
		*offset += int64(len(reply.Data))
		return copy(buffer, reply.Data), reply.Errno
	}
}

func (in *instance) writeAt(d *descriptor, offset *int64) func([]byte) (int, Errno) {
	return func(buffer []byte) (int, Errno) {
		switch {
		case !d.writable:
			return 0, ErrnoBadFile
		case d.kind == typeStream:
			in.printed = append(in.printed, in.keptOfLog(buffer)...)
			return len(buffer), 0
		}
		reply := in.file(FileRequest{Op: FileWrite, Handle: d.handle, Offset: *offset, Append: d.append, Data: buffer})
		if reply.Errno != 0 {
			return 0, reply.Errno
		}
		*offset = reply.End
		return len(buffer), 0
	}
}

func (in *instance) read(d *descriptor, s []uint64) Errno {
	return in.vectors(s[1], s[2], s[3], in.readAt(d, &d.offset))
}

func (in *instance) write(d *descriptor, s []uint64) Errno {
	return in.vectors(s[1], s[2], s[3], in.writeAt(d, &d.offset))
}

func (in *instance) pread(d *descriptor, s []uint64) Errno {
	return in.vectors(s[1], s[2], s[4], in.readAt(d, new(int64(s[3]))))
}

func (in *instance) pwrite(d *descriptor, s []uint64) Errno {
	return in.vectors(s[1], s[2], s[4], in.writeAt(d, new(int64(s[3]))))
}

func (in *instance) seek(d *descriptor, s []uint64) Errno {
	if d.kind != TypeRegular {
		return ErrnoBadFile
	}
	offset := int64(s[1])
	switch uint8(s[2]) {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += d.offset
	case io.SeekEnd:
		reply := in.file(FileRequest{Op: FileDescribe, Handle: d.handle})
		if reply.Errno != 0 {
			return reply.Errno
		}
		offset += reply.Info.Size
	default:
		return ErrnoInvalid
	}
	if offset < 0 {
		return ErrnoInvalid
	}
	d.offset = offset
	return in.put64(s[3], uint64(offset))
}

func (in *instance) tell(d *descriptor, s []uint64) Errno {
	return in.seek(d, []uint64{s[0], 0, io.SeekCurrent, s[1]})
}

func (in *instance) resize(d *descriptor, s []uint64) Errno {
	if !d.writable || d.kind != TypeRegular {
		return ErrnoBadFile
	}
	return in.file(FileRequest{Op: FileResize, Handle: d.handle, Offset: int64(s[1])}).Errno
}

func (in *instance) statOpen(d *descriptor, s []uint64) Errno {
	if d.handle == 0 {
		return in.putStatus(s[1], d.path, FileReply{Info: FileInfo{Type: d.kind}})
	}
	return in.putStatus(s[1], d.path, in.file(FileRequest{Op: FileDescribe, Handle: d.handle}))
}

// describeOpen writes an fdstat. Runtimes ask only for the rights that a folder says it passes on.
func (in *instance) describeOpen(d *descriptor, s []uint64) Errno {
	status := in.linear(s[1], 24)
	clear(status)
	if status[0] = byte(d.kind); d.append {
		status[2] = flagAppend
	}
	if d.kind != typeStream {
		le.PutUint64(status[8:], allRights)
		le.PutUint64(status[16:], allRights)
	}
	return 0
}

func (*instance) setFlags(d *descriptor, s []uint64) Errno {
	if d.kind == typeStream {
		return ErrnoBadFile // Or a runtime would poll it.
	}
	d.append = s[1]&flagAppend != 0
	return 0
}

// closeOpen leaves the streams and the mount points usable.
func (in *instance) closeOpen(d *descriptor, s []uint64) Errno {
	delete(in.descriptors, uint32(s[0]))
	if d.handle == 0 {
		return 0
	}
	return in.file(FileRequest{Op: FileClose, Handle: d.handle}).Errno
}

// list fills a buffer with entries. The last may be cut short, and is then asked for again.
func (in *instance) list(d *descriptor, s []uint64) Errno {
	if d.kind != TypeDirectory {
		return ErrnoNotDirectory
	}
	if d.handle == 0 {
		reply := in.file(FileRequest{Op: FileOpen, Path: d.path, Directory: true, Follow: true})
		if d.handle = reply.Handle; reply.Errno != 0 {
			return reply.Errno
		}
	}
	buffer, filled := in.linear(s[1], s[2]), 0
	for next := int64(min(s[3], math.MaxInt32)); filled < len(buffer); next++ {
		if next == 0 || next < d.offset || next >= d.offset+int64(len(d.entries)) {
			reply := in.file(FileRequest{Op: FileList, Handle: d.handle, Offset: next})
			if d.offset, d.entries = next, reply.Entries; reply.Errno != 0 {
				return reply.Errno
			} else if len(d.entries) == 0 {
				break
			}
		}
		entry := d.entries[next-d.offset]
		record := le.AppendUint64(nil, uint64(next+1))
		record = le.AppendUint64(record, inode(Path{d.path.Mount, path.Join(d.path.Name, entry.Name)}))
		record = le.AppendUint32(le.AppendUint32(record, uint32(len(entry.Name))), uint32(entry.Type))
		filled += copy(buffer[filled:], append(record, entry.Name...))
	}
	return in.put32(s[4], uint32(filled))
}
