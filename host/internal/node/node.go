// Package node opens the parts of a host and wires them together.
package node

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/approval"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/effect"
	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/effect/query"
	"github.com/toolgate/toolgate/host/internal/effect/state"
	"github.com/toolgate/toolgate/host/internal/extend"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/once"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/worker"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

const sweepEvery = 5 * time.Second

// Options are what a host's surroundings can supply. Each may be nil.
type Options struct {
	Facts extension.Facts
	// FactTypes are the types that only Facts answers for.
	FactTypes []types.EntityType
	Secrets   extension.Secrets
	Sinks     map[string]extension.Sink
	Log       *slog.Logger
	Now       func() time.Time
	// Store stands in for the workspace's SQLite, with a clock of its own. The node closes it.
	Store *store.Store
	// Command writes the command line for a verb in this workspace.
	Command func(words string) string
}

// A Node is the open parts of one host.
type Node struct {
	*State
	effect.Services
	Workspace *workspace.Workspace
	Sandbox   *sandbox.Sandbox
	Issuer    *capabilities.Issuer
	Verifier  *capabilities.Verifier
	// Holder stands for a key that is made at start and kept by nobody. So a
	// capability for it can be spent in this node, and nowhere else.
	Holder  capabilities.Holder
	Command func(words string) string

	unavailable []error
	extensions  map[string]*extend.Supervisor
	resolvers   resolvers
	feeds       map[string]*ledger.Feed
	lifetime    context.Context
	stop        context.CancelFunc
	background  sync.WaitGroup
}

// Open loads the workspace in dir and opens its state. It compiles nothing.
func Open(ctx context.Context, dir string, o Options) (_ *Node, err error) {
	if dir, err = workspace.Find(dir); err != nil {
		return nil, err
	}
	n := &Node{Command: o.Command}
	if n.Command == nil {
		n.Command = func(words string) string { return "toolgate " + words }
	}
	if n.Workspace, err = workspace.Load(dir); err != nil {
		return nil, err
	}
	if n.State, err = OpenState(dir, o); err != nil {
		return nil, err
	}
	n.openServices(dir, o)
	n.unavailable = n.Secrets.Learn(ctx, n.Workspace.Secrets())
	if err = errors.Join(n.Workspace.CheckConfig(n.Secrets), n.openResolvers(o), n.openFeeds(o.Sinks), n.openCapabilities()); err == nil {
		err = n.openSandbox(dir)
	}
	if err != nil {
		n.closeExtensions()
		return nil, errors.Join(err, n.Store.Close())
	}
	for _, warning := range n.Workspace.Warnings {
		n.Log.Warn(warning.Error())
	}
	n.lifetime, n.stop = context.WithCancel(context.WithoutCancel(ctx))
	n.background.Go(n.sweep)
	for _, feed := range n.feeds {
		n.background.Go(func() { feed.Run(n.lifetime) })
	}
	return n, nil
}

func (n *Node) openServices(dir string, o Options) {
	n.Log, n.Digest = cmp.Or(o.Log, slog.Default()), n.Keys.Digest
	n.Secrets = secret.New(secret.Sources{Dir: dir, Declared: n.Workspace.Settings.Secrets, Provider: o.Secrets, Stored: n.Stored, Now: n.Store.Now})
	n.openExtensions()
	n.Egress = egress.NewClient(egress.SystemNetwork, n.Workspace.Exit, n.Secrets, n.Inbox)
	n.Secrets.Transport = n.Egress
	n.Guard, n.Pools, n.Kept = n.Workspace.Guard, &query.Pools{Secrets: n.Secrets}, state.Store{Store: n.Store, Keys: n.Keys}
}

// WarnOfSecrets logs the secrets that were unavailable at the start. A single call has no need to.
func (n *Node) WarnOfSecrets() {
	for _, err := range n.unavailable {
		n.Log.Warn(err.Error())
	}
}

func (n *Node) openCapabilities() (err error) {
	holder, _, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	if n.Holder, err = capabilities.HolderOf(holder); err != nil {
		return err
	}
	if n.Issuer, err = capabilities.NewIssuer(n.Keys.Signing); err != nil {
		return err
	}
	n.Verifier, err = capabilities.NewVerifier(n.Issuer.Keys())
	return err
}

func (n *Node) openSandbox(dir string) error {
	cache, err := StatePath(dir, workspace.CacheDir)
	if err != nil {
		return err
	}
	if n.Sandbox, err = sandbox.New(cache, n.Workspace.Memory()); err != nil {
		return err
	}
	n.Sandbox.StartWorker = worker.Starter(n.Log)
	for name, plugin := range n.Workspace.Settings.Plugins {
		if plugin.Isolation == config.InWorker && !worker.Confines {
			n.Log.Warn("only Linux confines a worker, so this one can open whatever this account can", "plugin", name)
		}
	}
	return nil
}

// Prepare compiles and starts a plugin.
func (n *Node) Prepare(ctx context.Context, plugin *workspace.Plugin) (sandbox.Plugin, error) {
	runnable, err := plugin.Runnable()
	if err == nil {
		err = n.Sandbox.Prepare(ctx, runnable, plugin.Module)
	}
	return runnable, err
}

// Warm compiles every plugin in the background, one at a time.
func (n *Node) Warm() {
	n.background.Go(func() {
		for _, plugin := range n.Workspace.Plugins {
			if _, err := n.Prepare(n.lifetime, plugin); n.lifetime.Err() != nil {
				return
			} else if err != nil {
				n.Log.Warn(err.Error())
			}
		}
	})
}

// sweep starts at once, so that short-lived processes do their share.
func (n *Node) sweep() {
	reported := n.unavailable
	for {
		if err := n.Store.Write(func(tx *store.Tx) error { return errors.Join(once.Sweep(tx), approval.Sweep(tx)) }); err != nil {
			n.Log.Warn("expired state could not be removed", "error", err)
		}
		select {
		case <-n.lifetime.Done():
			return
		case <-time.After(sweepEvery):
		}
		// A secret that was set or rotated meanwhile must be recognised too. The embedding program is asked only when one is needed.
		unavailable := n.Secrets.Learn(n.lifetime, slices.DeleteFunc(n.Workspace.Secrets(), func(name string) bool {
			source := n.Secrets.Declared[name]
			return source.File+source.Extension == ""
		}))
		for _, err := range unavailable {
			if n.lifetime.Err() == nil && !slices.ContainsFunc(reported, func(earlier error) bool { return errors.Is(earlier, err) }) {
				n.Log.Warn(err.Error())
			}
		}
		reported = unavailable
	}
}

// Close frees everything. No call may be in progress.
func (n *Node) Close() error {
	n.stop()
	n.background.Wait()
	n.closeExtensions()
	n.Egress.Close()
	return errors.Join(n.Sandbox.Close(), n.Pools.Close(), n.Store.Close())
}
