// Package state keeps a few values for each plugin and user, from one call to the next.
package state

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
	"github.com/toolgate/toolgate/host/internal/store"
)

// Writes share the store's one writer with every call's records, so each must be quick.
const (
	maxKey   = 256
	maxValue = 64 << 10
	maxKeys  = 1000
)

// A Store holds the values, encrypted.
type Store struct {
	*store.Store
	Keys *keys.Keys
}

// A Session is one call's use of the store.
type Session struct {
	Store    Store
	Secrets  *secret.Secrets
	Grant    *capabilities.StateGrant
	User     string
	Written  *grant.Allowance
	Announce grant.Announce
	Labels   Labels
}

// Do returns a value, or keys as a JSON list. An error is a *grant.Refusal, or one that must end the call.
func (s *Session) Do(r sandbox.StateRequest) (data []byte, err error) {
	act := &grant.Act{Action: "state." + string(r.Op), Target: r.Key, Write: r.Op == sandbox.StateSet, Local: true}
	if err := s.check(act, r); err != nil {
		return nil, err
	}
	if err := s.Announce(act, r.Value); err != nil {
		return nil, err
	}
	switch r.Op {
	case sandbox.StateSet:
		return nil, s.set(act, r.Key, r.Value)
	case sandbox.StateKeys:
		data, err = s.keys(r.Key)
	default:
		data, err = s.get(r.Key)
	}
	act.Done()
	return data, err
}

func (s *Session) check(act *grant.Act, r sandbox.StateRequest) error {
	switch {
	case s.Grant == nil || act.Write && !s.Grant.Write:
		refusal := act.Refuse(grant.NotGranted, "state: true")
		refusal.Write = act.Write
		return refusal
	case r.Key == "" && r.Op != sandbox.StateKeys || len(r.Key) > maxKey || !utf8.ValidString(r.Key) || strings.ContainsFunc(r.Key, unicode.IsControl):
		return act.Refuse(fmt.Sprintf("a key is 1 to %d bytes of text, on one line", maxKey), "")
	case len(r.Value) > maxValue:
		return &grant.Refusal{Deed: act.Deed, Reason: fmt.Sprintf("a value has up to %d bytes", maxValue), OverLimit: true}
	case s.Secrets.In([]byte(r.Key)) || s.Secrets.In(r.Value):
		return act.Refuse(grant.HoldsSecret, "")
	}
	return s.Written.Spend(act.Deed, int64(len(r.Value)))
}

// owner binds a sealed value to its row.
func (s *Session) owner(key string) string {
	return fmt.Sprintf("state %q %q %q", s.Grant.Plugin, s.User, key)
}

func (s *Session) get(key string) ([]byte, error) {
	var sealed, labels []byte
	found, err := store.One(s.Store, []any{&sealed, &labels}, "SELECT sealed, labels FROM state WHERE plugin = $1 AND owner = $2 AND name = $3", s.Grant.Plugin, s.User, key)
	if err != nil || !found {
		return nil, err
	}
	if err := s.learn(labels); err != nil {
		return nil, err
	}
	return s.Store.Keys.Unseal(sealed, s.owner(key))
}

// keys filters and sorts here, as the databases compare text differently.
func (s *Session) keys(prefix string) ([]byte, error) {
	var names []string
	if err := s.Store.Query(func(scan store.Scan) error {
		var name string
		var labels []byte
		if err := scan(&name, &labels); err != nil || !strings.HasPrefix(name, prefix) {
			return err
		}
		names = append(names, name)
		return s.learn(labels)
	}, "SELECT name, labels FROM state WHERE plugin = $1 AND owner = $2", s.Grant.Plugin, s.User); err != nil {
		return nil, err
	}
	slices.Sort(names)
	return json.Marshal(names)
}

func (s *Session) set(act *grant.Act, key string, value []byte) error {
	size, sealed := len(key)+len(value), s.Store.Keys.Seal(value, s.owner(key))
	labels, err := json.Marshal(s.Labels.Carried())
	if err != nil {
		return err
	}
	err = s.Store.Write(func(tx *store.Tx) error {
		if err := tx.Do("DELETE FROM state WHERE plugin = $1 AND owner = $2 AND name = $3", s.Grant.Plugin, s.User, key); err != nil || len(value) == 0 {
			return err
		}
		var count, used int
		switch _, err := store.One(tx, []any{&count, &used}, "SELECT COUNT(*), COALESCE(SUM(size), 0) FROM state WHERE plugin = $1 AND owner = $2", s.Grant.Plugin, s.User); {
		case err != nil:
			return err
		case count >= maxKeys:
			return &grant.Refusal{Deed: act.Deed, Reason: fmt.Sprintf("a plugin keeps up to %d keys for a user", maxKeys), OverLimit: true}
		case used+size > s.Grant.Quota:
			return act.OverLimit(fmt.Sprintf("the plugin may keep %d bytes for this user", s.Grant.Quota), "state.quota")
		}
		return tx.Do("INSERT INTO state (plugin, owner, name, size, sealed, labels) VALUES ($1, $2, $3, $4, $5, $6)", s.Grant.Plugin, s.User, key, size, sealed, string(labels))
	})
	if _, refused := errors.AsType[*grant.Refusal](err); err == nil {
		act.Done()
	} else if !refused {
		act.Leave()
	}
	return err
}
