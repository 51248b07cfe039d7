package main

import (
	"cmp"
	"os"
	"strings"

	"tlcache/internal/daemon"
	"tlcache/internal/telemetry/tracing"
)

// httpFlags configure the HTTP port and tracing.
type httpFlags struct {
	Listen       string  `name:"http" placeholder:"ADDR" help:"Address to serve metrics, probes and the JSON API on, such as 127.0.0.1:8080."`
	OTLPEndpoint string  `name:"otlp-endpoint" placeholder:"URL" help:"OTLP/HTTP receiver to send traces to, such as http://127.0.0.1:4318. The OTEL_* environment variables also apply."`
	TraceRatio   float64 `default:"0.01" help:"Fraction of posts and HTTP requests to sample for tracing. A traceparent header overrides it."`
}

func (f *httpFlags) apply(cfg *daemon.Config) {
	cfg.HTTP.Listen = f.Listen
	if f.isTracingEnabled() {
		cfg.HTTP.Tracing = &tracing.Config{Endpoint: f.OTLPEndpoint, Ratio: f.TraceRatio}
	}
}

// isTracingEnabled checks the flag and the standard OTEL_* variables that the OpenTelemetry SDK
// does not check itself.
func (f *httpFlags) isTracingEnabled() bool {
	endpoint := cmp.Or(f.OTLPEndpoint, os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"))
	disabled := strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || strings.EqualFold(os.Getenv("OTEL_TRACES_EXPORTER"), "none")
	return endpoint != "" && !disabled
}
