package server

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// growStack grows a request's new goroutine once, while it has few frames to
// move. Left to itself it would grow three times, deep inside the call.
//
//go:noinline
func growStack() {
	var frame [20 << 10]byte
	runtime.KeepAlive(&frame)
}

// TuneRuntime sets up Go for a process that serves, except where the environment already has.
func TuneRuntime() {
	if os.Getenv("GOGC") == "" {
		paceCollector(0)
	}
	// The store's writer keeps one of Go's processors while it waits for the disk.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
}

// paceCollector runs after each collection. Guest memory is outside Go's heap, which is therefore
// small, and would be collected all the time. But a heap that is large under load must not grow fivefold.
func paceCollector(int) {
	const headroom = 128 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*headroom/(1+live[0].Value.Uint64()+live[1].Value.Uint64()), 100), 400)))
	runtime.AddCleanup(new([32]byte), paceCollector, 0)
}

// BoundGarbage has the collector work harder once the heap has grown by the
// plugins' whole budget, so that what guests leave behind is not twice that.
func BoundGarbage(budget int) {
	if os.Getenv("GOMEMLIMIT") == "" {
		var now runtime.MemStats
		runtime.ReadMemStats(&now)
		debug.SetMemoryLimit(int64(2*now.Sys) + int64(max(budget, 1<<30)))
	}
}
