package node

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/revoke"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// An authority is the keys and the revocations, as they were no earlier than asOf.
type authority struct {
	asOf                time.Time
	ring                *keys.Ring
	revoked             revoke.Set
	ringErr, revokedErr error
}

// leased is the last authority that was read. Unlike a version, it changes under a call in progress.
type leased struct {
	reading sync.Mutex
	last    atomic.Pointer[authority]
}

// Ring returns the keys of capabilities. With an error, they are the last that were known, if any.
func (n *Node) Ring() (*keys.Ring, error) {
	a := n.authorityAfter(time.Now().Add(-revoke.Lease))
	return a.ring, a.ringErr
}

// Revoked returns a *revoke.Revocation if any of the subjects has one, or a failure of the store.
func (n *Node) Revoked(subjects ...revoke.Subject) error {
	a := n.authorityAfter(time.Now().Add(-revoke.Lease))
	return cmp.Or(a.revoked.Check(subjects...), a.revokedErr)
}

func (n *Node) authorityAfter(since time.Time) *authority {
	if a := n.leased.last.Load(); a != nil && a.asOf.After(since) {
		return a
	}
	n.leased.reading.Lock()
	defer n.leased.reading.Unlock()
	before := cmp.Or(n.leased.last.Load(), &authority{})
	if before.asOf.After(since) {
		return before
	}
	a := &authority{asOf: time.Now(), ring: before.ring}
	a.revoked, a.revokedErr = before.revoked.Refresh(n.Store)
	if a.ringErr = cmp.Or(a.revokedErr, n.Keys.Check(workspace.RootKeyFile(n.dir))); a.ringErr == nil {
		var ring *keys.Ring
		ring, a.ringErr = n.Keys.Ring(n.Store, before.ring)
		a.ring = cmp.Or(ring, before.ring)
	}
	if a.revokedErr != nil {
		a.asOf = time.Now() // The calls that waited need not each ask again.
	}
	if lost := keys.Unavailable(a.ringErr); n.options.Role == Serving && lost && !keys.Unavailable(before.ringErr) {
		n.Log.Error("no call can run", "error", a.ringErr)
	} else if a.ringErr == nil && keys.Unavailable(before.ringErr) {
		n.Log.Info("the signing key is back")
	}
	n.leased.last.Store(a)
	return a
}

// renewAuthority does so before a call has to.
func (n *Node) renewAuthority() {
	for pause(n.lifetime, revoke.Lease/2) {
		if n.stands().err == nil {
			n.authorityAfter(time.Now())
		}
	}
}
