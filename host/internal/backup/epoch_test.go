package backup_test

import (
	"errors"
	"testing"
	"time"

	"github.com/toolgate/toolgate/host/internal/backup"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func TestAStoreIsSetBackIfItIsBeforeAnyEarlierPosition(t *testing.T) {
	for _, c := range []struct {
		epoch, seq int64
		want       error
	}{{0, 0, nil}, {-1, 99, nil}, {0, 1, backup.ErrSetBack}, {1, 0, backup.ErrSetBack}} {
		s := empty(t)
		place, err := s.Place()
		testkit.Must(t, err)
		now, err := backup.Locate(s, place, backup.Position{})
		testkit.Must(t, err)
		// The second is another node, which has seen nothing.
		for _, earlier := range []backup.Position{{Epoch: now.Epoch + c.epoch, Seq: c.seq}, {}} {
			if _, err := backup.Locate(s, place, earlier); !errors.Is(err, c.want) {
				t.Errorf("%+v: got %v", c, err)
			}
		}
	}
}

func TestAnEmptiedStoreIsRefusedUntilItIsRestoredWhateverTheClock(t *testing.T) {
	s, seen := empty(t), backup.Position{Epoch: time.Now().Add(time.Hour).UnixMicro(), Seq: 9}
	place, err := s.Place()
	testkit.Must(t, err)
	if _, err := backup.Locate(s, place, seen); !errors.Is(err, backup.ErrEmptied) {
		t.Errorf("got %v", err)
	}
	for _, known := range []backup.Position{seen, {}} {
		_, err = backup.InPlace(s, testkit.Keys(t), known)
		testkit.Must(t, err)
		seen, err = backup.Locate(s, place, seen)
		testkit.Must(t, err)
	}
}
