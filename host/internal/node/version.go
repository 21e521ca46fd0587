package node

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/host/internal/effect"
	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/effect/query"
	"github.com/toolgate/toolgate/host/internal/effect/state"
	"github.com/toolgate/toolgate/host/internal/extend"
	"github.com/toolgate/toolgate/host/internal/identity"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/secret"
	"github.com/toolgate/toolgate/host/internal/worker"
	"github.com/toolgate/toolgate/host/internal/workspace"
)

// A Version is a workspace with the parts that it asks for. A call has one from start to end.
type Version struct {
	*Node
	effect.Services
	Workspace *workspace.Workspace
	// Provider is nil unless the settings have oidc.
	Provider *identity.Provider

	unavailable []error
	extensions  map[string]*extend.Supervisor
	resolvers   resolvers
	feeds       map[string]*ledger.Feed

	// lifetime ends when no call can enter any more, and the parts are closed when all have left.
	lifetime context.Context
	retire   context.CancelFunc
	users    sync.WaitGroup
}

func (n *Node) openVersion(ctx context.Context, w *workspace.Workspace) (*Version, error) {
	v := &Version{Node: n, Workspace: w}
	v.lifetime, v.retire = context.WithCancel(n.lifetime)
	v.openServices()
	v.unavailable = v.Secrets.Learn(ctx, w.Secrets())
	if err := errors.Join(w.CheckConfig(v.Secrets), v.openResolvers(), v.openFeeds()); err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

func (v *Version) openServices() {
	w := v.Workspace
	v.Log, v.Digest = v.Node.Log, v.Keys.Digest
	v.Secrets = secret.New(secret.Sources{Dir: v.dir, Declared: w.Settings.Secrets, Provider: v.options.Secrets, Stored: v.Stored, Now: v.Store.Now})
	if earlier := v.Current(); earlier != nil {
		v.Secrets.Succeed(earlier.Secrets)
	}
	v.openExtensions()
	v.Egress = egress.NewClient(egress.SystemNetwork, w.Exit, v.Secrets, v.Inbox)
	v.Secrets.Transport = v.Egress
	v.Guard, v.Pools, v.Kept = w.Guard, &query.Pools{Secrets: v.Secrets}, state.Store{Store: v.Store, Keys: v.Keys}
	if oidc := w.Settings.OIDC; oidc != nil {
		v.Provider = identity.NewProvider(oidc, []string{v.PublicURL() + "/mcp", v.PublicURL()}, v.Egress, v.Store.Now, v.Log)
		if earlier := v.Current(); earlier != nil {
			v.Provider.Succeed(earlier.Provider)
		}
	}
}

// begin starts what a version does in the background.
func (v *Version) begin() {
	for _, warning := range v.Workspace.Warnings {
		v.Log.Warn(warning.Error())
	}
	for _, plugin := range v.Workspace.Plugins {
		if runnable, _ := plugin.Runnable(); runnable.Isolated && !worker.Confines {
			v.Log.Warn("only Linux confines a worker, so this one can open whatever this account can", "plugin", plugin.Name)
		}
	}
	v.warnOfRestart(v.Workspace)
	for _, feed := range v.feeds {
		v.users.Go(func() { feed.Run(v.lifetime) })
	}
	if v.options.Role == Serving {
		v.users.Go(v.keepModules)
		v.users.Go(v.relearnSecrets)
	}
}

// PublicURL is the base of approval links, and the issuer of capabilities.
func (v *Version) PublicURL() string { return cmp.Or(v.Workspace.Settings.PublicURL, v.localURL) }

// WarnOfSecrets logs the secrets that were unavailable at the start. A single call has no need to.
func (v *Version) WarnOfSecrets() {
	for _, err := range v.unavailable {
		v.Log.Warn(err.Error())
	}
}

func (v *Version) keepModules() {
	for _, plugin := range v.Workspace.Plugins {
		if v.lifetime.Err() != nil {
			return
		}
		if err := plugin.KeepModule(); err != nil {
			v.Log.Warn("this plugin may stop working if its module is replaced without a reload", "plugin", plugin.Name, "error", err)
		}
	}
}

// relearnSecrets has those recognised that are set or rotated later. The embedding program is asked only when one is needed.
func (v *Version) relearnSecrets() {
	names := slices.DeleteFunc(v.Workspace.Secrets(), func(name string) bool {
		source := v.Secrets.Declared[name]
		return source.File+source.Extension == ""
	})
	for reported := v.unavailable; pause(v.lifetime, sweepEvery); {
		unavailable := v.Secrets.Learn(v.lifetime, names)
		for _, err := range unavailable {
			if v.lifetime.Err() == nil && !slices.ContainsFunc(reported, func(earlier error) bool { return errors.Is(earlier, err) }) {
				v.Log.Warn(err.Error())
			}
		}
		reported = unavailable
	}
}

// Retired is closed when another version has replaced this one, or the node closes.
func (v *Version) Retired() <-chan struct{} { return v.lifetime.Done() }

// Leave undoes Enter.
func (v *Version) Leave() { v.users.Done() }

func (v *Version) close() {
	v.retire()
	v.users.Wait()
	for _, e := range v.extensions {
		e.Close()
	}
	v.Egress.Close()
	_ = v.Pools.Close() // Every statement has had its answer.
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
