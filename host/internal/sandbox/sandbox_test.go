package sandbox_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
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

func (s *subject) run(ctx context.Context, export, input string) (string, error) {
	output, err := s.Run(ctx, sandbox.Job{Plugin: s.plugin, Export: export, Input: []byte(input)}, s)
	return string(output), err
}

func loadIn(t *testing.T, cache string, module []byte) *subject {
	t.Helper()
	box, err := sandbox.New(cache, sandbox.DefaultBudget)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, box.Close()) })
	limits := sandbox.Limits{Timeout: time.Minute, Memory: 64 << 20, Output: 1 << 20, Log: 1 << 20, Compile: sandbox.DefaultLimits.Compile}
	return &subject{Sandbox: box, module: module, plugin: sandbox.Plugin{Name: "subject", Digest: capabilities.Digest(module), Limits: limits}}
}

func loadGuest(t *testing.T, g guest) *subject { return loadIn(t, t.TempDir(), g.assemble()) }

func loadBuilt(t *testing.T, name string) *subject {
	t.Helper()
	module, err := os.ReadFile(testkit.Built(t, "plugins/"+name+"/plugin.wasm"))
	testkit.Must(t, err)
	return loadIn(t, testkit.CacheDir(t), module)
}

func wantKind(t *testing.T, err error, kind sandbox.Kind, text string) {
	t.Helper()
	if got, ok := errors.AsType[*sandbox.Error](err); !ok || got.Kind != kind || !strings.Contains(got.Message, text) {
		t.Errorf("got %#v, want kind %d with %q", err, kind, text)
	}
}

const (
	wasi   = "wasi_snapshot_preview1/"
	extism = "extism:host/env/"
)

func TestMisbehavingGuestsAreStopped(t *testing.T) {
	// twice calls itself twice, to a depth of 60, with no loop.
	twice := guest{functions: []function{
		{"run", ":", join(i32(60), call(1))},
		{"twice", "i:", join(code{0x20, 0, 0x04, 0x40}, bytes.Repeat(join(code{0x20, 0}, i32(1), code{0x6b}, call(1)), 2), end)},
	}}
	// unwinding does its work on the way back from a deep recursion.
	unwinding := guest{functions: []function{
		{"run", ":", forever(i32(100_000), call(1))},
		{"deep", "i:", join(code{0x20, 0, 0x04, 0x40, 0x20, 0}, i32(1), code{0x6b}, call(1), end, bytes.Repeat(join(i32(0), i32(1), store), 5_000))},
	}}
	startsForever := running(forever())
	startsForever.start = 1
	sleeps := running(i32(24), i64(1<<62), code{0x37, 3, 0}, i32(0), i32(64), i32(1), i32(128), call(0), drop).importing(wasi+"poll_oneoff", "iiii:i")
	large := running(forever(i32(0), i32(0), i32(60<<20), memoryFill))
	large.pages = 960
	random := running(forever(i32(0), i32(60<<20), call(0), drop)).importing(wasi+"random_get", "ii:i")
	random.pages = 960

	for name, c := range map[string]struct {
		guest guest
		kind  sandbox.Kind
		text  string
	}{
		"a loop":                      {running(forever()), sandbox.TimedOut, "limits.timeout"},
		"recursion without a loop":    {twice, sandbox.TimedOut, "limits.timeout"},
		"work while unwinding":        {unwinding, sandbox.TimedOut, "limits.timeout"},
		"a loop in the start section": {startsForever, sandbox.TimedOut, "did not start"},
		"a sleep":                     {sleeps, sandbox.TimedOut, "limits.timeout"},
		"bulk memory":                 {large, sandbox.TimedOut, "limits.timeout"},
		"costly imports":              {random, sandbox.TimedOut, "limits.timeout"},
		"a trap":                      {running(unreachable), sandbox.Trapped, "unreachable"},
		"an exit":                     {running(i32(3), call(0)).importing(wasi+"proc_exit", "i:"), sandbox.Trapped, "status 3"},
		"a status with no message":    {guest{functions: []function{{"run", ":i", i32(2)}}}, sandbox.Failed, "status 2"},
		"growing memory":              {running(i32(2000), memoryGrow, i32(0), code{0x48}, trapIf), sandbox.OverLimit, "limits.memory"},
		"starting too large":          {guest{functions: running().functions, pages: 2000}, sandbox.OverLimit, "limits.memory"},
		"one huge block":              {running(i64(-1), call(0), drop).importing(extism+"alloc", "I:I"), sandbox.OverLimit, "limits.memory"},
		"a block out of bounds":       {running(i64(-8), call(0), drop).importing(extism+"load_u64", "I:I"), sandbox.Trapped, "out of bounds"},
		"an output out of bounds":     {running(i64(8), i64(-1), call(0)).importing(extism+"output_set", "II:"), sandbox.Trapped, "out of bounds"},
		"a huge table":                {running(nullFunc, i32(1<<27), tableGrow, i32(0), code{0x48}, trapIf), sandbox.Trapped, "unreachable"},
		"the meter's global":          {running(i32(1<<30), setGlobal(2)), sandbox.Unusable, "no global 2"},
		"the meter's function":        {running(i32(0), call(1), drop), sandbox.Unusable, "no function 1"},
		"the meter's import":          {running().importing("toolgate:meter/refuel", ":i"), sandbox.Unusable, "does not offer"},
		"an unknown import":           {running().importing("env/system", ":"), sandbox.Unusable, "env"},
		"an unknown instruction":      {running(code{0x12, 0}), sandbox.Unusable, "0x12"},
		"invalid code":                {running(drop), sandbox.Unusable, "cannot be loaded"},
		"a huge signature":            {running().importing(wasi+"x", ":"+strings.Repeat("i", 1000)), sandbox.Unusable, "the limit is 16"},
		"no such export":              {guest{functions: []function{{"other", ":", nil}}}, sandbox.Unusable, `does not export "run"`},
		"an export that takes a ref":  {guest{functions: []function{{"run", "r:", nil}}}, sandbox.Unusable, `does not export "run"`},
	} {
		t.Run(name, func(t *testing.T) {
			s := loadGuest(t, c.guest)
			if c.kind == sandbox.TimedOut {
				s.plugin.Limits.Timeout = 50 * time.Millisecond
			}
			for range 2 {
				_, err := s.run(t.Context(), "run", "")
				wantKind(t, err, c.kind, c.text)
			}
		})
	}
}

