package node

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/host/internal/backup"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/once"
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
		if err == nil && retain > 0 && !n.Rehearses() && now.Sub(pruned) > pruneEvery {
			var p ledger.Pruned
			if p, err = n.Prune(n.lifetime, now.Add(-retain), slices.Collect(maps.Keys(v.feeds))); p.Sink+p.Write != "" {
				n.Log.Warn("old records stay in the ledger until a sink has them, or a write is settled", "sink", p.Sink, "write", p.Write)
			}
			pruned = now
		}
		if err != nil && err.Error() != reported {
			reported = err.Error()
			n.Log.Error(`the ledger cannot be signed or pruned; run "toolgate audit verify"`, "error", err)
		}
	}
}

// Prune is the ledger's, and keeps what an operator needs to settle a write.
func (s *State) Prune(ctx context.Context, before time.Time, sinks []string) (ledger.Pruned, error) {
	unsettled, err := once.ListUnsettled(s.Store)
	if err != nil {
		return ledger.Pruned{}, err
	}
	var oldest string
	for _, w := range unsettled {
		if !w.Time.IsZero() && w.Time.Before(before) {
			before, oldest = w.Time, w.Correlation
		}
	}
	pruned, err := s.Ledger.Prune(ctx, before, sinks)
	pruned.Write = oldest
	return pruned, err
}

// CheckLedgerEnd returns a *ledger.Fault if the ledger has been seen to be longer than it is.
func (s *State) CheckLedgerEnd() error {
	if !errors.Is(s.locate(), backup.ErrSetBack) {
		return nil
	}
	last, err := ledger.LastSeq(s.Store)
	return cmp.Or(err, ledger.SetBack(last))
}
