package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func withRecords(t *testing.T, clock *testkit.Clock, count int) *store.Store {
	s := testkit.Database(t, clock)()
	testkit.Must(t, ledger.NewJournal(testkit.Ledger(t, s)).Commit(make([]ledger.Record, count)...))
	return s
}

func feed(s *store.Store, sink func([]extension.Record) error) *ledger.Feed {
	return ledger.NewFeed(s, "sink", func(_ context.Context, records []extension.Record) error { return sink(records) }, time.Hour, slog.New(slog.DiscardHandler))
}

func TestAnAbandonedLeaseIsTakenOverAndItsLateEndChangesNothing(t *testing.T) {
	clock := &testkit.Clock{}
	s, taken := withRecords(t, clock, 3), 0
	next := feed(s, func(records []extension.Record) error {
		taken += len(records)
		return nil
	})
	_, _ = feed(s, func([]extension.Record) error {
		for _, want := range []int{0, 3} {
			if _, err := next.Step(t.Context()); err != nil || taken != want {
				t.Errorf("the next process took %d records, want %d: %v", taken, want, err)
			}
			clock.Advance(time.Hour + time.Minute)
		}
		return errors.New("it woke too late")
	}).Step(t.Context())
	if behind, err := next.Behind(); behind != 0 {
		t.Errorf("it is %d behind: %v", behind, err)
	}
}

func TestBatchesShrinkForASinkThatTakesOnlySmallOnes(t *testing.T) {
	var got []int64
	f := feed(withRecords(t, &testkit.Clock{}, 12), func(records []extension.Record) error {
		if len(records) > 3 {
			return errors.New("too large")
		}
		for _, record := range records {
			got = append(got, record.Seq)
		}
		return nil
	})
	for range 20 {
		_, _ = f.Step(t.Context())
	}
	if fmt.Sprint(got) != "[1 2 3 4 5 6 7 8 9 10 11 12]" {
		t.Errorf("got %v", got)
	}
}
