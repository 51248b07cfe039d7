package daemon

import (
	"context"
	"net"
	"time"

	"tlcache/internal/api/httpapi"
	"tlcache/internal/service"
	"tlcache/internal/telemetry/latency"
	"tlcache/internal/telemetry/metrics"
	"tlcache/internal/telemetry/tracing"
	"tlcache/internal/util/process"
)

// HTTPConfig configures the HTTP port and tracing.
type HTTPConfig struct {
	Listen  string          // "" for no port
	Tracing *tracing.Config // nil for no traces
}

type httpPort struct {
	address *net.TCPAddr // as configured; nil without --http
	addr    string       // as bound
	tracer  *tracing.Tracer
}

// HTTPAddr returns the address of the HTTP port, or "" if there is none.
func (d *Daemon) HTTPAddr() string { return d.http.addr }

// startTelemetry sets up metrics and tracing. It runs before the engine opens, so that they
// cover all syncs and posts.
func (d *Daemon) startTelemetry() (err error) {
	cfg := &d.cfg
	if cfg.HTTP.Listen != "" {
		if d.http.address, err = d.access.resolve("--http", cfg.HTTP.Listen); err != nil {
			return err
		}
	}
	d.respConfig.SyncTimes = new(latency.Histogram)
	d.engine.OnSynced = d.recordSync
	if cfg.HTTP.Tracing == nil {
		return nil
	}
	if d.http.tracer, err = tracing.Start(*cfg.HTTP.Tracing, cfg.Version, cfg.Log); err != nil {
		return err
	}
	d.onClose(d.http.tracer.Close)
	d.serviceConfig.TracePost = func(ctx context.Context, author uint64) service.PostTrace {
		if post := d.http.tracer.StartPost(ctx, author); post != nil {
			return post
		}
		return nil
	}
	return nil
}

func (d *Daemon) recordSync(position uint64, startedAt time.Time) {
	d.respConfig.SyncTimes.Add(time.Since(startedAt), 1)
	if d.http.tracer != nil {
		d.http.tracer.RecordSync(position, startedAt)
	}
}

// serveHTTP runs after serveRESP, so that /readyz succeeds only while RESP is served.
func (d *Daemon) serveHTTP() error {
	if d.http.address == nil {
		return nil
	}
	listener, err := d.access.listen(d.http.address)
	if err != nil {
		return err
	}
	d.http.addr = listener.Addr().String()
	cfg := httpapi.Config{
		Service:        d.service,
		MaxConnections: min(int(d.cfg.MaxMemory/(512<<10)), process.MaxDescriptors()/8, 4096),
		BufferBytes:    min(d.cfg.MaxMemory/16, 256<<20),
		Metrics:        metrics.NewRegistry(metrics.Source{Version: d.cfg.Version, ListFields: d.respHandler.ListInfoFields, Commands: &d.service.Commands}),
		Tracer:         d.http.tracer,
		Log:            d.cfg.Log,
	}
	if d.access.password != "" {
		cfg.CheckPassword = d.respHandler.CheckPassword
	}
	d.servePort(httpapi.New(cfg), listener, "aborted HTTP requests that did not finish before the shutdown timeout")
	d.cfg.Log.Info("serving HTTP", "addr", d.http.addr)
	return nil
}
