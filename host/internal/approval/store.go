package approval

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
)

// MaxPending is how many requests one agent of one user may have waiting.
const MaxPending = 20

// The conflicts that end a call.
var (
	ErrTooMany = fmt.Errorf("%d calls of this agent already wait for a person", MaxPending)
	ErrSpent   = errors.New("the approval has been used, withdrawn or has expired")
)

// Find returns the live request for a call, or nil. binding is a digest of the call.
func Find(r store.Reader, binding string) (*Request, error) {
	return one(r, "WHERE binding = $1 AND expires > $2", binding, r.Now().UnixMilli())
}

// Get returns a request by its id.
func Get(r store.Reader, id string) (*Request, error) {
	request, err := one(r, "WHERE id = $1", id)
	if request == nil && err == nil {
		err = refusef(`there is no approval %q; "toolgate approvals list" shows those that wait`, id)
	}
	return request, err
}

// List returns the requests that wait for an answer, oldest first.
func List(r store.Reader) ([]*Request, error) {
	requests, err := query(r, "WHERE state = 'pending' AND expires > $1 ORDER BY id", r.Now().UnixMilli())
	slices.SortStableFunc(requests, func(a, b *Request) int { return a.Created.Compare(b.Created) })
	return requests, err
}

// Open stores a draft as the request for a call, in place of stale, if there is
// one. If the same call got there first, or stale was rejected meanwhile, it returns that request.
func Open(tx *store.Tx, binding string, draft Request, stale *Request) (*Request, error) {
	current, err := Find(tx, binding)
	if err != nil || current != nil && (stale == nil || current.ID != stale.ID || current.State == Rejected) {
		return current, err
	}
	if err := tx.Do(`UPDATE approvals SET binding = NULL, state = CASE WHEN expires > $2 THEN 'replaced' ELSE state END
		WHERE binding = $1`, binding, tx.Now().UnixMilli()); err != nil {
		return nil, err
	}
	asker, waiting := draft.User+"\n"+draft.Agent, 0
	if _, err := store.One(tx, []any{&waiting}, "SELECT COUNT(*) FROM approvals WHERE asker = $1 AND state = 'pending' AND expires > $2",
		asker, tx.Now().UnixMilli()); err != nil {
		return nil, err
	}
	if waiting >= MaxPending {
		return nil, ErrTooMany
	}
	draft.open(tx.Now())
	encoded, err := json.Marshal(&draft)
	if err != nil {
		return nil, err
	}
	return &draft, tx.Do("INSERT INTO approvals (id, binding, asker, state, expires, request) VALUES ($1, $2, $3, $4, $5, $6)",
		draft.ID, binding, asker, string(draft.State), draft.Expires.UnixMilli(), string(encoded))
}

// Answer records one person's answer in the request and in the ledger. An
// answer that does not count is recorded too, and gives an error that wraps ErrRefused.
func Answer(s *ledger.Ledger, id string, by *identity.Token, accept bool, member Membership) (request *Request, err error) {
	var refusal error
	journal := ledger.NewJournal(s)
	journal.With(func(tx *store.Tx) (err error) {
		if request, err = Get(tx, id); err != nil {
			return err
		}
		refusal = refusef("this is an agent's token, and only a person's can answer")
		if by.Human {
			refusal = request.answer(by.User, accept, member, tx.Now().UTC())
		}
		journal.Correlation = request.CorrelationID
		journal.Add(request.record(by, accept, refusal))
		if refusal != nil {
			return nil //nolint:nilerr // The refusal's record is to be committed.
		}
		encoded, err := json.Marshal(request)
		if err != nil {
			return err
		}
		return tx.Do("UPDATE approvals SET state = $1, request = $2 WHERE id = $3", string(request.State), string(encoded), id)
	})
	if err := journal.Commit(); err != nil {
		return nil, err
	}
	return request, refusal
}

// record keeps every text that the person was shown.
func (r *Request) record(by *identity.Token, accept bool, refusal error) ledger.Record {
	record := ledger.Record{Stage: ledger.Approval, Action: "reject", User: by.User, Agent: by.Agent, Token: by.ID, Tool: r.Tool, Approval: r.ID, Policy: r.Policy}
	if accept {
		record.Action = "accept"
	}
	if refusal != nil {
		record.Action, record.Message = "refused", record.Action+": "+refusal.Error()
	}
	for _, slot := range r.Slots {
		record.Reasons = append(record.Reasons, api.Reason{ID: slot.Rule, Text: slot.Text})
	}
	for _, slot := range r.Unanswered(r.Slots) {
		record.Asks = append(record.Asks, api.Ask{Rule: slot.Rule, Kind: slot.Kind, Group: slot.Group})
	}
	return record
}

// Spend uses up a request whose needed slots were found to be filled. It may
// still be pending, for a rule that no longer applies.
func Spend(tx *store.Tx, id string) error {
	changed, err := tx.Exec(`UPDATE approvals SET state = 'used', binding = NULL
		WHERE id = $1 AND state IN ('pending', 'accepted') AND expires > $2`, id, tx.Now().UnixMilli())
	if err == nil && changed == 0 {
		return ErrSpent
	}
	return err
}

// Sweep forgets requests a day after they expire. The ledger keeps their history.
func Sweep(tx *store.Tx) error {
	return tx.Expire("approvals", tx.Now().Add(-24*time.Hour))
}

// VoidAll withdraws every request that could still be used, and returns how many there were.
func VoidAll(tx *store.Tx) (int64, error) {
	return tx.Exec("UPDATE approvals SET state = 'replaced', binding = NULL WHERE state IN ('pending', 'accepted')")
}

func one(r store.Reader, clause string, args ...any) (*Request, error) {
	requests, err := query(r, clause, args...)
	if err != nil || len(requests) == 0 {
		return nil, err
	}
	return requests[0], nil
}

func query(r store.Reader, clause string, args ...any) (requests []*Request, err error) {
	err = r.Query(func(scan store.Scan) error {
		var encoded []byte
		var state State
		if err := scan(&encoded, &state); err != nil {
			return err
		}
		request := &Request{}
		requests = append(requests, request)
		err := json.Unmarshal(encoded, request)
		request.State = state
		return err
	}, "SELECT request, state FROM approvals "+clause, args...)
	return requests, err
}
