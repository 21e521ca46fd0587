package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"
)

// ExportTraces sends spans where OpenTelemetry's variables say, if they name a place, until stop is called.
func ExportTraces(ctx context.Context, log *slog.Logger) (stop func(), _ error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	if setting("ENDPOINT") == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return func() {}, nil
	}
	if setting("PROTOCOL") == "grpc" {
		log.Warn("no spans are sent: set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and name the collector's HTTP port")
		return func() {}, nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("spans could not be sent", "error", err) }))
	exporter, exporterErr := otlptracehttp.New(ctx)
	service, serviceErr := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "toolgate"), attribute.String("service.version", Version())), resource.WithFromEnv())
	if err := errors.Join(exporterErr, serviceErr); err != nil {
		return nil, err
	}
	provider := trace.NewTracerProvider(trace.WithBatcher(exporter), trace.WithResource(service))
	otel.SetTracerProvider(provider)
	return func() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = provider.Shutdown(last) // The handler has been told.
	}, nil
}
