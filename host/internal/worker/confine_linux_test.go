package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

func closed(opened io.Closer, err error) error {
	if err == nil {
		_ = opened.Close()
	}
	return err
}

// Each works in a process that is not confined.
var ordinary = []attempt{
	{"reading a file", func() error { return closed(os.Open("/proc/self/exe")) }},
	{"writing a file", func() error {
		file, err := os.CreateTemp("", "toolgate-test-")
		if err == nil {
			_ = os.Remove(file.Name())
		}
		return closed(file, err)
	}},
	{"listening", func() error {
		var plain net.ListenConfig
		plain.SetMultipathTCP(false) // Only seccomp stops that protocol.
		return closed(plain.Listen(context.Background(), "tcp4", "127.0.0.1:0"))
	}},
	{"running a program", func() error {
		_, err := syscall.ForkExec("/proc/self/exe", []string{"test", "-test.list=^$"}, nil)
		return err
	}},
	{"signalling the host", func() error { return syscall.Kill(os.Getppid(), 0) }},
	{"reading a file on new threads", func() error {
		var threads errgroup.Group
		refusals := make([]error, 16)
		for i := range refusals {
			threads.Go(func() error {
				runtime.LockOSThread() // The thread ends with the goroutine, so the next is a new one.
				refusals[i] = closed(os.Open("/proc/self/exe"))
				return nil
			})
		}
		if _ = threads.Wait(); slices.Contains(refusals, nil) {
			return nil
		}
		return refusals[0]
	}},
}

func systemCall(what string, number uintptr, arguments ...uintptr) attempt {
	a := slices.Concat(arguments, make([]uintptr, 6))
	return attempt{what, func() error {
		_, _, errno := unix.RawSyscall6(number, a[0], a[1], a[2], a[3], a[4], a[5])
		return errno
	}}
}

const invalid = ^uintptr(0)

// The kernel would refuse each of these for its arguments, with another error than the filter's.
var unusual = []attempt{
	systemCall("tracing", unix.SYS_PTRACE, unix.PTRACE_ATTACH, 0),
	systemCall("reading a process", unix.SYS_PROCESS_VM_READV, 0, 0, 0, 0, 0, 1),
	systemCall("writing a process", unix.SYS_PROCESS_VM_WRITEV, 0, 0, 0, 0, 0, 1),
	systemCall("holding a process", unix.SYS_PIDFD_OPEN, 0, invalid),
	systemCall("a pair of sockets", unix.SYS_SOCKETPAIR, invalid, invalid),
	systemCall("removing a file", unix.SYS_UNLINKAT, invalid, 0, invalid),
	systemCall("forking", unix.SYS_CLONE, unix.CLONE_SIGHAND),
	systemCall("a thread in a new namespace", unix.SYS_CLONE, unix.CLONE_THREAD|unix.CLONE_NEWUTS),
	systemCall("controlling a device", unix.SYS_IOCTL, invalid, unix.TCGETS),
	systemCall("privileged advice", unix.SYS_MADVISE, 1, 0, 1<<20),
	systemCall("shared memory", unix.SYS_MMAP, 0, 0, 0, unix.MAP_SHARED|unix.MAP_ANONYMOUS, invalid),
	systemCall("a file in memory", unix.SYS_MEMFD_CREATE, 0, invalid),
}

// openedByInit stands for a file of the embedding program's.
var openedByInit, _ = os.Open("/proc/self/exe")

// The workers of these tests are copies of this program, and so try these too.
var _ = func() bool {
	attempts = slices.Concat(attempts, ordinary, unusual, []attempt{{"reading what init opened", func() error {
		if n, _ := openedByInit.Read(make([]byte, 1)); n == 0 {
			return unix.EPERM
		}
		return nil
	}}})
	return true
}()

func TestAWorkerCanOpenNoFileSocketOrProgram(t *testing.T) {
	confinement, err := Probe()
	if err != nil || !confinement.Seccomp {
		t.Fatalf("got %+v, %v", confinement, err)
	}
	for _, a := range ordinary {
		if err := a.try(); err != nil {
			t.Errorf("%s fails even here: %v", a.what, err)
		}
		if !slices.Contains(confinement.Refused, a.what) {
			t.Errorf("the worker was not kept from %s", a.what)
		}
	}
	for _, a := range unusual {
		if err := a.try(); errors.Is(err, unix.EPERM) || !slices.Contains(confinement.Refused, a.what) {
			t.Errorf("%s gives %v here, and the worker was kept from %v", a.what, err, confinement.Refused)
		}
	}
}

// seccomp would hide a Landlock that does nothing.
func TestLandlockHoldsByItself(t *testing.T) {
	const inside = "TOOLGATE_TEST_LANDLOCK"
	if os.Getenv(inside) != "" {
		version, err := applyLandlock()
		fmt.Println("version", version, err)
		for _, a := range ordinary {
			fmt.Printf("%s: %t\n", a.what, a.try() == nil)
		}
		syscall.Exit(0)
	}
	command := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), inside+"=1")
	output, err := command.Output()
	var version int
	if _, scanErr := fmt.Sscanf(string(output), "version %d <nil>", &version); err != nil || scanErr != nil {
		t.Fatalf("got %s, %v", output, err)
	} else if version == 0 {
		t.Skip("this kernel has no Landlock")
	}
	since := map[string]int{"listening": 4, "signalling the host": 6}
	for _, a := range ordinary {
		if version >= since[a.what] && !strings.Contains(string(output), a.what+": false") {
			t.Errorf("version %d allows %s", version, a.what)
		}
	}
}

func TestAWorkerThatTakesTooMuchIsEnded(t *testing.T) {
	for want, most := range map[string]usage{"bytes of memory": {1 << 20, 1000}, "threads": {1 << 40, 1}} {
		w := startIdle(t)
		limits, _ := os.ReadFile(fmt.Sprintf("/proc/%d/limits", w.process.ID()))
		if !regexp.MustCompile(`(?s)file size +1048576 +1048576 .*core file size +0 +0 .*open files +132 +132 `).Match(limits) {
			t.Errorf("its limits are %s", limits)
		}
		if w.watch(new(atomic.Int64), most); !strings.Contains(w.cause.Load().Message, want) {
			t.Errorf("got %v", w.cause.Load())
		}
	}
}
