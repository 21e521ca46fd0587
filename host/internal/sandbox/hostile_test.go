package sandbox_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

type misbehaviour struct {
	guest guest
	kind  sandbox.Kind
	text  string
}

func (g guest) with(change func(*guest)) guest {
	change(&g)
	return g
}

func (g guest) large() guest { return g.with(func(g *guest) { g.pages = 960 }) }

// fillUp grows memory by 60 MiB, and touches all of it.
var fillUp = join(i32(960), memoryGrow, drop, i32(0), i32(1), i32(60<<20), memoryFill)

// sleepFor needs poll_oneoff as import 0.
func sleepFor(d time.Duration) code {
	return join(i32(0), i32(0), i32(48), memoryFill, i32(24), i64(int64(d)), code{0x37, 3, 0}, i32(0), i32(64), i32(1), i32(128), call(0), drop)
}

func sleeping(body ...code) guest { return running(body...).importing(wasi+"poll_oneoff", "iiii:i") }

func slowGuests() map[string]guest {
	return map[string]guest{
		"a loop": running(forever()),
		"recursion without a loop": {functions: []function{
			{"run", ":", join(i32(60), call(1))},
			{"twice", "i:", join(code{0x20, 0, 0x04, 0x40}, bytes.Repeat(join(code{0x20, 0}, i32(1), code{0x6b}, call(1)), 2), end)},
		}},
		"work while unwinding": {functions: []function{
			{"run", ":", forever(i32(100_000), call(1))},
			{"deep", "i:", join(code{0x20, 0, 0x04, 0x40, 0x20, 0}, i32(1), code{0x6b}, call(1), end, bytes.Repeat(join(i32(0), i32(1), store), 5_000))},
		}},
		"a loop by a table branch":    running(code{0x03, 0x40}, i32(0), code{0x0e, 1, 0, 0}, end),
		"a loop in the start section": running(forever()).with(func(g *guest) { g.start = 1 }),
		"a loop in the reseed hook":   {functions: []function{{"run", ":", nil}, {"toolgate_reseed", ":", forever()}}},
		"a sleep":                     sleeping(sleepFor(1 << 62)),
		"filling memory":              running(forever(i32(0), i32(0), i32(60<<20), memoryFill)).large(),
		"copying memory":              running(forever(i32(1), i32(0), i32(59<<20), code{0xfc, 10, 0, 0})).large(),
		"filling a table":             running(nullFunc, i32(200_000), tableGrow, drop, forever(i32(0), nullFunc, i32(200_000), code{0xfc, 17, 0})),
		"costly imports":              running(forever(i32(0), i32(60<<20), call(0), drop)).importing(wasi+"random_get", "ii:i").large(),
		"a slow upstream": running(call(1), i64(0), call(0), drop).
			importing(extism+"http_request", "II:I").importing(extism+"input_offset", ":I"),
	}
}

func greedyGuests() map[string]misbehaviour {
	const limit = sandbox.OverLimit
	allocating := func(body ...code) guest { return running(body...).importing(extism+"alloc", "I:I") }
	// Each call keeps 2,000 values alive across the next.
	var wide code
	for i := range 2000 {
		wide = join(i32(4*i), load, setLocal(i), wide, i32(4*i), getLocal(i), store)
		if i == 0 {
			wide = join(i32(0), load, setLocal(0), call(0), i32(0), getLocal(0), store)
		}
	}
	return map[string]misbehaviour{
		"growing memory":     {running(forever(i32(16), memoryGrow, i32(0), code{0x48}, trapIf)), limit, "limits.memory"},
		"starting too large": {running().with(func(g *guest) { g.pages = 2000 }), limit, "limits.memory"},
		"one huge block":     {allocating(i64(-1), call(0), drop), limit, "limits.memory"},
		"many blocks":        {allocating(forever(i64(4096), call(0), drop)), limit, "limits.memory"},
		"many tiny blocks":   {allocating(forever(i64(1), call(0), drop)), limit, "limits.memory"},
		"blocks, freed, and then memory": {
			allocating(i64(60<<20), call(0), call(1), i32(900), memoryGrow, i32(0), code{0x48}, trapIf).importing(extism+"free", "I:"), limit, "limits.memory",
		},
		"a huge variable":         {allocating(i64(1), call(0), i64(2<<20), call(0), call(1)).importing(extism+"var_set", "II:"), limit, "variables"},
		"a huge output":           {allocating(i64(2<<20), call(0), i64(2<<20), call(1)).importing(extism+"output_set", "II:"), limit, "limits.output"},
		"a flood of log lines":    {allocating(forever(i64(1000), call(0), call(1))).importing(extism+"log_info", "I:"), limit, "limits.log"},
		"a huge request":          {allocating(i64(1<<20), call(0), i64(0), call(1), drop).importing(extism+"http_request", "II:I"), limit, "URL and headers"},
		"a huge key":              {allocating(i64(1<<20), call(0), call(1), drop).importing(host+"state_get", "I:I"), limit, "name or key"},
		"a huge path":             {running(i32(3), i32(0), i32(60_000), call(0), drop).importing(wasi+"path_unlink_file", "iii:i"), limit, "a path"},
		"a flood of printing":     {running(i32(4), i32(60_000), store, forever(i32(1), i32(0), i32(1), i32(8), call(0), drop)).importing(wasi+"fd_write", "iiii:i"), limit, "limits.log"},
		"a huge table":            {running(nullFunc, i32(1<<27), tableGrow, i32(0), code{0x48}, trapIf), limit, "table"},
		"endless recursion":       {running(call(0)), limit, "nested too deeply"},
		"recursion in big frames": {running(wide).with(func(g *guest) { g.locals = 2000 }), limit, "nested too deeply"},
		"function references":     {running(forever(code{0xd2, 0}, drop)), limit, "function references"},
		"a lie about its names":   {running().with(func(g *guest) { g.custom = code("\x04name\x01\x05\xff\xff\xff\xff\x0f") }), limit, "memory to compile"},
	}
}

