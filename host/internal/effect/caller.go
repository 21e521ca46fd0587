package effect

import (
	"context"
	"encoding/json"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/sandbox"
)

// Capability implements sandbox.Effects. The guest gets no signature: a
// capability that has never left the host is not remembered as spent.
func (c *Call) Capability(context.Context) (sandbox.Reply, error) {
	if err := c.enter(); err != nil {
		return sandbox.Reply{}, err
	}
	claims, err := json.Marshal(c.Claims)
	return sandbox.Reply{Data: c.Secrets.Scrub(claims)}, err
}

const maxReports = 1000

type reports struct {
	count int
	last  float64
}

// Progress implements sandbox.Effects. A report must say more than the one before, as MCP asks.
func (c *Call) Progress(_ context.Context, report []byte) error {
	if err := c.enter(); err != nil || c.Listener == nil {
		return err
	}
	var p api.Progress
	if valid := json.Unmarshal(report, &p) == nil; !valid || c.reports.count >= maxReports || c.reports.count > 0 && p.Progress <= c.reports.last {
		return nil
	}
	// Its text is a part of the result, so the call and all that it has read go on record first.
	c.Telling()
	if c.halted = c.Journal.Commit(); c.enter() != nil {
		return c.halted
	}
	c.reports, p.Message = reports{c.reports.count + 1, p.Progress}, c.Secrets.ScrubText(p.Message)
	c.Listener(p)
	return nil
}
