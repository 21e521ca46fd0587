package node

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/toolgate/toolgate/host/internal/approval"
	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/label"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/revoke"
	"github.com/toolgate/toolgate/host/internal/rollout"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/usage"
)

const sweepEvery = 5 * time.Second

// Sweep removes all that has expired.
func Sweep(tx *store.Tx) error {
	return errors.Join(once.Sweep(tx), approval.Sweep(tx), usage.Sweep(tx), label.Sweep(tx), revoke.Sweep(tx), keys.Sweep(tx))
}

// sweep starts at once, so that short-lived processes do their share.
func (n *Node) sweep() {
	for {
		if n.stands().err == nil {
			if err := n.Store.Write(Sweep); err != nil {
				n.Log.Warn("expired state could not be removed", "error", err)
			}
		}
		if !pause(n.lifetime, sweepEvery) {
			return
		}
		_ = n.remember("") // Following has warned, if this cannot be written.
		n.unloadRetired()
	}
}

// unloadRetired frees the plugins of earlier versions, and of any that was refused.
func (n *Node) unloadRetired() {
	if !n.reloading.TryLock() {
		return
	}
	defer n.reloading.Unlock()
	var current []sandbox.Plugin
	for _, plugin := range n.Current().Workspace.Plugins {
		runnable, _ := plugin.Runnable()
		current = append(current, runnable)
	}
	n.Sandbox.Retain(current)
}

// report keeps this process in the list that a reload shows.
func (n *Node) report() {
	machine, _ := os.Hostname()
	sent, at := rollout.Report{ID: ledger.NewID(), Name: fmt.Sprintf("%s/%d", machine, os.Getpid())}, time.Time{}
	for more := true; more; more = pause(n.lifetime, pollEvery/2) {
		now, report := n.stands(), sent
		report.Version, report.Problem = now.active, ""
		if behind, ok := errors.AsType[*BehindError](now.err); ok {
			report.Problem = behind.cause.Error()
		} else if now.err != nil {
			continue
		}
		if (report != sent || time.Since(at) > rollout.Absence/3) && n.Store.Write(report.Put) == nil {
			sent, at = report, time.Now()
		}
	}
	_ = n.Store.Write(sent.Withdraw) // Otherwise it expires.
}