func brokenGuests() map[string]misbehaviour {
	const trapped, unusable = sandbox.Trapped, sandbox.Unusable
	return map[string]misbehaviour{
		"a trap":                     {running(unreachable), trapped, "unreachable"},
		"an exit":                    {running(i32(3), call(0)).importing(wasi+"proc_exit", "i:"), trapped, "status 3"},
		"a status with no message":   {guest{functions: []function{{"run", ":i", i32(2)}}}, sandbox.Failed, "status 2"},
		"a load out of bounds":       {running(i32(-4), load, drop), trapped, "out of bounds"},
		"a block out of bounds":      {running(i64(-8), call(0), drop).importing(extism+"load_u64", "I:I"), trapped, "out of bounds"},
		"an output out of bounds":    {running(i64(8), i64(-1), call(0)).importing(extism+"output_set", "II:"), trapped, "out of bounds"},
		"a buffer out of bounds":     {running(i32(1), i32(65_535), i32(1), i32(0), call(0), drop).importing(wasi+"fd_write", "iiii:i"), trapped, "out of bounds"},
		"an input out of bounds":     {guest{functions: []function{{"run", ":", nil}, {"toolgate_input", "i:i", i32(-1)}, {"toolgate_output", ":I", i64(0)}}}, trapped, "out of bounds"},
		"a request that is not JSON": {running(i64(0), i64(0), call(0), drop).importing(extism+"http_request", "II:I"), trapped, "malformed"},
		"the meter's global":         {running(i32(1<<30), setGlobal(2)), unusable, "not a valid"},
		"the meter's function":       {running(i32(0), call(2), drop), unusable, "not a valid"},
		"the meter's import":         {running().importing("toolgate:meter/refuel", ":i"), unusable, "does not offer"},
		"the rewrite's export":       {guest{functions: []function{{"toolgate.start", ":", nil}}}, unusable, "are the host's"},
		"a mistyped import":          {running(call(0)).importing(extism+"alloc", ":"), trapped, "only with other parameters"},
		"an unknown import":          {running(call(0)).importing("env/system", ":"), trapped, "called system of env, which this host does not offer"},
		"a tail call":                {running(code{0x12, 0}), unusable, "not a valid"},
		"invalid code":               {running(drop), unusable, "not a valid"},
		"a huge signature":           {running().importing(wasi+"x", ":"+strings.Repeat("i", 1000)), unusable, "the limit is 16"},
		"no such export":             {guest{functions: []function{{"other", ":", nil}}}, unusable, `does not export "run"`},
		"an export that takes a ref": {guest{functions: []function{{"run", "r:", nil}}}, unusable, `does not export "run"`},
	}
}

// compileBomb is 12 KB that the compiler does not get through in its time: 400 loops in each other, around 400 locals.
func compileBomb() guest {
	const n = 400
	var before, inside, after code
	for i := range n {
		before = join(before, i32(4*i), load, setLocal(i))
		inside = join(inside, getLocal(i), i32(1), code{0x6a}, setLocal(i))
		after = join(after, i32(0), getLocal(i), store)
	}
	return running(before, bytes.Repeat(code{0x03, 0x40}, n), inside, bytes.Repeat(join(getLocal(0), code{0x0d, 0}, end), n), after).with(func(g *guest) { g.locals = n })
}

