package workbench

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
)

// A Span chooses the calls of a ledger. The zero value chooses all.
type Span struct {
	// Until is outside.
	Since, Until time.Time
	User, Tool   string
	// DryRuns keeps only those, and Real only the others.
	DryRuns, Real bool
	// Progress, if set, is told now and then what share of the ledger has been read.
	Progress func(done, all int64)
}

func (s Span) has(p *ledger.Record) bool {
	return !p.Time.Before(s.Since) && (s.Until.IsZero() || p.Time.Before(s.Until)) &&
		(s.User == "" || s.User == p.User) && (s.Tool == "" || s.Tool == p.Tool) && (!s.DryRuns || p.DryRun) && (!s.Real || !p.DryRun)
}

// A ruling is one decision, with the proposal that it is about.
type ruling struct {
	proposal, decision *ledger.Record
	// again is set for all but a call's first: its repeats while it waits and after approval, and the spending of its capability.
	again bool
}

// at is the time that policy saw.
func (r ruling) at() time.Time {
	if r.decision.Seq == r.proposal.Seq+1 {
		return r.proposal.Time
	}
	return r.decision.Time
}

// A walk goes through a ledger once.
type walk struct {
	Span
	// lead is how long before the span records are still of use.
	lead   time.Duration
	ruling func(ruling) error
	// other gets the records of the stages in also.
	also  []ledger.Stage
	other func(*ledger.Record)
}

func (w walk) through(ctx context.Context, from store.Reader) error {
	last, err := ledger.LastSeq(from)
	if err != nil {
		return err
	}
	if w.Progress != nil {
		defer w.Progress(1, 1)
	}
	proposal, first, waiting := &ledger.Record{Seq: -1}, int64(0), recent[int64]{}
	return ledger.List(from, ledger.Filter{}, func(text []byte) error {
		seq, at, stage := ledger.Peek(text)
		if first = cmp.Or(first, seq); seq%4096 == 0 && w.Progress != nil {
			w.Progress(seq-first, max(last, seq)-first+1)
		}
		wanted := stage == ledger.Proposal || stage == ledger.Decision || slices.Contains(w.also, stage)
		if err := ctx.Err(); err != nil || !wanted || at.Add(w.lead).Before(w.Since) && seq != proposal.Seq+1 {
			return err
		}
		r, err := parse(text)
		switch {
		case err != nil:
			return err
		case stage == ledger.Proposal:
			proposal = r
			return nil
		case stage != ledger.Decision:
			w.other(r)
			return nil
		}
		proposed, waited := waiting.get(r.CorrelationID)
		one := ruling{proposal, r, waited}
		// A proposal is committed together with its first decision.
		if seq != proposal.Seq+1 {
			if one.proposal, err = proposalOf(from, r, proposed); one.proposal == nil {
				return err
			}
			one.again = true
		}
		if r.Approval != "" {
			waiting.put(r.CorrelationID, one.proposal.Seq, at, longestWait)
		}
		return w.ruling(one)
	})
}

// proposalOf returns nil if that has been pruned. seq is its number, or zero if that is not known.
func proposalOf(from store.Reader, decision *ledger.Record, seq int64) (*ledger.Record, error) {
	if seq == 0 {
		return latest(from, decision.CorrelationID, ledger.Proposal)
	}
	text, err := ledger.At(from, seq)
	if text == nil {
		return nil, err
	}
	return parse(text)
}

func parse(text []byte) (*ledger.Record, error) {
	r := &ledger.Record{}
	if err := json.Unmarshal(text, r); err != nil {
		return nil, fmt.Errorf(`a record cannot be read; run "toolgate audit verify": %w`, err)
	}
	return r, nil
}

// latest returns a call's last record of a stage, or nil.
func latest(from store.Reader, correlation string, stage ledger.Stage) (*ledger.Record, error) {
	var found []byte
	if err := ledger.List(from, ledger.Filter{Correlation: correlation}, func(text []byte) error {
		if _, _, its := ledger.Peek(text); its == stage {
			found = text
		}
		return nil
	}); err != nil || found == nil {
		return nil, err
	}
	return parse(found)
}

// longestWait outlasts an approval.
const longestWait = 25 * time.Hour

// recent keeps something for each call that may yet go on, by the ledger's time, so that it does not grow with the ledger.
type recent[T any] struct {
	kept  map[string]expiring[T]
	limit int
}

type expiring[T any] struct {
	value   T
	expires int64
}

func (r *recent[T]) put(correlation string, value T, now time.Time, keep time.Duration) {
	if len(r.kept) >= r.limit {
		alive := map[string]expiring[T]{}
		maps.DeleteFunc(r.kept, func(_ string, e expiring[T]) bool { return e.expires < now.Unix() })
		maps.Copy(alive, r.kept)
		r.kept, r.limit = alive, 2*len(alive)+1024
	}
	r.kept[correlation] = expiring[T]{value, now.Add(keep).Unix()}
}

func (r *recent[T]) get(correlation string) (T, bool) {
	e, ok := r.kept[correlation]
	return e.value, ok
}
