package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/toolgate/toolgate/host/internal/rollout"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// pollEvery renews the lease before a call has to.
const pollEvery = rollout.Lease / 2

// following is how a node stands to the active version.
type following struct {
	// reloading is held for a whole reload, and turn by whoever looks at the store or switches.
	reloading, turn sync.Mutex
	// missed is the last version that could not be followed. turn guards it.
	missed struct {
		*BehindError
		stamps workspace.Stamps
		at     time.Time
	}

	mu      sync.Mutex
	current *Version
	standing
}

// A standing is what the store said, no earlier than asOf.
type standing struct {
	asOf   time.Time
	active string
	// err is why no call may run.
	err error
}

// A BehindError is the standing of a node that does not have the active version.
type BehindError struct {
	active string
	cause  error
}

func (e *BehindError) Error() string {
	return fmt.Sprintf("the active version is %s, and calls are deferred until this workspace has it: %v", e.active, e.cause)
}

// Enter returns the version for a call, which must Leave it. With an error, the
// version is only good for saying so: the store has failed, or it is a *BehindError.
func (n *Node) Enter() (*Version, error) {
	n.refresh(time.Now().Add(-rollout.Lease))
	n.mu.Lock()
	defer n.mu.Unlock()
	n.current.users.Add(1)
	return n.current, n.err
}

// Current returns the loaded version, which may not be active and may be closed at any time.
func (n *Node) Current() *Version {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.current
}

func (n *Node) stands() standing {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.standing
}

// Versions yields the current version, and then each that replaces it, until the node closes.
func (n *Node) Versions(yield func(*Version) bool) {
	for n.lifetime.Err() == nil {
		v := n.Current()
		if !yield(v) {
			return
		}
		<-v.Retired()
	}
}

// Active returns the version that the store last named.
func (n *Node) Active() string { return n.stands().active }

// InForce reports whether no other version is the active one.
func (v *Version) InForce() bool {
	now := v.stands()
	return now.err == nil && !now.asOf.IsZero() && (now.active == v.Workspace.Version || now.active == rollout.None)
}

// Ready says why a call could not run now, or returns nil.
func (n *Node) Ready() error {
	v, err := n.Enter()
	if v.Leave(); err != nil {
		return err
	}
	if _, err := n.Ring(); err != nil {
		return err
	}
	return n.Store.Writable()
}

func (n *Node) poll() {
	for pause(n.lifetime, pollEvery) {
		n.refresh(time.Now())
	}
}

// refresh makes the standing one from after a given moment.
func (n *Node) refresh(since time.Time) {
	if n.stands().asOf.After(since) {
		return
	}
	n.turn.Lock()
	defer n.turn.Unlock()
	before := n.stands()
	if before.asOf.After(since) {
		return
	}
	now := standing{asOf: time.Now(), active: before.active}
	if now.err = n.follow(&now.active); now.err != nil {
		now.asOf = time.Now() // A refusal is never too old, and the calls that waited need not each ask again.
	}
	n.mu.Lock()
	n.standing = now
	n.mu.Unlock()
	n.announce(before, now)
}

func (n *Node) follow(active *string) error {
	if err := n.Store.Check(); err != nil {
		return err
	}
	if err := n.locate(); err != nil {
		return err
	}
	version, err := rollout.Active(n.Store)
	if err != nil {
		return err
	}
	if *active = version; !n.options.Role.follows() || version == n.Current().Workspace.Version {
		return nil
	}
	// Loading is costly, so it is tried again only when there is a chance.
	m, stamps := &n.missed, workspace.Stamp(n.dir, n.Current().Workspace.Named())
	if m.BehindError == nil || m.active != version || !maps.Equal(m.stamps, stamps) || time.Since(m.at) > sweepEvery {
		err := n.catchUp(version)
		if err == nil {
			m.BehindError = nil
			return nil
		}
		m.BehindError, m.stamps, m.at = &BehindError{version, err}, stamps, time.Now()
	}
	return m.BehindError
}

func (n *Node) catchUp(version string) error {
	w, err := n.load()
	if err != nil {
		return err
	}
	if w.Version != version {
		return fmt.Errorf(`its files are version %s; bring them up to date or, if these are the right ones, run "toolgate reload"`, w.Version)
	}
	return n.take(n.lifetime, w)
}

// take switches this node alone to a workspace.
func (n *Node) take(ctx context.Context, w *workspace.Workspace) error {
	v, err := n.openVersion(ctx, w)
	if err == nil {
		n.switchTo(v)
	}
	return err
}

// switchTo leaves the calls in progress to finish under the version that they have.
func (n *Node) switchTo(v *Version) {
	v.begin()
	n.mu.Lock()
	earlier := n.current
	n.current = v
	n.mu.Unlock()
	if earlier != nil {
		n.background.Go(earlier.close)
	}
}

// announce tells the operator of a change in the standing, once.
func (n *Node) announce(before, now standing) {
	if now.err == nil && now.active == n.Current().Workspace.Version && (before.err != nil || before.active != now.active) {
		if err := n.remember(now.active); err != nil {
			n.Log.Warn("the workspace's state could not be saved", "error", err)
		}
	}
	if n.options.Role != Serving {
		return
	}
	_, behind := errors.AsType[*BehindError](now.err)
	switch {
	case now.err != nil && (before.err == nil || behind && before.err.Error() != now.err.Error()):
		n.Log.Error("no call can run", "error", now.err)
	case now.err == nil && !before.asOf.IsZero() && (before.err != nil || before.active != now.active):
		n.Log.Info("calls run under the active version", "version", now.active)
	}
}
