// Package revoke keeps what may no longer act or be called, whatever policy says.
package revoke

import (
	"fmt"
	"time"

	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/store"
)

// Lease is how long a process trusts the Set that it has read. A change waits that long before it returns.
const Lease = 500 * time.Millisecond

// InProgress outlasts any capability, and any call under one.
const InProgress = 7 * 24 * time.Hour

// Kind is what a name stands for.
type Kind string

// The kinds.
const (
	Capability Kind = "capability"
	Token      Kind = "token"
	User       Kind = "user"
	Agent      Kind = "agent"
	Tool       Kind = "tool"
	Plugin     Kind = "plugin"
)

// A Subject is one thing that can be revoked.
type Subject struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

// A Revocation is a subject that is revoked. As an error, it is what the caller is told.
type Revocation struct {
	Subject
	Made time.Time `json:"made"`
	// Expires is when the subject would be of no use anyway, if ever.
	Expires time.Time `json:"expires,omitzero"`
}

func (r *Revocation) Error() string { return "an operator has revoked this " + string(r.Kind) }

// Add revokes a subject in a transaction. Its caller records that, and waits out the Lease.
func Add(tx *store.Tx, s Subject, expires time.Time) error {
	until := store.Never
	if !expires.IsZero() {
		until = expires.UnixMilli()
	}
	changed(tx)
	return tx.Do(`INSERT INTO revocations (kind, name, made, expires) VALUES ($1, $2, $3, $4)
		ON CONFLICT (kind, name) DO UPDATE SET expires = $4`, string(s.Kind), s.Name, tx.Now().UnixMilli(), until)
}

func changed(tx *store.Tx) { tx.Later("UPDATE epoch SET revocations = $1", ledger.NewID()) }

// Revoke returns once no process begins a call or a host function for the subject.
func Revoke(l *ledger.Ledger, s Subject, expires time.Time, reason string) error {
	return change(l, "revoke", s, reason, func(tx *store.Tx) error { return Add(tx, s, expires) })
}

// Lift undoes Revoke.
func Lift(l *ledger.Ledger, s Subject, reason string) error {
	return change(l, "revoke.lift", s, reason, func(tx *store.Tx) error {
		changed(tx)
		lifted, err := tx.Exec("DELETE FROM revocations WHERE kind = $1 AND name = $2", string(s.Kind), s.Name)
		if err == nil && lifted == 0 {
			return fmt.Errorf(`the %s %q is not revoked; see "toolgate revoke list"`, s.Kind, s.Name)
		}
		return err
	})
}

func change(l *ledger.Ledger, action string, s Subject, reason string, apply func(*store.Tx) error) error {
	err := l.Record(&ledger.Record{Stage: ledger.Admin, Action: action, Target: string(s.Kind) + " " + s.Name, Message: reason}, apply)
	if err == nil {
		time.Sleep(Lease)
	}
	return err
}

// List returns the revocations, oldest first.
func List(r store.Reader) (all []*Revocation, err error) {
	err = r.Query(func(scan store.Scan) error {
		one := &Revocation{}
		var made, expires int64
		err := scan(&one.Kind, &one.Name, &made, &expires)
		if one.Made = time.UnixMilli(made).UTC(); expires != store.Never {
			one.Expires = time.UnixMilli(expires).UTC()
		}
		all = append(all, one)
		return err
	}, "SELECT kind, name, made, expires FROM revocations WHERE expires > $1 ORDER BY made", r.Now().UnixMilli())
	return all, err
}

// A Set is the revocations at one moment. The zero value is that of a new store.
type Set struct {
	stamp   string
	revoked map[Subject]*Revocation
}

// Refresh returns the Set as it is now.
func (s Set) Refresh(r store.Reader) (Set, error) {
	now := Set{revoked: map[Subject]*Revocation{}}
	if _, err := store.One(r, []any{&now.stamp}, "SELECT revocations FROM epoch"); err != nil || now.stamp == s.stamp {
		return s, err
	}
	all, err := List(r)
	if err != nil {
		return s, err
	}
	for _, one := range all {
		now.revoked[one.Subject] = one
	}
	return now, nil
}

// Check returns a *Revocation if any of the subjects has one.
func (s Set) Check(subjects ...Subject) error {
	for _, subject := range subjects {
		if one := s.revoked[subject]; one != nil {
			return one
		}
	}
	return nil
}

// Reread has every process read the revocations again, after they were put in place by other means.
func Reread(tx *store.Tx) error {
	changed(tx)
	return nil
}

// Sweep forgets those that have expired.
func Sweep(tx *store.Tx) error { return tx.Expire("revocations", tx.Now()) }
