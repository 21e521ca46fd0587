// Package node opens the parts of a host, wires them together, and keeps them
// at the version of the workspace that the store says is active.
package node

import (
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/backup"
	"github.com/toolgate/toolgate/host/internal/config"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/rollout"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/store"
	"github.com/toolgate/toolgate/host/internal/worker"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// A Role is what a process is for.
type Role int

// The roles.
const (
	// Serving lasts, and is listed among the nodes.
	Serving Role = iota
	// Calling makes one call.
	Calling
	// Looking runs no tool. It takes the files as they are, and does not make them active.
	Looking
	// Rehearsing is Looking that lasts, and makes each call a dry run.
	Rehearsing
)

func (r Role) follows() bool { return r == Serving || r == Calling }

// Rehearses reports whether every call is a dry run.
func (n *Node) Rehearses() bool { return n.options.Role == Rehearsing }

// Options are what a host's surroundings can supply. Each may be nil.
type Options struct {
	Role Role
	// Candidates is a folder of policies in place of the workspace's, for a role that does not follow.
	Candidates string
	Facts      extension.Facts
	// FactTypes are the types that only Facts answers for.
	FactTypes []types.EntityType
	Secrets   extension.Secrets
	Sinks     map[string]extension.Sink
	Log       *slog.Logger
	// Store stands in for the one in the settings, with a clock of its own. The node closes it.
	Store *store.Store
	// Command writes the command line for a verb in this workspace.
	Command func(words string) string
}

// A Node is the parts of one host that last through every version.
type Node struct {
	*State
	// Started has the settings of the process, which no reload changes.
	Started *config.Settings
	Sandbox *sandbox.Sandbox
	// Prover has a key that is made at start, and never leaves this process. So a
	// capability for it can be spent by this node, and by nobody else.
	Prover  *capabilities.Prover
	Command func(words string) string
	Arrears ledger.Arrears
	// Observe, if set before the first call, is told of each. tool is "" unless there is such a one.
	Observe func(tool string, result api.Result, took time.Duration)

	options  Options
	localURL string
	following
	leased     leased
	lifetime   context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open loads the workspace in dir and opens its state. It compiles nothing.
func Open(ctx context.Context, dir string, o Options) (*Node, error) {
	state, err := OpenState(dir, o)
	if err != nil {
		return nil, err
	}
	n := &Node{State: state, Command: o.Command, Arrears: ledger.NewArrears(state.Log), options: o}
	if n.Command == nil {
		n.Command = func(words string) string { return "toolgate " + words }
	}
	n.lifetime, n.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := n.start(ctx); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	n.background.Go(n.poll)
	n.background.Go(n.renewAuthority)
	n.background.Go(n.sweep)
	if o.Role == Serving {
		n.background.Go(n.report)
	}
	if o.Role == Serving || o.Role == Rehearsing {
		n.background.Go(n.tendLedger)
	}
	// New records could hide that the store came back without its latest ones.
	n.background.Go(func() { n.Arrears.Pay(n.lifetime, n.locate) })
	return n, nil
}

func (n *Node) load() (*workspace.Workspace, error) {
	return workspace.LoadWith(n.dir, n.options.Candidates)
}

func (n *Node) start(ctx context.Context) error {
	active, err := rollout.Active(n.Store)
	if err != nil {
		return err
	}
	w, err := n.load()
	if err != nil {
		return err
	}
	n.Started = w.Settings
	n.ListeningAt(w.Settings.Listen, w.Settings.TLS != nil)
	if err := errors.Join(n.openProver(), n.openSandbox(w.Memory())); err != nil {
		return err
	}
	v, err := n.openVersion(ctx, w)
	if err != nil {
		return err
	}
	n.switchTo(v)
	if err := n.activateAtStart(ctx, active, w); err != nil && !errors.Is(err, rollout.ErrOvertaken) && !errors.Is(err, backup.ErrSetBack) {
		return err
	}
	n.refresh(time.Now())
	return nil
}

// ListeningAt points the default public URL at an address's port. Call it before serving.
func (n *Node) ListeningAt(address string, secure bool) {
	_, port, _ := net.SplitHostPort(address)
	if n.localURL = "http://localhost:" + port; secure {
		n.localURL = "https://localhost:" + port
	}
}

func (n *Node) openProver() error {
	_, key, err := ed25519.GenerateKey(nil)
	if err == nil {
		n.Prover, err = capabilities.NewProver(key)
	}
	return err
}

func (n *Node) openSandbox(memory int) error {
	cache, err := StatePath(n.dir, workspace.CacheDir)
	if err != nil {
		return err
	}
	if n.Sandbox, err = sandbox.New(cache, memory); err == nil {
		n.Sandbox.StartWorker = worker.Starter(n.Log)
	}
	return err
}

// Prepare compiles and starts a plugin.
func (n *Node) Prepare(ctx context.Context, plugin *workspace.Plugin) (sandbox.Plugin, error) {
	runnable, err := plugin.Runnable()
	if err == nil {
		err = n.Sandbox.Prepare(ctx, runnable, plugin.Module)
	}
	return runnable, err
}

// Warm compiles every plugin of this version and each later one, in the background, one at a time.
func (n *Node) Warm() {
	n.background.Go(func() {
		for v := range n.Versions {
			v.WarnOfSecrets()
			for _, plugin := range v.Workspace.Plugins {
				if _, err := n.Prepare(v.lifetime, plugin); v.lifetime.Err() != nil {
					break
				} else if err != nil {
					n.Log.Warn(err.Error())
				}
			}
		}
	})
}

// Close frees everything. No call may be in progress.
func (n *Node) Close() (err error) {
	n.stop()
	n.background.Wait()
	if v := n.Current(); v != nil {
		v.close()
	}
	if n.Sandbox != nil {
		err = n.Sandbox.Close()
	}
	return errors.Join(err, n.State.Close())
}
