package sandbox_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/testkit"
	"github.com/toolgate/toolgate/host/internal/worker"
)

// A subject is a module in a sandbox of its own.
type subject struct {
	*sandbox.Sandbox
	sandbox.Inert
	plugin sandbox.Plugin
	module []byte
	http   func(context.Context, sandbox.Request) (sandbox.Response, error)
	logged atomic.Int64
}

func (s *subject) Module() ([]byte, error)       { return s.module, nil }
func (s *subject) Log(_ slog.Level, text string) { s.logged.Add(int64(len(text))) }
func (s *subject) HTTP(ctx context.Context, r sandbox.Request) (sandbox.Response, error) {
	return s.http(ctx, r)
}

// File opens anything.
func (*subject) File(context.Context, sandbox.FileRequest) (sandbox.FileReply, error) {
	return sandbox.FileReply{Handle: 1, Info: sandbox.FileInfo{Type: sandbox.TypeRegular}}, nil
}

// beside returns another plugin in the same sandbox.
func (s *subject) beside(name string, module []byte) *subject {
	other := &subject{Sandbox: s.Sandbox, module: module, plugin: s.plugin}
	other.plugin.Name, other.plugin.Digest = name, capabilities.Digest(module)
	return other
}

func (s *subject) run(ctx context.Context, export, input string) (string, error) {
	output, err := s.Run(ctx, sandbox.Job{Plugin: s.plugin, Export: export, Input: []byte(input)}, s)
	return string(output), err
}

func loadIn(t *testing.T, cache string, module []byte) *subject {
	return loadWithin(t, sandbox.DefaultBudget, cache, module)
}

func loadWithin(t *testing.T, budget int, cache string, module []byte) *subject {
	t.Helper()
	box, err := sandbox.New(cache, budget)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, box.Close()) })
	box.StartWorker = worker.Starter(slog.New(slog.DiscardHandler))
	limits := sandbox.Limits{Timeout: time.Minute, Memory: 64 << 20, Output: 1 << 20, Log: 1 << 20, Compile: 10 * time.Minute}
	return &subject{Sandbox: box, module: module, plugin: sandbox.Plugin{Name: "subject", Digest: capabilities.Digest(module), Limits: limits, Isolated: inWorker(t)}}
}

// inBothModes runs a test in this process, and again with a worker for each plugin.
func inBothModes(t *testing.T, test func(*testing.T)) {
	t.Run("wasm", test)
	t.Run("process", test)
}

func inWorker(t *testing.T) bool { return strings.Contains(t.Name(), "/process") }

func loadGuest(t *testing.T, g guest) *subject { return loadIn(t, t.TempDir(), g.assemble()) }

func loadBuilt(t *testing.T, name string) *subject {
	t.Helper()
	return loadIn(t, testkit.CacheDir(t), built(t, name))
}

func built(t *testing.T, name string) []byte {
	return []byte(testkit.Read(t, "plugins/"+name+"/plugin.wasm"))
}

func wantKind(t *testing.T, err error, kind sandbox.Kind, text string) {
	t.Helper()
	if got, ok := errors.AsType[*sandbox.Error](err); !ok || got.Kind != kind || !strings.Contains(got.Message, text) {
		t.Errorf("got %#v, want kind %d with %q", err, kind, text)
	}
}

const (
	host   = "toolgate:host/v1/"
	wasi   = "wasi_snapshot_preview1/"
	extism = "extism:host/env/"
)

func TestADeepStackIsNotKeptAndADeeperOneIsRefused(t *testing.T) {
	g := guest{functions: []function{
		{"run", ":", join(i32(50_000), call(2))},
		{"deeper", ":", join(i32(800_000), call(2))},
		{"descend", "i:", join(code{0x20, 0, 0x04, 0x40, 0x20, 0}, i32(1), code{0x6b}, call(2), end)},
	}}
	s := loadGuest(t, g)
	_, err := s.run(t.Context(), "run", "")
	testkit.Must(t, err)
	if got := s.Next(t, s.plugin); got != s.Started(t, s.plugin) {
		t.Errorf("the next call gets %s", got)
	}
	_, err = s.run(t.Context(), "deeper", "")
	wantKind(t, err, sandbox.OverLimit, "nested too deeply")
}

func TestOutputLimitIsExact(t *testing.T) { inBothModes(t, testOutputLimitIsExact) }

func testOutputLimitIsExact(t *testing.T) {
	echo := running(call(0), call(1), call(2)).
		importing(extism+"input_offset", ":I").importing(extism+"input_length", ":I").importing(extism+"output_set", "II:")
	s := loadGuest(t, echo)
	input := strings.Repeat("x", s.plugin.Limits.Output)
	if output, err := s.run(t.Context(), "run", input); err != nil || output != input {
		t.Errorf("at the limit: %d bytes, %v", len(output), err)
	}
	_, err := s.run(t.Context(), "run", input+"x")
	wantKind(t, err, sandbox.OverLimit, "limits.output")
}

func TestASpinningGuestLetsTheCollectorRunAndCanBeCancelled(t *testing.T) {
	inBothModes(t, testASpinningGuestLetsTheCollectorRunAndCanBeCancelled)
}

func testASpinningGuestLetsTheCollectorRunAndCanBeCancelled(t *testing.T) {
	s := loadGuest(t, running(forever()))
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(100*time.Millisecond, func() {
		runtime.GC()
		cancel()
	})
	_, err := s.run(ctx, "run", "")
	wantKind(t, err, sandbox.Cancelled, "")
}

