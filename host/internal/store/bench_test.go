package store_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

// BenchmarkCeiling has three nodes commit what a call with no effect does, and do nothing else.
func BenchmarkCeiling(b *testing.B) {
	for _, delay := range []time.Duration{0, time.Millisecond} {
		address := testkit.DistantPostgres(b, delay)
		nodes := []*store.Store{openPostgres(b, address), openPostgres(b, address), openPostgres(b, address)}
		ledgers := []*ledger.Ledger{testkit.Ledger(b, nodes[0]), testkit.Ledger(b, nodes[1]), testkit.Ledger(b, nodes[2])}
		var turn atomic.Int64
		call := func() {
			s := ledgers[turn.Add(1)%3]
			journal, claims := ledger.NewJournal(s), &capabilities.Claims{ID: ledger.NewID(), Expires: s.Now().Add(capabilities.Lifetime).Unix()}
			journal.With(func(tx *store.Tx) error { return once.SpendUnseen(tx, claims) })
			for range 4 {
				journal.Add(ledger.Record{Stage: ledger.Execution, Message: strings.Repeat("x", 230)})
			}
			if err := journal.Commit(); err != nil {
				b.Error(err)
			}
		}
		for _, callers := range []int{96, 768} {
			b.Run(fmt.Sprint(delay, "/", callers), func(b *testing.B) { testkit.MeasureStore(b, callers, call, nodes...) })
		}
	}
}