// residentBytes is the memory of this process and its workers, less the program's own file.
func residentBytes() (bytes int) {
	for _, id := range append(testkit.Workers(os.Getpid(), ""), os.Getpid()) {
		var all, shared int
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", id))
		_, _ = fmt.Sscan(string(status), new(int), &all, &shared)
		bytes += (all - shared) * os.Getpagesize()
	}
	return bytes
}

func underRaceDetector() bool {
	build, _ := debug.ReadBuildInfo()
	return slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

const smallBudget = 512 << 20

// besideAnHonestTool keeps calling a real plugin while the test runs others in
// the same sandbox, and watches the budget and the memory of the whole process and its workers.
func besideAnHonestTool(t *testing.T) *subject {
	honest := loadWithin(t, smallBudget, testkit.CacheDir(t), built(t, "calculator"))
	testkit.Must(t, honest.Prepare(t.Context(), honest.plugin, honest.Module))
	debug.FreeOSMemory()
	before, lastLook := residentBytes(), time.Now()
	var answers, peak int
	var slowest time.Duration
	var group sync.WaitGroup
	group.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			began := time.Now()
			output, err := honest.run(context.Background(), "calculator", fmt.Sprintf(`{"operation":"add","a":"%d","b":"1"}`, answers))
			if answers++; err != nil || !strings.Contains(output, fmt.Sprintf(`"%d"`, answers)) {
				t.Errorf("the honest tool gave %s, %v", output, err)
				return
			}
			if all, most, _ := honest.Held(); all > smallBudget || most > smallBudget/2 {
				t.Errorf("the plugins hold %d bytes, and one of them %d", all, most)
				return
			}
			if slowest = max(slowest, time.Since(began)); time.Since(lastLook) > 10*time.Millisecond {
				peak, lastLook = max(peak, residentBytes()-before), time.Now()
			}
		}
	})
	t.Cleanup(func() {
		group.Wait()
		t.Logf("the honest tool answered %d times, in %v at most; the processes grew by %d MiB", answers, slowest, peak>>20)
		// Stacks that have been given up wait for the collector. The detector multiplies them.
		if answers < 10 || peak > 2*smallBudget && !underRaceDetector() {
			t.Fail()
		}
	})
	return honest
}

func together(calls int, call func()) {
	var group sync.WaitGroup
	for range calls {
		group.Go(call)
	}
	group.Wait()
}

func TestMisbehavingGuestsAreContained(t *testing.T) {
	inBothModes(t, testMisbehavingGuestsAreContained)
}

func testMisbehavingGuestsAreContained(t *testing.T) {
	honest := besideAnHonestTool(t)
	try := func(name string, c misbehaviour, limit func(*sandbox.Limits)) {
		t.Run(name, func(t *testing.T) {
			s := honest.beside(name, c.guest.assemble())
			s.http = func(ctx context.Context, _ sandbox.Request) (sandbox.Response, error) {
				<-ctx.Done()
				return sandbox.Response{Failure: "no answer"}, nil
			}
			limit(&s.plugin.Limits)
			together(4, func() {
				_, err := s.run(t.Context(), "run", "{}")
				wantKind(t, err, c.kind, c.text)
			})
		})
	}
	for name, g := range slowGuests() {
		try(name, misbehaviour{g, sandbox.TimedOut, "limits.timeout"}, func(l *sandbox.Limits) { l.Timeout = 50 * time.Millisecond })
	}
	for _, guests := range []map[string]misbehaviour{greedyGuests(), brokenGuests()} {
		for name, c := range guests {
			try(name, c, func(*sandbox.Limits) {})
		}
	}
	try("costly to compile", misbehaviour{compileBomb(), sandbox.OverLimit, "limits.compile"}, func(l *sandbox.Limits) { l.Compile = 500 * time.Millisecond })
}

// Without the budget these calls would take nearly 4 GiB.
func TestCallsWaitForMemoryAndAllFinish(t *testing.T) {
	inBothModes(t, testCallsWaitForMemoryAndAllFinish)
}

func testCallsWaitForMemoryAndAllFinish(t *testing.T) {
	honest := besideAnHonestTool(t)
	var group sync.WaitGroup
	for _, name := range []string{"one", "two"} {
		hoarder := honest.beside(name, sleeping(sleepFor(10*time.Millisecond), fillUp, sleepFor(20*time.Millisecond)).assemble())
		group.Go(func() {
			together(sandbox.MaxRunningPerPlugin, func() {
				if _, err := hoarder.run(t.Context(), "run", ""); err != nil {
					t.Error(err)
				}
			})
		})
	}
	group.Wait()
}

func TestOnePluginCannotTakeAllTheMemory(t *testing.T) {
	inBothModes(t, testOnePluginCannotTakeAllTheMemory)
}