func TestAnSDKPluginHasRealRandomnessAndTime(t *testing.T) {
	s := loadBuilt(t, "probe")
	seen := map[string]bool{}
	for range 20 {
		output, err := s.run(t.Context(), "sample", "{}")
		testkit.Must(t, err)
		var got struct {
			Calls        int
			Weak, Strong string
			Now          int64
		}
		testkit.Must(t, json.Unmarshal([]byte(output), &got))
		if got.Calls != 1 || seen[got.Weak] || seen[got.Strong] || time.Since(time.Unix(got.Now, 0)).Abs() > time.Hour {
			t.Fatalf("got %s", output)
		}
		seen[got.Weak], seen[got.Strong] = true, true
	}
	if !s.Idle(s.plugin).Restorable {
		t.Error("it is not restored from a snapshot; does the SDK's reseed hook cover this release of Go?")
	}
}

func TestAnSDKPluginsFailures(t *testing.T) {
	s := loadBuilt(t, "probe")
	for then, c := range map[string]struct {
		kind sandbox.Kind
		text string
	}{
		"fail":  {sandbox.Failed, "it went wrong"},
		"panic": {sandbox.Failed, "panic: out of cheese"},
		"exit":  {sandbox.Trapped, "status 7"},
		"quit":  {sandbox.Trapped, "status 0"},
		"flood": {sandbox.OverLimit, "limits.log"},
		"hoard": {sandbox.OverLimit, "limits.memory"},
	} {
		_, err := s.run(t.Context(), "fetch", `{"then":"`+then+`"}`)
		wantKind(t, err, c.kind, c.text)
	}
	s.logged.Store(0)
	if _, err := s.run(t.Context(), "say", fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 200_000))); err != nil || s.logged.Load()>>10 != 64 {
		t.Errorf("it logged %d bytes: %v", s.logged.Load(), err)
	}
}

func TestRandomnessDrawnAtStartIsNotReplayed(t *testing.T) {
	inBothModes(t, testRandomnessDrawnAtStartIsNotReplayed)
}

func testRandomnessDrawnAtStartIsNotReplayed(t *testing.T) {
	g := guest{functions: []function{
		{"_initialize", ":", join(i32(0), i32(8), call(0), drop)},
		{"run", ":", join(i64(8), call(1), drop, i64(24), i32(0), code{0x29, 3, 0}, call(2), i64(24), i64(8), call(3))},
	}}.importing(wasi+"random_get", "ii:i").importing(extism+"alloc", "I:I").importing(extism+"store_u64", "II:").importing(extism+"output_set", "II:")
	for _, operatorAccepts := range []bool{false, true} {
		s := loadGuest(t, g)
		s.plugin.Snapshot = operatorAccepts
		first, err := s.run(t.Context(), "run", "")
		testkit.Must(t, err)
		if second, err := s.run(t.Context(), "run", ""); err != nil || (first == second) != operatorAccepts {
			t.Errorf("with snapshot: %t, got %x and %x, %v", operatorAccepts, first, second, err)
		}
	}
}

func TestStartingHasNoAuthority(t *testing.T) { inBothModes(t, testStartingHasNoAuthority) }

func testStartingHasNoAuthority(t *testing.T) {
	g := guest{functions: []function{{"_initialize", ":", join(i64(0), call(0), drop)}, {"run", ":", nil}}}.importing(host+"state_get", "I:I")
	_, err := loadGuest(t, g).run(t.Context(), "run", "")
	wantKind(t, err, sandbox.Unusable, "no authority")
}

func TestThePoolIsBounded(t *testing.T) {
	s := loadBuilt(t, "notify")
	arrived, release := make(chan struct{}, 100), make(chan struct{})
	s.http = func(context.Context, sandbox.Request) (sandbox.Response, error) {
		arrived <- struct{}{}
		<-release
		return sandbox.Response{Status: 200}, nil
	}
	var group sync.WaitGroup
	for range cap(arrived) {
		group.Go(func() {
			if _, err := s.run(t.Context(), "notification_send", `{"recipient":"a@b.example","template":"welcome"}`); err != nil {
				t.Error(err)
			}
		})
	}
	for range sandbox.MaxRunningPerPlugin {
		<-arrived
	}
	// With one plugin full, another still answers.
	_, err := s.beside("other", running().assemble()).run(t.Context(), "run", "")
	testkit.Must(t, err)

	close(release)
	if group.Wait(); s.Idle(s.plugin).Count != sandbox.MaxRunningPerPlugin {
		t.Errorf("100 calls made %d instances", s.Idle(s.plugin).Count)
	}
}

func TestTheCompileCacheIsUsed(t *testing.T) {
	cache, module := t.TempDir(), running().assemble()
	compiled := func() (files []os.FileInfo) {
		_, err := loadIn(t, cache, module).run(t.Context(), "run", "")
		testkit.Must(t, err)
		names, _ := filepath.Glob(cache + "/wazero*/*")
		for _, name := range names {
			info, err := os.Stat(name)
			testkit.Must(t, err)
			files = append(files, info)
		}
		return files
	}
	if first, second := compiled(), compiled(); len(first) != 1 || len(second) != 1 || !os.SameFile(first[0], second[0]) {
		t.Errorf("the cache had %v, and then %v", first, second)
	}
}

func TestOnlyTheNamedModuleRuns(t *testing.T) {
	s := loadGuest(t, running())
	s.module = running(unreachable).assemble()
	_, err := s.run(t.Context(), "run", "")
	wantKind(t, err, sandbox.Unusable, "not the one")
}
