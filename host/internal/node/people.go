package node

import (
	"errors"

	"github.com/toolgate/toolgate/host/internal/effect/state"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/label"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/revoke"
	"github.com/toolgate/toolgate/host/internal/store"
)

// Person returns the token that is given as a person's, unless its user is revoked. It may be an agent's all the same.
func (s *State) Person(text string) (*identity.Token, error) {
	token, err := identity.Authenticate(s.Store, text)
	if err != nil {
		return nil, err
	}
	revoked, err := revoke.Set{}.Refresh(s.Store)
	if err == nil && revoked.Check(revoke.Subject{Kind: revoke.User, Name: token.User}) != nil {
		err = identity.ErrInvalid
	}
	return token, err
}

// ErrNotAPerson is the error for an agent that would clear labels.
var ErrNotAPerson = errors.New("this is an agent's token, and only a person's can clear labels")

// ClearLabels removes a holder's labels and, if asked, those on its user's plugin state. It returns them.
func (s *State) ClearLabels(by *identity.Token, holder label.Holder, onState bool) ([]string, error) {
	if !by.Human {
		return nil, ErrNotAPerson
	}
	record := &ledger.Record{Stage: ledger.Admin, Action: label.ClearAction, User: holder.User, Agent: holder.Agent, Token: by.ID, Message: "by " + by.User}
	err := s.Ledger.Record(record, func(tx *store.Tx) (err error) {
		if record.Labels, err = holder.Clear(tx); err != nil || !onState {
			return err
		}
		kept, err := state.ClearLabels(tx, holder.User)
		record.Labels, record.Target = label.Union(record.Labels, kept), "state"
		return err
	})
	return record.Labels, err
}
