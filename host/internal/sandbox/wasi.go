package sandbox

import (
	"crypto/rand"
	"fmt"
	"math"
	"slices"
	"time"
)

// WASI preview 1, for a guest with clocks, randomness and three standard
// streams. wazero's own keeps a descriptor table that a call could change for
// the next one; this one has no state.

const (
	errnoSuccess     = 0
	errnoBadFile     = 8
	errnoInvalid     = 28
	errnoUnsupported = 58

	stdin, stderr = 0, 2
	// maxVectors bounds the lists that one import walks.
	maxVectors = 1024
)

// An exitStatus ends a guest that called proc_exit.
type exitStatus uint32

func (s exitStatus) Error() string { return fmt.Sprintf("it exited with status %d", uint32(s)) }

var wasiFunctions = []hostFunction{
	{"args_sizes_get", "ii:i", (*instance).emptyList},
	{"args_get", "ii:i", answer(errnoSuccess)},
	{"environ_sizes_get", "ii:i", (*instance).emptyList},
	{"environ_get", "ii:i", answer(errnoSuccess)},
	{"clock_res_get", "ii:i", func(in *instance, s []uint64) { s[0] = in.put64(s[1], 1000) }},
	{"clock_time_get", "iIi:i", func(in *instance, s []uint64) { s[0] = in.put64(s[2], clock(uint32(s[0]))) }},
	{"random_get", "ii:i", (*instance).random},
	{"poll_oneoff", "iiii:i", (*instance).poll},
	{"sched_yield", ":i", answer(errnoSuccess)},
	{"proc_exit", "i:", func(_ *instance, s []uint64) { panic(exitStatus(s[0])) }},
	{"proc_raise", "i:i", answer(errnoUnsupported)},

	{"fd_write", "iiii:i", onStream((*instance).write)},
	{"fd_read", "iiii:i", onStream(func(in *instance, s []uint64) uint64 { return in.put32(s[3], 0) })},
	{"fd_fdstat_get", "ii:i", onStream(describeStream(24, 0))},
	{"fd_filestat_get", "ii:i", onStream(describeStream(64, 16))},
	{"fd_close", "i:i", onStream(func(*instance, []uint64) uint64 { return errnoSuccess })},

	{"fd_advise", "iIIi:i", noFile},
	{"fd_allocate", "iII:i", noFile},
	{"fd_datasync", "i:i", noFile},
	{"fd_fdstat_set_flags", "ii:i", noFile},
	{"fd_fdstat_set_rights", "iII:i", noFile},
	{"fd_filestat_set_size", "iI:i", noFile},
	{"fd_filestat_set_times", "iIIi:i", noFile},
	{"fd_pread", "iiiIi:i", noFile},
	{"fd_prestat_dir_name", "iii:i", noFile},
	{"fd_prestat_get", "ii:i", noFile},
	{"fd_pwrite", "iiiIi:i", noFile},
	{"fd_readdir", "iiiIi:i", noFile},
	{"fd_renumber", "ii:i", noFile},
	{"fd_seek", "iIii:i", noFile},
	{"fd_sync", "i:i", noFile},
	{"fd_tell", "ii:i", noFile},
	{"path_create_directory", "iii:i", noFile},
	{"path_filestat_get", "iiiii:i", noFile},
	{"path_filestat_set_times", "iiiiIIi:i", noFile},
	{"path_link", "iiiiiii:i", noFile},
	{"path_open", "iiiiiIIii:i", noFile},
	{"path_readlink", "iiiiii:i", noFile},
	{"path_remove_directory", "iii:i", noFile},
	{"path_rename", "iiiiii:i", noFile},
	{"path_symlink", "iiiii:i", noFile},
	{"path_unlink_file", "iii:i", noFile},
	{"sock_accept", "iii:i", noFile},
	{"sock_recv", "iiiiii:i", noFile},
	{"sock_send", "iiiii:i", noFile},
	{"sock_shutdown", "ii:i", noFile},
}

var noFile = answer(errnoBadFile)

func answer(errno uint64) func(*instance, []uint64) {
	return func(_ *instance, s []uint64) { s[0] = errno }
}

func onStream(operation func(*instance, []uint64) uint64) func(*instance, []uint64) {
	return func(in *instance, s []uint64) {
		if uint32(s[0]) > stderr {
			s[0] = errnoBadFile
			return
		}
		s[0] = operation(in, s)
	}
}

// linear returns a part of the guest's memory. The upper half of an i32 on the stack is undefined.
func (in *instance) linear(address, length uint64) []byte {
	return must(span(in.memory.bytes(), uint64(uint32(address)), uint64(uint32(length))))
}

func (in *instance) put32(address uint64, value uint32) (errno uint64) {
	le.PutUint32(in.linear(address, 4), value)
	return errnoSuccess
}

func (in *instance) put64(address, value uint64) (errno uint64) {
	le.PutUint64(in.linear(address, 8), value)
	return errnoSuccess
}

func (in *instance) emptyList(s []uint64) {
	in.put32(s[0], 0)
	s[0] = in.put32(s[1], 0)
}

var processStart = time.Now()

// clock reads the real-time clock for id 0, and the monotonic one for any other.
func clock(id uint32) uint64 {
	if id == 0 {
		return uint64(time.Now().UnixNano())
	}
	return uint64(time.Since(processStart))
}

func (in *instance) random(s []uint64) {
	in.drewRandom = true
	for part := range slices.Chunk(in.linear(s[0], s[1]), 1<<20) {
		in.stopIfDue()
		_, _ = rand.Read(part)
	}
	s[0] = errnoSuccess
}

// describeStream fills a status of the given size, whose file type is at typeAt.
func describeStream(size, typeAt uint64) func(*instance, []uint64) uint64 {
	const characterDevice = 2
	return func(in *instance, s []uint64) uint64 {
		status := in.linear(s[1], size)
		clear(status)
		status[typeAt] = characterDevice
		return errnoSuccess
	}
}

func (in *instance) write(s []uint64) uint64 {
	if uint32(s[0]) == stdin {
		return errnoBadFile
	}
	var written uint32
	for vector := range slices.Chunk(in.linear(s[1], 8*uint64(min(uint32(s[2]), maxVectors))), 8) {
		text := in.linear(uint64(le.Uint32(vector)), uint64(le.Uint32(vector[4:])))
		in.printed = append(in.printed, in.withinLogLimit(text)...)
		written += uint32(len(text))
	}
	return in.put32(s[3], written)
}

// poll waits for the earliest subscription. A stream is always ready.
func (in *instance) poll(s []uint64) {
	const subscriptionSize, eventSize = 48, 32
	count := uint64(uint32(s[2]))
	if count == 0 || count > maxVectors {
		s[0] = errnoInvalid
		return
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
	s[0] = in.put32(s[3], uint32(fired))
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
