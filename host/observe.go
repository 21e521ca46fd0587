package host

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/tracing"
)

type step struct {
	name string
	run  func(context.Context) error
}

// take gives each step a span, and stops at the first that ends the call.
func take(ctx context.Context, steps ...step) error {
	for _, s := range steps {
		ctx, span := tracing.Step(ctx, s.name)
		err := s.run(ctx)
		if span.End(); err != nil {
			return err
		}
	}
	return nil
}

// observe tells the trace, the metrics and the log of a call. A name that the agent made up reaches none of them.
func (h *Host) observe(ctx context.Context, c *call) (context.Context, func(api.Result)) {
	began := time.Now()
	ctx, span := tracing.Call(ctx)
	return ctx, func(r api.Result) {
		defer span.End()
		tool, took := "", time.Since(began)
		if c.tool != nil {
			tool = c.tool.Name
		}
		if h.node.Observe != nil {
			h.node.Observe(tool, r, took)
		}
		if log := h.node.Log; log.Enabled(ctx, slog.LevelDebug) {
			log.DebugContext(ctx, "a call ended", "tool", tool, "user", c.safe(c.caller.User, maxLabel), "status", r.Status, "code", r.Code, "took", took, "correlation_id", r.CorrelationID)
		}
		if !span.IsRecording() {
			return
		}
		span.SetAttributes(
			attribute.String("toolgate.tool", tool), attribute.String("toolgate.version", c.Workspace.Version),
			attribute.String("toolgate.status", string(r.Status)), attribute.String("toolgate.outcome", string(r.Outcome)),
			attribute.String("toolgate.code", string(r.Code)), attribute.String("toolgate.correlation_id", r.CorrelationID))
		if r.Status == api.Error || r.Code == api.HostUnavailable {
			span.SetStatus(codes.Error, string(r.Code))
		}
	}
}
