package sandbox

import (
	"crypto/rand"
	"fmt"
	"math"
	"slices"
	"time"
)

// WASI preview 1. wazero's own keeps a descriptor table that a call could
// change for the next one, and follows links out of a mount. This one keeps
// nothing past a call, and passes every file operation to Effects.

// maxVectors bounds the lists that one import walks.
const maxVectors = 1024

// An exitStatus ends a guest that called proc_exit.
type exitStatus uint32

func (s exitStatus) Error() string { return fmt.Sprintf("it exited with status %d", uint32(s)) }

var wasiFunctions = []hostFunction{
	wasi("args_sizes_get", "ii", (*instance).emptyList),
	wasi("args_get", "ii", always(0)),
	wasi("environ_sizes_get", "ii", (*instance).emptyList),
	wasi("environ_get", "ii", always(0)),
	wasi("clock_res_get", "ii", func(in *instance, s []uint64) Errno { return in.put64(s[1], 1000) }),
	wasi("clock_time_get", "iIi", func(in *instance, s []uint64) Errno { return in.put64(s[2], clock(uint32(s[0]))) }),
	wasi("random_get", "ii", (*instance).random),
	wasi("poll_oneoff", "iiii", (*instance).poll),
	wasi("sched_yield", "", always(0)),
	{"proc_exit", "i:", func(_ *instance, s []uint64) { panic(exitStatus(s[0])) }},

	wasi("fd_prestat_get", "ii", (*instance).describeMount),
	wasi("fd_prestat_dir_name", "iii", (*instance).nameMount),
	wasi("path_open", "iiiiiIIii", (*instance).open),
	wasi("path_filestat_get", "iiiii", (*instance).statPath),
	wasi("path_create_directory", "iii", onPath(FileMakeDir, 0)),
	wasi("path_remove_directory", "iii", onPath(FileRemoveDir, 0)),
	wasi("path_unlink_file", "iii", onPath(FileRemove, 0)),
	wasi("path_rename", "iiiiii", (*instance).rename),
	wasi("path_link", "iiiiiii", onPath(FileLink, 4)),
	wasi("path_symlink", "iiiii", onPath(FileLink, 2)),

	wasi("fd_read", "iiii", onOpen((*instance).read)),
	wasi("fd_write", "iiii", onOpen((*instance).write)),
	wasi("fd_pread", "iiiIi", onOpen((*instance).pread)),
	wasi("fd_pwrite", "iiiIi", onOpen((*instance).pwrite)),
	wasi("fd_seek", "iIii", onOpen((*instance).seek)),
	wasi("fd_tell", "ii", onOpen((*instance).tell)),
	wasi("fd_readdir", "iiiIi", onOpen((*instance).list)),
	wasi("fd_filestat_get", "ii", onOpen((*instance).statOpen)),
	wasi("fd_filestat_set_size", "iI", onOpen((*instance).resize)),
	wasi("fd_fdstat_get", "ii", onOpen((*instance).describeOpen)),
	wasi("fd_fdstat_set_flags", "ii", onOpen((*instance).setFlags)),
	wasi("fd_close", "i", onOpen((*instance).closeOpen)),
	// What is written is made durable when its file is closed, at the latest with the call's end.
	wasi("fd_sync", "i", always(0)),
	wasi("fd_datasync", "i", always(0)),
	wasi("fd_advise", "iIIi", always(0)),

	wasi("proc_raise", "i", always(ErrnoUnsupported)),
	wasi("fd_allocate", "iII", always(ErrnoUnsupported)),
	wasi("fd_fdstat_set_rights", "iII", always(ErrnoUnsupported)),
	wasi("fd_filestat_set_times", "iIIi", always(ErrnoUnsupported)),
	wasi("fd_renumber", "ii", always(ErrnoUnsupported)),
	wasi("path_filestat_set_times", "iiiiIIi", always(ErrnoUnsupported)),
	wasi("path_readlink", "iiiiii", always(ErrnoInvalid)),
	wasi("sock_accept", "iii", always(ErrnoBadFile)),
	wasi("sock_recv", "iiiiii", always(ErrnoBadFile)),
	wasi("sock_send", "iiiii", always(ErrnoBadFile)),
	wasi("sock_shutdown", "ii", always(ErrnoBadFile)),
}

// wasi makes an import of a function that returns an Errno.
func wasi(name, parameters string, run func(*instance, []uint64) Errno) hostFunction {
	return hostFunction{name, parameters + ":i", func(in *instance, s []uint64) { s[0] = uint64(run(in, s)) }}
}

func always(errno Errno) func(*instance, []uint64) Errno {
	return func(*instance, []uint64) Errno { return errno }
}

// linear returns a part of the guest's memory. The upper half of an i32 on the stack is undefined.
func (in *instance) linear(address, length uint64) []byte {
	return must(span(in.memory.bytes(), uint64(uint32(address)), uint64(uint32(length))))
}

func (in *instance) put32(address uint64, value uint32) Errno {
	le.PutUint32(in.linear(address, 4), value)
	return 0
}

func (in *instance) put64(address, value uint64) Errno {
	le.PutUint64(in.linear(address, 8), value)
	return 0
}

func (in *instance) emptyList(s []uint64) Errno {
	in.put32(s[0], 0)
	return in.put32(s[1], 0)
}

var processStart = time.Now()

// clock reads the real-time clock for id 0, and the monotonic one for any other.
func clock(id uint32) uint64 {
	if id == 0 {
		return uint64(time.Now().UnixNano())
	}
	return uint64(time.Since(processStart))
}

func (in *instance) random(s []uint64) Errno {
	in.drewRandom = true
	for part := range slices.Chunk(in.linear(s[0], s[1]), 1<<20) {
		in.stopIfDue()
		_, _ = rand.Read(part)
	}
	return 0
}

// poll waits for the earliest subscription. A file is always ready.
func (in *instance) poll(s []uint64) Errno {
	const subscriptionSize, eventSize = 48, 32
	count := uint64(uint32(s[2]))
	if count == 0 || count > maxVectors {
		return ErrnoInvalid
	}
	subscriptions := slices.Collect(slices.Chunk(in.linear(s[0], count*subscriptionSize), subscriptionSize))
	waits := make([]time.Duration, count)
	for i, subscription := range subscriptions {
		waits[i] = waitFor(subscription)
	}
	earliest := slices.Min(waits)
	in.sleep(earliest)
	var fired uint64
	for i, subscription := range subscriptions {
		if waits[i] == earliest {
			var event [eventSize]byte
			copy(event[:8], subscription)
			event[10] = subscription[8]
			copy(in.linear(s[1]+fired*eventSize, eventSize), event[:])
			fired++
		}
	}
	return in.put32(s[3], uint32(fired))
}

func waitFor(subscription []byte) time.Duration {
	if isClock := subscription[8] == 0; !isClock {
		return 0
	}
	timeout := le.Uint64(subscription[24:])
	if absolute := subscription[40]&1 != 0; absolute {
		timeout -= min(timeout, clock(le.Uint32(subscription[16:])))
	}
	return time.Duration(min(timeout, math.MaxInt64))
}
