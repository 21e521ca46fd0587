package testkit

import (
	"runtime"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/internal/store"
)

// MeasureStore has some callers repeat a call, and reports its work on the stores of one PostgreSQL schema.
func MeasureStore(b *testing.B, callers int, call func(), stores ...*store.Store) {
	totals := func() map[string]float64 {
		var bytes float64
		_, err := store.One(stores[0], []any{&bytes}, "SELECT pg_total_relation_size('ledger')")
		Must(b, err)
		sum := map[string]float64{"ledger-B": bytes}
		for _, s := range stores {
			work := s.Work()
			sum["writes"] += float64(work.Writes)
			sum["commits"] += float64(work.Commits)
			sum["trips"] += float64(work.Trips)
			sum["held-µs"] += float64(work.Held.Microseconds())
		}
		return sum
	}
	before := totals()
	b.SetParallelism(max(callers/runtime.GOMAXPROCS(0), 1))
	b.ResetTimer()
	b.RunParallel(func(calls *testing.PB) {
		for calls.Next() {
			call()
		}
	})
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
	for name, after := range totals() {
		b.ReportMetric((after-before[name])/float64(b.N), name+"/call")
	}
}

// DistantPostgres returns the DSN of a new schema, with a delay added to each round trip.
func DistantPostgres(b *testing.B, delay time.Duration) string {
	address := SeededPostgres(b, "")
	if delay == 0 {
		return address
	}
	network := NewRelay(b, address)
	network.Delay.Store(int64(delay))
	return network.URL
}
