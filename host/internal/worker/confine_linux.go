package worker

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/landlock-lsm/go-landlock/landlock"
	abi "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// Confines reports whether this system keeps a worker from files, sockets and programs.
const Confines = true

// confine holds every thread of this process to memory, time and the
// descriptors that it has. seccomp alone does all of that, so only Landlock may be missing.
func confine(snapshotSize int) (c Confinement, err error) {
	// Should the machine run out of memory, the kernel then ends a worker before the host.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	if err := errors.Join(limit(unix.RLIMIT_CORE, 0), limit(unix.RLIMIT_NOFILE, 4*laneCount), limit(unix.RLIMIT_FSIZE, snapshotSize)); err != nil {
		return c, err
	}
	if c.Landlock, err = applyLandlock(); err != nil {
		return c, fmt.Errorf("apply Landlock: %w", err)
	}
	if err := applySeccomp(); err != nil {
		return c, fmt.Errorf("apply seccomp: %w", err)
	}
	c.Seccomp = true
	for _, a := range attempts {
		if err := a.try(); !errors.Is(err, unix.EPERM) {
			return c, fmt.Errorf("it is not kept from %s", a.what)
		}
		c.Refused = append(c.Refused, a.what)
	}
	return c, nil
}

type attempt struct {
	what string
	try  func() error
}

// attempts prove the confinement, in each worker before it is given a module. None does harm if it succeeds.
var attempts = []attempt{
	{"opening a file", func() error { _, err := unix.Open("/", unix.O_RDONLY, 0); return err }},
	{"opening a socket", func() error { _, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0); return err }},
	{"starting a program", func() error { return unix.Exec("/", []string{"/"}, nil) }},
	{"reaching another process", func() error { return unix.Tgkill(os.Getppid(), os.Getppid(), 0) }},
}

// dropInherited voids what the host was itself given, and what the program's
// other init functions have opened. Those may write on, so each number stays taken.
func dropInherited() error {
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	void, err := unix.Open(os.DevNull, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		// Go's runtime has an epoll and an eventfd.
		if name, gone := os.Readlink("/proc/self/fd/" + entry.Name()); gone == nil && fd > unix.Stderr && fd != void && !strings.HasPrefix(name, "anon_inode:[event") {
			err = errors.Join(err, unix.Dup3(void, fd, 0))
		}
	}
	return errors.Join(err, unix.Close(void))
}

func limit(resource, most int) error {
	var now unix.Rlimit
	if err := unix.Getrlimit(resource, &now); err != nil {
		return err
	}
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: min(uint64(most), now.Max), Max: min(uint64(most), now.Max)})
}

// applyLandlock handles every right that the kernel knows, and grants none.
func applyLandlock() (version int, _ error) {
	version, err := abi.LandlockGetABIVersion()
	if err != nil {
		return 0, nil //nolint:nilerr // The kernel has no Landlock.
	}
	return version, landlock.V11.BestEffort().Restrict()
}

const newNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET

// applySeccomp allows what the runtimes of Go and C and the sandbox need, once they have started.
func applySeccomp() error {
	when := func(name string, argument uint32, operation seccomp.Operation, value int) seccomp.NameWithConditions {
		return seccomp.NameWithConditions{Name: name, Conditions: []seccomp.Condition{{Argument: argument, Operation: operation, Value: uint64(value)}}}
	}
	// The filter must be set by the thread that has given up new privileges.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Flag: seccomp.FilterFlagTSync, Policy: seccomp.Policy{
		DefaultAction: seccomp.ActionErrno,
		Syscalls: []seccomp.SyscallGroup{{
			Action: seccomp.ActionAllow,
			Names: []string{
				"futex", "read", "write", "epoll_pwait", "nanosleep", "sched_yield", "getrandom", "epoll_ctl", "close",
				"munmap", "mprotect", "brk", "clock_gettime", "clock_nanosleep", "getpid", "gettid",
				"rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "restart_syscall",
				"sched_getaffinity", "set_robust_list", "rseq", "exit", "exit_group",
			},
			NamesWithCondtions: []seccomp.NameWithConditions{
				when("ioctl", 1, seccomp.Equal, sandbox.PagemapScan),
				when("tgkill", 0, seccomp.Equal, os.Getpid()),
				{Name: "clone", Conditions: []seccomp.Condition{
					{Operation: seccomp.BitsSet, Value: unix.CLONE_THREAD}, {Operation: seccomp.BitsNotSet, Value: newNamespaces},
				}},
				// Such memory would not show as this process's own.
				when("mmap", 3, seccomp.BitsNotSet, unix.MAP_SHARED|unix.MAP_HUGETLB),
				// From there on, advice lets root damage the machine's memory.
				when("madvise", 2, seccomp.LessThan, unix.MADV_HWPOISON),
			},
		}, {
			// A filter cannot read its flags. C falls back to clone, but only on this error.
			Action: seccomp.ActionErrno | seccomp.Action(unix.ENOSYS),
			Names:  []string{"clone3"},
		}},
	}})
}

// usageOf is zero for a process that has ended.
func usageOf(pid int) (u usage) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(status)) {
		var name string
		var amount int
		switch _, _ = fmt.Sscan(line, &name, &amount); name {
		case "VmRSS:", "VmSwap:", "VmPTE:":
			u.memory += amount << 10
		case "Threads:":
			u.threads = amount
		}
	}
	return u
}
