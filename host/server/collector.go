package server

import (
	"os"
	"runtime/debug"
)

// TuneCollector lets a server's heap grow further between collections, unless
// GOGC is set. Guest memory is outside that heap, so it is small, and with Go's
// default the collector would run all the time.
func TuneCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
}
