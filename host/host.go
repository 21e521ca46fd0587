// Package host is Toolgate as a library. Open a workspace, and hand each call
// that a model proposes to Call. The CLI and the MCP server do no more than that.
package host

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/node"
	"github.com/toolgate/toolgate/host/internal/revoke"
)

// A Host governs and runs the tools of one workspace. It is safe for concurrent use.
type Host struct {
	node *node.Node

	// open is held for reading by each call, so that Close can wait for them.
	open   sync.RWMutex
	closed bool
}

// An Option changes how a workspace is opened.
type Option func(*node.Options)

// Facts looks entities up in the embedding program's own data. It returns
// those of uids that it knows, and the workspace's files answer for the rest.
// An error defers the call.
type Facts = extension.Facts

// WithFacts asks facts on every call, before the workspace's files. Declare the
// types that it returns in a .cedarschema: an entity that does not fit is an error.
// The files never answer for a type in owned, so an entity that was deleted is missing.
func WithFacts(facts Facts, owned ...cedar.EntityType) Option {
	return func(o *node.Options) { o.Facts, o.FactTypes = facts, owned }
}

// Secrets returns a secret's value by its name in toolgate.yaml.
type Secrets = extension.Secrets

// WithSecrets supplies the secrets that have no source, in place of the encrypted
// store. Each is asked for once by Open, and then whenever a request needs it.
func WithSecrets(secrets Secrets) Option { return func(o *node.Options) { o.Secrets = secrets } }

// WithSink delivers the ledger to sink in the background, in order and at least
// once. How far it has got is kept in the store, under name.
func WithSink(name string, sink extension.Sink) Option {
	return func(o *node.Options) {
		if o.Sinks == nil {
			o.Sinks = map[string]extension.Sink{}
		}
		o.Sinks[name] = sink
	}
}

// WithLogger sends the operator's log somewhere else than slog.Default.
func WithLogger(log *slog.Logger) Option { return func(o *node.Options) { o.Log = log } }

// Open loads the workspace in dir. The error names each fault's file, line and fix.
func Open(ctx context.Context, dir string, options ...Option) (*Host, error) {
	var o node.Options
	for _, option := range options {
		option(&o)
	}
	n, err := node.Open(ctx, dir, o)
	if err != nil {
		return nil, err
	}
	n.Current().WarnOfSecrets()
	return On(n), nil
}

// On is Open for this module's own commands, which also need the parts inside.
func On(n *node.Node) *Host { return &Host{node: n} }

// KeyUnavailable is the message of a call that is refused for want of the signing key.
const KeyUnavailable = "the host's signing key is unavailable, so nothing was done; try again later"

// ErrClosed is the error for a Host that has been closed.
var ErrClosed = errors.New("the host is closed")

// enter keeps the host open until leave. It refuses once Close has been called,
// which holds the lock while it waits.
func (h *Host) enter() bool {
	if !h.open.TryRLock() {
		return false
	}
	if h.closed {
		h.leave()
		return false
	}
	return true
}

func (h *Host) leave() { h.open.RUnlock() }

// Close waits for the calls in progress, and frees everything.
func (h *Host) Close() error {
	h.open.Lock()
	defer h.open.Unlock()
	if h.closed {
		return nil
	}
	h.closed = true
	return h.node.Close()
}

// Reload checks the workspace's files, and makes them the version that every
// process on the store follows. After an error, the running version stays.
func (h *Host) Reload(ctx context.Context) error {
	if !h.enter() {
		return ErrClosed
	}
	defer h.leave()
	_, _, err := h.node.Reload(ctx)
	return err
}

// Tools lists, by name, the tools of which some call by this caller could be permitted.
func (h *Host) Tools(ctx context.Context, caller api.Caller) ([]api.Tool, error) {
	if err := identity.Check(caller); err != nil {
		return nil, err
	}
	if !h.enter() {
		return nil, ErrClosed
	}
	defer h.leave()
	v, err := h.node.Enter()
	defer v.Leave()
	if err != nil {
		return nil, err
	}
	names, err := visible(ctx, v, withAgent(caller), slices.Sorted(maps.Keys(v.Workspace.Tools)))
	tools := make([]api.Tool, len(names))
	for i, name := range names {
		tools[i] = v.Workspace.Tools[name].Tool.Tool
	}
	return tools, err
}

// visible keeps the names of the tools that the caller may know of.
func visible(ctx context.Context, v *node.Version, caller api.Caller, names []string) ([]string, error) {
	rules := v.Workspace.Policy
	facts, err := factsFor(ctx, v, caller, func() (roots []cedar.EntityUID) {
		for _, name := range names {
			roots = append(roots, rules.Roots(caller, name, nil)...)
		}
		return roots
	})
	if err != nil {
		return nil, err
	}
	if err := v.Revoked(callerSubjects(caller)...); errors.As(err, new(*revoke.Revocation)) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return !rules.Could(caller, name, facts) || v.Revoked(toolSubjects(v.Workspace.Tools[name])...) != nil
	}), nil
}

func factsFor(ctx context.Context, v *node.Version, caller api.Caller, roots func() []cedar.EntityUID) (types.EntityGetter, error) {
	facts, err := v.Facts(ctx, roots)
	return v.Workspace.Policy.WithClaims(facts, caller), err
}

func withAgent(caller api.Caller) api.Caller {
	if caller.Agent == "" {
		caller.Agent = api.DefaultAgent
	}
	return caller
}
