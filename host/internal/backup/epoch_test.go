package backup_test

import (
	"errors"
	"testing"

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
