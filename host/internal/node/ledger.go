package node

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/host/internal/backup"
	"github.com/toolgate/toolgate/host/internal/ledger"
)

const pruneEvery = time.Hour

// tendLedger signs new records, and prunes old ones if the settings say so.
func (n *Node) tendLedger() {
	var pruned time.Time
	var reported string
	for pause(n.lifetime, sweepEvery) {
		v := n.Current()
		if n.stands().err != nil {
			continue
		}
		// Of several nodes, one is enough.
		more, err := n.Ledger.Sign(sweepEvery / 2)
		for more && err == nil && n.lifetime.Err() == nil {
			more, err = n.Ledger.Sign(0)
		}
		now, retain := n.Store.Now(), time.Duration(v.Workspace.Settings.Ledger.Retain)
		if err == nil && retain > 0 && now.Sub(pruned) > pruneEvery {
			var p ledger.Pruned
			if p, err = n.Ledger.Prune(n.lifetime, now.Add(-retain), slices.Collect(maps.Keys(v.feeds))); p.Sink != "" {
				n.Log.Warn("old records stay in the ledger until a sink has them", "sink", p.Sink)
			}
			pruned = now
		}
		if fault, ok := errors.AsType[*ledger.Fault](err); ok && fault.Error() != reported {
			reported = fault.Error()
			n.Log.Error(`the ledger cannot be signed or pruned; run "toolgate audit verify"`, "error", fault)
		}
	}
}

// VerifyLedger also knows how long this folder has seen the ledger to be.
func (s *State) VerifyLedger(earlier string) (ledger.Verified, error) {
	verified, err := s.Ledger.Verify(earlier)
	if err == nil && errors.Is(s.locate(), backup.ErrSetBack) {
		err = ledger.SetBack(verified.Last)
	}
	return verified, err
}
