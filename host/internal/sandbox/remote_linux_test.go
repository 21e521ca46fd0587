package sandbox_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// runs reports whether a process has a thread that has neither stopped nor ended.
func runs(id int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", id))
	return slices.ContainsFunc(threads, func(name string) bool {
		status, _ := os.ReadFile(name)
		return regexp.MustCompile(`State:\s[RSD]`).Match(status)
	})
}

// startInWorker returns a plugin that makes one request, and a function that signals its worker.
func startInWorker(t *testing.T, timeout time.Duration) (*subject, func(syscall.Signal)) {
	t.Parallel()
	s := loadGuest(t, slowGuests()["a slow upstream"])
	s.plugin.Name, s.plugin.Isolated, s.plugin.Limits.Timeout = t.Name(), true, timeout
	s.http = func(context.Context, sandbox.Request) (sandbox.Response, error) { return sandbox.Response{}, nil }
	testkit.Must(t, s.Prepare(t.Context(), s.plugin, s.Module))
	return s, func(signal syscall.Signal) {
		id := testkit.Workers(os.Getpid(), t.Name())[0]
		for testkit.Must(t, syscall.Kill(id, signal)); runs(id); {
			time.Sleep(time.Millisecond)
		}
	}
}

func TestAStuckWorkerFailsOnlyItsOwnCallAndIsReplaced(t *testing.T) {
	s, signal := startInWorker(t, time.Minute)
	other, answer := s.beside("other", running().assemble()), s.http
	s.http = func(ctx context.Context, r sandbox.Request) (sandbox.Response, error) {
		signal(syscall.SIGSTOP)
		if _, err := other.run(ctx, "run", ""); err != nil {
			t.Error(err)
		}
		return answer(ctx, r)
	}
	_, err := s.run(t.Context(), "run", "{}")
	wantKind(t, err, sandbox.TimedOut, "stopped answering")
	s.http = answer
	_, err = s.run(t.Context(), "run", "{}")
	testkit.Must(t, err)
}

func TestACallThatHasNotBegunGoesToTheNextWorker(t *testing.T) {
	s, signal := startInWorker(t, time.Minute)
	for _, how := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		signal(how)
		_, err := s.run(t.Context(), "run", "{}")
		testkit.Must(t, err)
	}
	// What a worker held is free once it has ended.
	signal(syscall.SIGKILL)
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		if all, _, _ := s.Held(); all == 0 {
			break
		} else if time.Since(began) > time.Minute {
			t.Fatalf("%d bytes are still held", all)
		}
	}
}

func TestAWorkerThatIsKilledAsItStartsGetsOneMoreTry(t *testing.T) {
	for kills, want := range []string{"", "", "keeps ending"} {
		s := loadGuest(t, running())
		start := s.StartWorker
		s.plugin.Name, s.plugin.Isolated = t.Name(), true
		s.StartWorker = func(plugin sandbox.Plugin, budget int, lend sandbox.Lender) (sandbox.Worker, error) {
			earlier := testkit.Workers(os.Getpid(), t.Name())
			worker, err := start(plugin, budget, lend)
			for _, id := range testkit.Workers(os.Getpid(), t.Name()) {
				if !slices.Contains(earlier, id) && kills > 0 {
					kills--
					_ = syscall.Kill(id, syscall.SIGKILL)
				}
			}
			return worker, err
		}
		if _, err := s.run(t.Context(), "run", ""); want == "" {
			testkit.Must(t, err)
		} else {
			wantKind(t, err, sandbox.Unusable, want)
		}
	}
}