func TestHoardingIsBounded(t *testing.T) {
	for text, g := range map[string]guest{
		"nested too deeply":   running(call(0)),
		"limits.memory":       running(forever(i64(4096), call(0), drop)).importing(extism+"alloc", "I:I"),
		"function references": running(forever(code{0xd2, 0}, drop)),
	} {
		_, err := loadGuest(t, g).run(t.Context(), "run", "")
		wantKind(t, err, sandbox.OverLimit, text)
	}
}

func TestADeepStackIsNotKeptAndADeeperOneIsRefused(t *testing.T) {
	g := guest{functions: []function{
		{"run", ":", join(i32(50_000), call(2))},
		{"deeper", ":", join(i32(800_000), call(2))},
		{"descend", "i:", join(code{0x20, 0, 0x04, 0x40, 0x20, 0}, i32(1), code{0x6b}, call(2), end)},
	}}
	s := loadGuest(t, g)
	_, err := s.run(t.Context(), "run", "")
	testkit.Must(t, err)
	testkit.Must(t, s.CompareWithSnapshot(s.plugin))
	_, err = s.run(t.Context(), "deeper", "")
	wantKind(t, err, sandbox.OverLimit, "nested too deeply")
}

func TestOutputLimitIsExact(t *testing.T) {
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
	s := loadGuest(t, running(forever()))
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(100*time.Millisecond, func() {
		runtime.GC()
		cancel()
	})
	_, err := s.run(ctx, "run", "")
	wantKind(t, err, sandbox.Cancelled, "")
}

func onBothRestorePaths(t *testing.T, load func(*testing.T) *subject, test func(*testing.T, *subject)) {
	for _, portable := range []bool{false, true} {
		t.Run(fmt.Sprint("portable=", portable), func(t *testing.T) {
			s := load(t)
			if portable {
				s.UsePortableMemory()
			}
			test(t, s)
			t.Log(s.Idle(s.plugin).Memory)
		})
	}
}

