// Package tracing makes OpenTelemetry spans. They have the host's own words, and never an input, an output or a message.
package tracing

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

const scope = "github.com/toolgate/toolgate"

// Call starts the span of a whole call, with the provider of the caller's span or else the program's.
func Call(ctx context.Context) (context.Context, trace.Span) {
	provider := otel.GetTracerProvider()
	if parent := trace.SpanFromContext(ctx); parent.IsRecording() {
		provider = parent.TracerProvider()
	}
	return provider.Tracer(scope).Start(ctx, "toolgate.call", trace.WithSpanKind(trace.SpanKindServer))
}

// Step starts a span in a call. It costs nothing unless the call is being traced.
func Step(ctx context.Context, name string) (context.Context, trace.Span) {
	if parent := trace.SpanFromContext(ctx); parent.IsRecording() {
		return parent.TracerProvider().Tracer(scope).Start(ctx, "toolgate."+name)
	}
	return ctx, noop.Span{}
}

// Continue puts calls into the trace that a W3C traceparent names, if it is one. It takes no
// tracestate or baggage, which are free text from the agent.
func Continue(ctx context.Context, traceparent string) context.Context {
	if traceparent == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": traceparent})
}
