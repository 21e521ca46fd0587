package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/host/internal/rollout"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// Reload checks the workspace's files, and makes them the active version, which
// it returns with the one before, once no call can begin under that. After an error, nothing has changed.
func (n *Node) Reload(ctx context.Context) (from, to string, err error) {
	return n.reload(ctx, n.load)
}

// ReloadForward is Reload for a signal, which may have gone to every node: one that was left behind does not take the others back.
func (n *Node) ReloadForward(ctx context.Context) (from, to string, err error) {
	return n.reload(ctx, n.loadForward)
}

func (n *Node) loadForward() (*workspace.Workspace, error) {
	w, err := n.load()
	if err != nil || n.Rehearses() {
		return w, err
	}
	active, activeErr := rollout.Active(n.Store)
	old, oldErr := rollout.WasActive(n.Store, w.Version)
	if err := cmp.Or(activeErr, oldErr); err != nil {
		return nil, err
	}
	if n.Store.Shared() && old && active != w.Version && active != n.Current().Workspace.Version {
		return nil, fmt.Errorf(`these files are version %s, which has been replaced; to go back to it, run "toolgate reload"`, w.Version)
	}
	return w, nil
}

func (n *Node) reload(ctx context.Context, load func() (*workspace.Workspace, error)) (from, to string, err error) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if from, err = rollout.Active(n.Store); err != nil {
		return "", "", err
	}
	w, err := load()
	if err != nil {
		return "", "", err
	}
	if slices.Contains(n.Started.NeedRestart(w.Settings), "store") {
		return "", "", w.Settings.Place.At("store").Errorf("a running process cannot change its store; restart it")
	}
	if n.Rehearses() {
		from = n.Current().Workspace.Version
		return from, w.Version, n.take(ctx, w)
	}
	if err := n.tryPlugins(ctx, w); err != nil {
		return "", "", err
	}
	if err := n.adopt(ctx, from, w); err != nil {
		return "", "", err
	}
	n.refresh(time.Now())
	time.Sleep(rollout.Lease)
	return from, w.Version, nil
}

// activateAtStart takes a start from files that were changed for a reload, and not one from files that were left behind.
func (n *Node) activateAtStart(ctx context.Context, active string, w *workspace.Workspace) error {
	if !n.options.Role.follows() || active == w.Version {
		return nil
	}
	if n.Store.Shared() && active != rollout.None {
		old, err := rollout.WasActive(n.Store, w.Version)
		if err != nil || old || n.lastSeen().Version != active {
			return err
		}
	}
	// With nobody to disturb, a start waits for no compiler, and a broken plugin fails only its own calls.
	serving, err := rollout.Nodes(n.Store)
	if err == nil && len(serving) > 0 {
		if err = n.tryPlugins(ctx, w); err != nil {
			err = fmt.Errorf("%w\nthese files cannot replace the version that %s serves", err, serving[0].Name)
		}
	}
	if err != nil {
		return err
	}
	return n.activate(active, w)
}

// tryPlugins starts those that changed. One that was broken before does not hold up a change of policy.
func (n *Node) tryPlugins(ctx context.Context, w *workspace.Workspace) error {
	active, err := rollout.ActiveContents(n.Store)
	if err != nil {
		return err
	}
	for _, plugin := range w.Plugins {
		if active.Revisions[plugin.Name] != w.Revisions[plugin.Name] {
			_, failure := n.Prepare(ctx, plugin)
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (n *Node) adopt(ctx context.Context, from string, w *workspace.Workspace) error {
	if w.Version == n.Current().Workspace.Version {
		n.warnOfRestart(w)
		return n.activate(from, w)
	}
	v, err := n.openVersion(ctx, w)
	if err != nil {
		return err
	}
	// The node must not load the files a second time, to follow itself.
	n.turn.Lock()
	defer n.turn.Unlock()
	if err := n.activate(from, w); err != nil {
		v.close()
		return err
	}
	n.switchTo(v)
	return nil
}

func (n *Node) activate(from string, w *workspace.Workspace) error {
	if err := n.locate(); err != nil {
		return err
	}
	return rollout.Activate(n.Ledger, from, w.Version, rollout.Contents{Revisions: w.Revisions, Parts: w.Parts})
}

func (n *Node) warnOfRestart(w *workspace.Workspace) {
	if keys := n.Started.NeedRestart(w.Settings); len(keys) > 0 {
		n.Log.Warn("some settings take effect only when this process is restarted", "settings", strings.Join(keys, ", "))
	}
}