func testOnePluginCannotTakeAllTheMemory(t *testing.T) {
	honest := besideAnHonestTool(t)
	for name, g := range map[string]guest{"memory": sleeping(fillUp, sleepFor(time.Hour)), "stack": running(call(0))} {
		hoarder := honest.beside(name, g.assemble())
		hoarder.plugin.Limits.Timeout = 300 * time.Millisecond
		together(sandbox.MaxRunningPerPlugin, func() {
			if _, err := hoarder.run(t.Context(), "run", ""); err == nil || !strings.Contains(err.Error(), "time") && !strings.Contains(err.Error(), "nested") {
				t.Errorf("got %v", err)
			}
		})
	}
	tooLarge := honest.beside("too large", running(i32(4500), memoryGrow, drop).assemble())
	tooLarge.plugin.Limits.Memory = smallBudget
	_, err := tooLarge.run(t.Context(), "run", "")
	wantKind(t, err, sandbox.OverLimit, "half of the host's limits.memory")
}

func TestUnusedPluginsMakeRoom(t *testing.T) { inBothModes(t, testUnusedPluginsMakeRoom) }

func testUnusedPluginsMakeRoom(t *testing.T) {
	first := loadWithin(t, smallBudget, t.TempDir(), running().large().assemble())
	for i := range 24 {
		_, err := first.beside(fmt.Sprint(i%12), first.module).run(t.Context(), "run", "")
		if all, _, loaded := first.Held(); err != nil || all > smallBudget || loaded > 8 {
			t.Fatalf("call %d gave %v, with %d plugins in %d bytes", i, err, loaded, all)
		}
	}
}

func TestIdleInstancesMakeRoom(t *testing.T) { inBothModes(t, testIdleInstancesMakeRoom) }

func testIdleInstancesMakeRoom(t *testing.T) {
	// A call touches 12 MiB, which its instance keeps, and then makes a request.
	g := slowGuests()["a slow upstream"]
	g.functions[0].body = join(i32(190), memoryGrow, drop, g.functions[0].body)
	first := loadWithin(t, smallBudget, t.TempDir(), g.assemble())
	const burst = 10
	var inUse sync.WaitGroup
	defer inUse.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for i := range 5 {
		s, arrived := first.beside(fmt.Sprint(i), first.module), &sync.WaitGroup{}
		s.plugin.Limits.Timeout = time.Hour
		arrived.Add(burst)
		var turn atomic.Int64
		s.http = func(context.Context, sandbox.Request) (sandbox.Response, error) {
			stays := turn.Add(1) == 1
			arrived.Done()
			if arrived.Wait(); stays {
				<-ctx.Done() // So the plugin is never unused.
			}
			return sandbox.Response{}, nil
		}
		finished := make(chan error, burst)
		for range burst {
			inUse.Go(func() {
				_, err := s.run(ctx, "run", "{}")
				finished <- err
			})
		}
		for range burst - 1 {
			select {
			case err := <-finished:
				testkit.Must(t, err)
			case <-time.After(20 * time.Second):
				t.Fatalf("plugin %d waits for memory that is idle", i)
			}
		}
	}
}

func TestAFullQueueRefusesAtOnceAndHoldsNoMemory(t *testing.T) {
	inBothModes(t, testAFullQueueRefusesAtOnceAndHoldsNoMemory)
}

func testAFullQueueRefusesAtOnceAndHoldsNoMemory(t *testing.T) {
	s := loadGuest(t, slowGuests()["a slow upstream"])
	arrived := make(chan struct{}, sandbox.MaxRunningPerPlugin+sandbox.MaxWaitingPerPlugin)
	s.http = func(ctx context.Context, _ sandbox.Request) (sandbox.Response, error) {
		arrived <- struct{}{}
		<-ctx.Done()
		return sandbox.Response{}, nil
	}
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	start := func(calls int) {
		group.Go(func() {
			together(calls, func() {
				_, err := s.run(ctx, "run", "{}")
				wantKind(t, err, sandbox.Cancelled, "")
			})
		})
	}
	start(sandbox.MaxRunningPerPlugin)
	for range sandbox.MaxRunningPerPlugin {
		<-arrived
	}
	before, _, _ := s.Held()
	for start(sandbox.MaxWaitingPerPlugin); s.Waiting(s.plugin) < sandbox.MaxWaitingPerPlugin; {
		time.Sleep(time.Millisecond)
	}
	_, err := s.run(ctx, "run", "{}")
	wantKind(t, err, sandbox.Busy, "too many calls")
	if now, _, _ := s.Held(); now != before {
		t.Errorf("the waiting calls hold %d bytes", now-before)
	}
	cancel()
	group.Wait()
}
