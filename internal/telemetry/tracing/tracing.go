// Package tracing exports OpenTelemetry traces over OTLP/HTTP. A trace covers one
// post, and continues after the reply is sent:
//
//	POST /tweets          the HTTP request, if any
//	└ TWEET.POST          validating and applying the post
//	  ├ log.sync          the append that made it durable
//	  └ fanout.chunk      each delivery attempt, from the publish to NATS
//	    └ fanout.deliver  a worker inserting the post into timelines
//
// Spans contain ids and counts, and never tweet text, keys or tokens.
package tracing

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// flushTimeout is how long Close waits for the receiver.
const flushTimeout = 2 * time.Second

// Config configures a Tracer. The standard OTEL_* variables set the other options.
type Config struct {
	// Endpoint is the receiver's base URL. If empty, it is read from the
	// environment.
	Endpoint string
	// Ratio is the fraction of new traces to sample, unless OTEL_TRACES_SAMPLER is
	// set.
	Ratio float64
}

// A Tracer is safe for concurrent use. Its span queue is bounded: when it is full,
// spans are dropped instead of blocking on the receiver.
type Tracer struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
	log      *slog.Logger

	mu       sync.Mutex
	unsynced []*Post // in log order
}

// Start starts a Tracer. The receiver need not be reachable.
func Start(cfg Config, version string, log *slog.Logger) (*Tracer, error) {
	if !(cfg.Ratio >= 0 && cfg.Ratio <= 1) {
		return nil, fmt.Errorf("--trace-ratio must be from 0 to 1, not %v", cfg.Ratio)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing failed", "error", err) }))
	otel.SetLogger(logr.FromSlogHandler(log.Handler())) // otherwise its warnings would ignore --log-format
	ctx := context.Background()
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "tlcache"), attribute.String("service.version", version)),
		resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("start tracing: %w", err)
	}
	exporter, err := newExporter(ctx, cfg.Endpoint)
	if err != nil {
		return nil, err
	}
	options := []sdktrace.TracerProviderOption{sdktrace.WithBatcher(exporter), sdktrace.WithResource(service)}
	if os.Getenv("OTEL_TRACES_SAMPLER") == "" { // the SDK's default samples every trace
		options = append(options, sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(cfg.Ratio))))
	}
	provider := sdktrace.NewTracerProvider(options...)
	return &Tracer{provider: provider, tracer: provider.Tracer("tlcache"), log: log}, nil
}

func newExporter(ctx context.Context, endpoint string) (sdktrace.SpanExporter, error) {
	if endpoint == "" {
		return otlptracehttp.New(ctx)
	}
	// Given an invalid URL, the exporter would silently use its default endpoint.
	base, err := url.Parse(endpoint)
	if err != nil || base.Host == "" || base.User != nil || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--otlp-endpoint must be a URL such as http://127.0.0.1:4318; credentials go in OTEL_EXPORTER_OTLP_HEADERS")
	}
	return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(base.JoinPath("v1/traces").String()))
}

// Close flushes the queued spans, for up to flushTimeout. A failure is logged and not
// returned.
func (t *Tracer) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		t.log.Warn("failed to flush queued spans", "error", err)
	}
	return nil
}
