package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func onBothRestorePaths(t *testing.T, load func(*testing.T) *subject, test func(*testing.T, *subject)) {
	for _, portable := range []bool{false, true} {
		t.Run(fmt.Sprint("portable=", portable), func(t *testing.T) {
			s := load(t)
			if portable {
				s.UsePortableMemory()
			}
			test(t, s)
		})
	}
}

// Each guest traps if it finds what it is about to leave.
func TestNothingSurvivesACall(t *testing.T) { inBothModes(t, testNothingSurvivesACall) }

func testNothingSurvivesACall(t *testing.T) {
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

// Random code ends in each way that a call can. The instance that the next call
// would get is then compared, whole, with one that its own code has just started.
func TestTheNextInstanceEqualsANewOne(t *testing.T) {
	endings := []struct {
		code code
		kind sandbox.Kind
	}{{nil, -1}, {nil, -1}, {unreachable, sandbox.Trapped}, {forever(), sandbox.TimedOut}, {join(i32(40), memoryGrow, drop), -1}, {join(i32(300), memoryGrow, drop), -1}}
	for seed := range uint64(6) {
		w := newWriter(seed, 2)
		w.safe = true
		g := w.guest().importing(extism+"alloc", "I:I").importing(extism+"var_set", "II:")
		variable := func(size int64) code { return join(i64(1), call(0), i64(size), call(0), call(1)) }
		g.functions = append(g.functions, function{"_initialize", ":", join(i32(2), memoryGrow, drop, variable(3), i32(9), i32(9), store, i32(5), setGlobal(0))})
		for i := range 3 * len(endings) {
			// Changing a table or a segment costs the instance, so most of the code leaves them alone.
			w.tainting = i >= 2*len(endings)
			g.functions = append(g.functions, function{fmt.Sprint("run", i), ":", join(variable(int64(i)), w.statements(4), endings[i%len(endings)].code, w.scribble())})
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onBothRestorePaths(t, func(t *testing.T) *subject { return loadGuest(t, g) }, func(t *testing.T, s *subject) {
				s.plugin.Limits.Timeout = 10 * time.Millisecond
				testkit.Must(t, s.Prepare(t.Context(), s.plugin, s.Module))
				want, reused := s.Started(t, s.plugin), 0
				for range 30 {
					i := w.IntN(3 * len(endings))
					_, err := s.run(t.Context(), fmt.Sprint("run", i), "input")
					// On a busy machine any of them may run out of time.
					if failure, ok := errors.AsType[*sandbox.Error](err); ok && failure.Kind != sandbox.TimedOut && failure.Kind != endings[i%len(endings)].kind {
						t.Fatalf("run%d: %v", i, err)
					}
					reused += s.Idle(s.plugin).Count
					if got := s.Next(t, s.plugin); got != want {
						t.Fatalf("after run%d, which gave %v:\n got %s\nwant %s", i, err, got, want)
					}
				}
				if reused == 0 {
					t.Error("no instance was restored")
				}
			})
		})
	}
}

func TestARestoredInstanceEqualsTheSnapshot(t *testing.T) {
	onBothRestorePaths(t, func(t *testing.T) *subject { return loadBuilt(t, "probe") }, func(t *testing.T, s *subject) {
		s.plugin.Mounts = []string{"/a"}
		s.http = func(context.Context, sandbox.Request) (sandbox.Response, error) {
			return sandbox.Response{Status: 200, Body: []byte("answer")}, nil
		}
		testkit.Must(t, s.Prepare(t.Context(), s.plugin, s.Module))
		want := s.Next(t, s.plugin)
		random := rand.New(rand.NewPCG(1, 2))
		for range 70 {
			text := fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 1<<random.IntN(20)))
			job := [][2]string{{"echo", text}, {"echo", text}, {"say", text}, {"fetch", `{"then":"panic"}`}, {"fetch", `{"steps":[{"do":"hold","a":"/a/b"}]}`}, {"fetch", `{"requests":[{"url":"http://a.example"}]}`}}[random.IntN(6)]
			output, err := s.run(t.Context(), job[0], job[1])
			if job[0] == "echo" && output != text {
				t.Fatalf("echo gave %d bytes for %d: %v", len(output), len(text), err)
			}
			if s.Idle(s.plugin).Count != 1 {
				t.Fatalf("%s cost the instance: %v", job[0], err)
			}
			if got := s.Next(t, s.plugin); got != want {
				t.Fatalf("after %s:\n got %s\nwant %s", job[0], got, want)
			}
		}
		t.Log("the memory is a", s.Idle(s.plugin).Memory)
	})
}
