package once

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/usage"
)

// An Unsettled write is one of unknown outcome, with what the ledger still has of it.
type Unsettled struct {
	Correlation string         `json:"correlation_id"`
	Time        time.Time      `json:"time,omitzero"`
	User        string         `json:"user,omitzero"`
	Agent       string         `json:"agent,omitzero"`
	Tool        string         `json:"tool,omitzero"`
	Input       jsontext.Value `json:"input,omitzero"`
	// Writes are the effects that may have left.
	Writes []ledger.Record `json:"writes"`
}

const unsettled = "expires = $1 AND (state = 'unknown' OR state = 'running' AND deadline <= $2)"

// ListUnsettled returns them oldest first.
func ListUnsettled(r store.Reader) (all []*Unsettled, _ error) {
	if err := r.Query(func(scan store.Scan) error {
		u := &Unsettled{}
		all = append(all, u)
		return scan(&u.Correlation)
	}, "SELECT correlation FROM writes WHERE "+unsettled+" ORDER BY correlation", store.Never, r.Now().UnixMilli()); err != nil {
		return nil, err
	}
	for _, u := range all {
		if err := ledger.List(r, ledger.Filter{Correlation: u.Correlation}, u.learn); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (u *Unsettled) learn(stored []byte) error {
	var r ledger.Record
	err := json.Unmarshal(stored, &r)
	if r.Stage == ledger.Proposal {
		u.Time, u.User, u.Agent, u.Tool, u.Input = r.Time, r.User, r.Agent, r.Tool, r.Input
	} else if r.Write {
		u.Writes = append(u.Writes, r)
	}
	return err
}

// Settle records what an operator found. Repeats of a write that happened
// are told so. One that did not happen gives its budget back, and can run.
func Settle(l *ledger.Ledger, correlation string, happened bool, note string) error {
	state, action := Undone, "write.not_happened"
	if happened {
		state, action = Happened, "write.happened"
	}
	var w Unsettled
	if err := ledger.List(l, ledger.Filter{Correlation: correlation, Fields: map[string]string{"stage": string(ledger.Proposal)}, Limit: 1}, w.learn); err != nil {
		return err
	}
	journal := ledger.NewJournal(l)
	journal.Correlation = correlation
	journal.With(func(tx *store.Tx) error {
		var encoded []byte
		var reserved usage.Reservation
		switch found, err := store.One(tx, []any{&encoded}, "UPDATE writes SET state = $3, expires = $4 WHERE "+unsettled+" AND correlation = $5 RETURNING reserved",
			store.Never, tx.Now().UnixMilli(), string(state), expiry(tx, state), correlation); {
		case err == nil && !found:
			return fmt.Errorf(`no write of unknown outcome has the correlation id %q; see "toolgate writes list"`, correlation)
		case err != nil || happened:
			return err
		}
		if err := json.Unmarshal(encoded, &reserved); err != nil {
			return err
		}
		return reserved.Refund(tx)
	})
	return journal.Commit(ledger.Record{Stage: ledger.Admin, Action: action, User: w.User, Agent: w.Agent, Tool: w.Tool, Message: note})
}

// HoldUnsettled keeps the writes from expiring that an earlier schema's backup would let go.
func HoldUnsettled(tx *store.Tx) error {
	return tx.Do("UPDATE writes SET expires = $1 WHERE state IN ('running', 'unknown') AND seed = ''", store.Never)
}
