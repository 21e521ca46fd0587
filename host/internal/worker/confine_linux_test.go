package worker

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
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
	{"listening", func() error { return closed((&net.ListenConfig{}).Listen(context.Background(), "tcp4", "127.0.0.1:0")) }},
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

// The workers of these tests are copies of this program, and so try these too.
var _ = func() bool {
	attempts = append(attempts, ordinary...)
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