// Each guest traps if it finds what it is about to leave.
func TestNothingSurvivesACall(t *testing.T) {
	const pages, beyond = 16, 17 << 16
	for name, g := range map[string]guest{
		"memory":       running(i32(70_000), load, trapIf, i32(70_000), i32(1), store),
		"a global":     running(getGlobal(0), trapIf, i32(1), setGlobal(0)),
		"a vector":     running(getGlobal(1), code{0xfd, 83}, trapIf, code{0xfd, 12}, make(code, 15), code{1}, setGlobal(1)),
		"memory size":  running(memorySize, i32(pages), notEqual, trapIf, i32(3), memoryGrow, drop),
		"grown memory": running(i32(3), memoryGrow, drop, i32(beyond), load, trapIf, i32(beyond), i32(1), store),
		"table size":   running(tableSize, i32(1), notEqual, trapIf, nullFunc, i32(1), tableGrow, drop),
		"a table":      running(i32(0), code{0x25, 0, 0xd1, 0x45}, trapIf, i32(0), code{0xd2, 0, 0x26, 0}),
		"a segment":    running(i32(0), i32(0), i32(4), code{0xfc, 8, 0, 0, 0xfc, 9, 0}),
		"a variable": running(i64(1), call(0), call(1), code{0xa7}, trapIf, i64(1), call(0), i64(1), call(0), call(2)).
			importing(extism+"alloc", "I:I").importing(extism+"var_get", "I:I").importing(extism+"var_set", "II:"),
		"a block": running(i64(8), call(0), drop, i64(24), call(1), code{0xa7}, trapIf, i64(24), i64(1), call(2)).
			importing(extism+"alloc", "I:I").importing(extism+"load_u64", "I:I").importing(extism+"store_u64", "II:"),
	} {
		g.pages = pages
		t.Run(name, func(t *testing.T) {
			onBothRestorePaths(t, func(t *testing.T) *subject { return loadGuest(t, g) }, func(t *testing.T, s *subject) {
				for i := range 4 {
					if _, err := s.run(t.Context(), "run", ""); err != nil {
						t.Fatalf("call %d: %v", i, err)
					}
				}
			})
		})
	}
}

func TestMemoryEndsWhereTheSnapshotsDoes(t *testing.T) {
	g := guest{pages: 16, functions: []function{{"grow", ":", join(i32(3), memoryGrow, drop)}, {"run", ":", join(i32(16<<16), load, drop)}}}
	onBothRestorePaths(t, func(t *testing.T) *subject { return loadGuest(t, g) }, func(t *testing.T, s *subject) {
		_, err := s.run(t.Context(), "grow", "")
		if testkit.Must(t, err); s.Idle(s.plugin).Count != 1 {
			t.Error("growth cost the instance")
		}
		_, err = s.run(t.Context(), "run", "")
		wantKind(t, err, sandbox.Trapped, "out of bounds")
	})
}

func TestARestoredInstanceEqualsTheSnapshot(t *testing.T) {
	onBothRestorePaths(t, func(t *testing.T) *subject { return loadBuilt(t, "probe") }, func(t *testing.T, s *subject) {
		s.http = func(context.Context, sandbox.Request) (sandbox.Response, error) {
			return sandbox.Response{Status: 200, Body: []byte("answer")}, nil
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 70 {
			text := fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 1<<random.IntN(20)))
			job := [][2]string{{"echo", text}, {"echo", text}, {"say", text}, {"fetch", `{"then":"panic"}`}, {"fetch", `{"requests":[{"url":"http://a.example"}]}`}}[random.IntN(5)]
			output, err := s.run(t.Context(), job[0], job[1])
			if job[0] == "echo" && output != text {
				t.Fatalf("echo gave %d bytes for %d: %v", len(output), len(text), err)
			}
			if s.Idle(s.plugin).Count != 1 {
				t.Fatalf("%s cost the instance: %v", job[0], err)
			}
			testkit.Must(t, s.CompareWithSnapshot(s.plugin))
		}
	})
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
		"hoard": {sandbox.OverLimit, "limits.memory"},
	} {
		_, err := s.run(t.Context(), "fetch", `{"then":"`+then+`"}`)
		wantKind(t, err, c.kind, c.text)
	}
	s.logged.Store(0)
	if _, err := s.run(t.Context(), "say", fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 200_000))); err != nil || s.logged.Load() > 65<<10 {
		t.Errorf("it logged %d bytes: %v", s.logged.Load(), err)
	}
}

func TestRandomnessDrawnAtStartIsNotReplayed(t *testing.T) {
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

func TestStartingHasNoAuthority(t *testing.T) {
	g := guest{functions: []function{{"_initialize", ":", join(i64(0), call(0), drop)}, {"run", ":", nil}}}.importing("toolgate:host/v1/state_get", "I:I")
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
	other := &subject{Sandbox: s.Sandbox, module: running().assemble(), plugin: s.plugin}
	other.plugin.Name, other.plugin.Digest = "other", capabilities.Digest(other.module)
	_, err := other.run(t.Context(), "run", "")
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
	wantKind(t, err, sandbox.Unusable, "changed")
}
