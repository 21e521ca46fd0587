// Package effect is the host's side of a running guest. It takes its authority
// from the verified capability and from nowhere else, and lets nothing leave
// until the records that justify it are durable.
package effect

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/toolgate/toolgate/capabilities"
	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/effect/egress"
	"github.com/toolgate/toolgate/host/internal/ledger"
	"github.com/toolgate/toolgate/host/internal/sandbox"
	"github.com/toolgate/toolgate/host/internal/secret"
)

// These keep one call from filling the ledger or the log.
const (
	maxRefusals = 32
	maxLogLines = 200
)

// Services is what the effects of all calls share.
type Services struct {
	Egress  *egress.Client
	Secrets *secret.Secrets
	Digest  func([]byte) string
	Log     *slog.Logger
}

// A Call implements sandbox.Effects for one call.
type Call struct {
	Services
	Claims  *capabilities.Claims
	Journal *ledger.Journal
	// Source reads the plugin's module.
	Source func() ([]byte, error)
	// MaxBody bounds the body of each request and response.
	MaxBody int
	// Discreet keeps paths out of the ledger, since they may hold a writeOnly argument.
	Discreet bool
	// ReadOnly explains to the operator why a granted method may be refused.
	ReadOnly bool
	// Detach cuts the call loose from its caller, who can then no longer cancel it.
	Detach func()

	// Session is what the call has sent.
	Session egress.Session
	// Refused is the last request that was refused or over its limit.
	Refused  error
	refusals int
	lines    int
	// halted is a failure to record, after which nothing more may happen.
	halted error
}

// Module implements sandbox.Effects.
func (c *Call) Module() ([]byte, error) { return c.Source() }

// HTTP implements sandbox.Effects.
func (c *Call) HTTP(ctx context.Context, request sandbox.Request) (sandbox.Response, error) {
	if c.Session.Client == nil {
		c.Session = egress.Session{Client: c.Egress, Grants: c.Claims.Grants.HTTP, MaxBytes: c.MaxBody, Announce: c.announce}
	}
	response, err := c.Session.Do(ctx, request)
	if err == nil {
		return response, nil
	}
	if _, unavailable := errors.AsType[*secret.UnavailableError](err); unavailable || c.halted != nil {
		return response, err
	}
	if errors.Is(err, egress.ErrTooLarge) {
		c.Refused = err
	}
	if refusal, ok := errors.AsType[*egress.Refusal](err); ok {
		c.Refused = refusal
		c.recordRefusal(refusal)
		if c.refusals++; c.refusals == maxRefusals {
			return response, refusal
		}
	}
	return sandbox.Response{Failure: c.Secrets.ScrubText(err.Error())}, nil
}

func (c *Call) announce(hop *egress.Hop, body []byte) error {
	if hop.Write {
		c.Detach()
	}
	c.halted = c.Journal.Commit(ledger.Record{
		Stage: ledger.Effect, Method: hop.Method, URL: c.recordable(hop.URL), Secret: hop.Secret, Write: hop.Write,
		RequestDigest: c.Digest(append([]byte(hop.Query+"\n"), body...)),
	})
	return c.halted
}

func (c *Call) recordRefusal(refusal *egress.Refusal) {
	record := ledger.Record{
		Stage: ledger.Effect, Method: refusal.Method, URL: c.recordable(refusal.URL),
		Code: api.EgressDenied, Message: c.Secrets.ScrubText(refusal.Reason),
	}
	if !c.Discreet {
		record.Detail = c.Secrets.ScrubText(refusal.Remedy)
	}
	if c.ReadOnly && !egress.Reads(refusal.Method) && refusal.Remedy != "" {
		record.Detail += "; this is a read tool, so its grant also needs read: true, or the tool effect: write"
	}
	c.Journal.Add(record)
	c.logger().Warn("a request was refused", "method", record.Method, "url", record.URL, "reason", record.Message, "to_allow", record.Detail)
}

func (c *Call) recordable(url string) string {
	if parts := strings.SplitN(url, "/", 4); c.Discreet && len(parts) == 4 {
		url = strings.Join(parts[:3], "/")
	}
	return c.Secrets.ScrubText(url)
}

// Log implements sandbox.Effects.
func (c *Call) Log(level slog.Level, text string) {
	for line := range strings.Lines(c.Secrets.ScrubText(text)) {
		if c.lines++; c.lines > maxLogLines {
			return
		}
		c.logger().Log(context.Background(), level, "the plugin says", "text", strings.TrimSpace(line))
	}
}

func (c *Call) logger() *slog.Logger {
	return c.Services.Log.With("tool", c.Claims.Tool, "correlation_id", c.Journal.Correlation)
}
