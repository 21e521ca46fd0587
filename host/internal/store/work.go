package store

import (
	"sync/atomic"
	"time"
)

// Work is what a process has asked of the store since it opened.
type Work struct {
	Writes, Commits, Failures int64
	// Trips are the round trips in commits, if the database is on the network.
	Trips int64
	// Held is how long it has kept every other writer waiting.
	Held time.Duration
	// Queued is how many writes wait now.
	Queued int
}

type work struct{ writes, commits, failures, trips, held atomic.Int64 }

func (w *work) count(writes int, commit *outcome) {
	if commit.err != nil {
		w.failures.Add(1)
		return
	}
	w.commits.Add(1)
	w.writes.Add(int64(writes))
}

func (w *work) holding(since time.Time) { w.held.Add(int64(time.Since(since))) }

// Work returns the counts so far.
func (s *Store) Work() Work {
	w := &s.work
	return Work{w.writes.Load(), w.commits.Load(), w.failures.Load(), w.trips.Load(), time.Duration(w.held.Load()), len(s.queue)}
}
