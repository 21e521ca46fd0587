// Package effect is the host's side of a running guest. It takes its authority
// from the verified capability and from nowhere else, and lets nothing leave
// until the records that justify it are durable.
package effect

import (
	"context"
	"log/slog"
	"strings"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/effect/files"
	"github.com/toolgate/toolgate/host/internal/effect/grant"
	"github.com/toolgate/toolgate/host/internal/effect/query"
	"github.com/toolgate/toolgate/host/internal/effect/state"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
	"github.com/toolgate/toolgate/host/internal/tracing"
)

const maxLogLines = 200

// Services is what the effects of all calls share.
type Services struct {
	Egress  *egress.Client
	Guard   *files.Guard
	Pools   *query.Pools
	Kept    state.Store
	Secrets *secret.Secrets
	Digest  func([]byte) string
	Log     *slog.Logger
}

// Limits bound the effects of one call.
type Limits struct {
	// Response bounds the body of a request, and of a response or a query's result.
	Response int
	// Written covers files and state.
	Written   int
	OpenFiles int
	// Effects bounds those that are recorded, of all kinds together.
	Effects int
}

// DefaultLimits suit most plugins.
var DefaultLimits = Limits{Response: 8 << 20, Written: 64 << 20, OpenFiles: 64, Effects: 1000}

// A Call implements sandbox.Effects for one call. Close it when the guest has ended.
type Call struct {
	*Services
	Claims  *capabilities.Claims
	Journal *ledger.Journal
	// Source reads the plugin's module.
	Source func() ([]byte, error)
	// Databases are what the capability's names for them stand for.
	Databases map[string]*query.Database
	Limits    Limits
	// Discreet keeps paths and keys out of the ledger, since they may hold a writeOnly argument.
	Discreet bool
	// ReadOnly explains to the operator why a granted write may be refused.
	ReadOnly bool
	// Writing is called before the record of a write is committed.
	Writing func()
	// Standing fails once the call has lost its authority.
	Standing func() error
	Delegate egress.Delegate
	// Plugin is the name of the tool's, and Seed what the keys of its writes are made from.
	Plugin string
	Seed   func() string
	Labels state.Labels
	// Listener is told of progress, unless it is nil. Telling is called before the commit that precedes each report.
	Listener func(api.Progress)
	Telling  func()

	trail
	written *grant.Allowance
	http    *egress.Session
	files   *files.Session
	sql     *query.Session
	lines   int
	reports reports
}

// Module implements sandbox.Effects.
func (c *Call) Module() ([]byte, error) { return c.Source() }

// HTTP implements sandbox.Effects.
func (c *Call) HTTP(ctx context.Context, request sandbox.Request) (sandbox.Response, error) {
	_, span := tracing.Step(ctx, "http")
	defer span.End()
	if err := c.enter(); err != nil {
		return sandbox.Response{}, err
	}
	if c.http == nil {
		c.http = &egress.Session{Client: c.Egress, Plugin: c.Plugin, Grants: c.Claims.Grants.HTTP, MaxBytes: c.Limits.Response, Announce: c.announce, Delegate: c.Delegate}
	}
	response, err := c.http.Do(ctx, request)
	response.Failure, err = c.judge(err)
	return response, err
}

// File implements sandbox.Effects.
func (c *Call) File(ctx context.Context, request sandbox.FileRequest) (sandbox.FileReply, error) {
	if err := c.enter(); err != nil {
		return sandbox.FileReply{}, err
	}
	if c.files == nil {
		c.files = &files.Session{
			Guard: c.Guard, Secrets: c.Secrets, Grants: c.Claims.Grants.Files,
			MaxOpen: c.Limits.OpenFiles, Written: c.allowance(), Announce: c.announce,
		}
	}
	reply, err := c.files.Do(ctx, request)
	reply.Failure, err = c.judge(err)
	return reply, err
}

// Query implements sandbox.Effects.
func (c *Call) Query(ctx context.Context, request sandbox.Query) (sandbox.Reply, error) {
	_, span := tracing.Step(ctx, "sql")
	defer span.End()
	if err := c.enter(); err != nil {
		return sandbox.Reply{}, err
	}
	if c.sql == nil {
		c.sql = &query.Session{Pools: c.Pools, Databases: c.Databases, Grants: c.Claims.Grants.SQL, MaxBytes: c.Limits.Response, Announce: c.announce}
	}
	return c.reply(c.sql.Do(ctx, request))
}

// State implements sandbox.Effects.
func (c *Call) State(ctx context.Context, request sandbox.StateRequest) (sandbox.Reply, error) {
	_, span := tracing.Step(ctx, "state")
	defer span.End()
	if err := c.enter(); err != nil {
		return sandbox.Reply{}, err
	}
	session := state.Session{
		Store: c.Kept, Secrets: c.Secrets, Grant: c.Claims.Grants.State, User: c.Claims.User,
		Written: c.allowance(), Announce: c.announce, Labels: c.Labels,
	}
	data, err := session.Do(request)
	if _, refused := asRefusal(err); err != nil && !refused {
		c.halted = err // The store has failed, or policy does not allow what was read.
	}
	return c.reply(data, err)
}

func (c *Call) reply(data []byte, err error) (sandbox.Reply, error) {
	failure, err := c.judge(err)
	return sandbox.Reply{Data: c.Secrets.Scrub(data), Failure: failure}, err
}

func (c *Call) allowance() *grant.Allowance {
	if c.written == nil {
		c.written = &grant.Allowance{Limit: int64(c.Limits.Written)}
	}
	return c.written
}

// Close closes the files that the guest left open.
func (c *Call) Close() {
	if c.files != nil {
		c.files.Close()
	}
}

// Log implements sandbox.Effects.
func (c *Call) Log(level slog.Level, text string) {
	for line := range strings.Lines(c.Secrets.ScrubText(text)) {
		if c.lines++; c.lines > maxLogLines {
			if c.lines == maxLogLines+1 {
				c.logger().Warn("the plugin's log is cut", "lines", maxLogLines)
			}
			return
		}
		c.logger().Log(context.Background(), level, "the plugin says", "text", strings.TrimSpace(line))
	}
}

func (c *Call) logger() *slog.Logger {
	return c.Services.Log.With("tool", c.Claims.Tool, "correlation_id", c.Journal.Correlation)
}
