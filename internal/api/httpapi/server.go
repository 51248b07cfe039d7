// Package httpapi serves the --http port: probes, metrics, profiles and a JSON API. Each API
// request is parsed, run as one operation of package service, and its result encoded.
package httpapi

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"tlcache/internal/service"
	"tlcache/internal/telemetry/tracing"
)

const (
	maxHeaderBytes  = 16 << 10
	headerTimeout   = 10 * time.Second
	requestTimeout  = 30 * time.Second // to send a whole request
	responseTimeout = time.Minute      // from its headers to the end of its response
	idleTimeout     = 2 * time.Minute
)

// Config describes a Server.
type Config struct {
	Service *service.Service
	// CheckPassword is nil if there is no password.
	CheckPassword  func(password []byte) bool
	MaxConnections int
	// BufferBytes limits the results that running operations may build, and separately
	// the bytes that large bodies and responses retain while they wait for their clients.
	BufferBytes int64
	// Metrics is what /metrics shows. The Server adds its own.
	Metrics *prometheus.Registry
	Tracer  *tracing.Tracer // nil if tracing is off
	Log     *slog.Logger
}

// A Server serves one listener.
type Server struct {
	cfg         Config
	http        http.Server
	routes      []route
	conns       connTable
	resultBytes *semaphore.Weighted // of BufferBytes

	durations *prometheus.HistogramVec
}

// New returns a Server that is ready to [Server.Serve].
func New(cfg Config) *Server {
	s := &Server{
		cfg:         cfg,
		conns:       connTable{maxCount: cfg.MaxConnections, maxBytes: cfg.BufferBytes, gracePeriod: time.Second, open: map[net.Conn]*conn{}},
		resultBytes: semaphore.NewWeighted(cfg.BufferBytes),
	}
	s.routes = s.newRoutes()
	s.http = http.Server{
		Handler:           http.HandlerFunc(s.handle),
		ConnContext:       s.conns.add,
		ConnState:         s.conns.handleStateChange,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      responseTimeout,
		IdleTimeout:       idleTimeout,
		Protocols:         new(http.Protocols),
		// It logs failed handshakes, which any peer can cause without limit.
		ErrorLog: slog.NewLogLogger(cfg.Log.Handler(), slog.LevelDebug),
	}
	s.http.Protocols.SetHTTP1(true) // alone, so that a connection has one request at a time
	s.http.RegisterOnShutdown(s.conns.closeUnused)

	metrics := promauto.With(cfg.Metrics)
	s.durations = metrics.NewHistogramVec(prometheus.HistogramOpts{
		Name: "tlcache_http_request_duration_seconds", Help: "Time of JSON API requests, with the wait for the disk.",
		Buckets: prometheus.ExponentialBuckets(125e-6, 2, 17),
	}, []string{"route", "code"})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "tlcache_http_connections", Help: "Open HTTP connections."},
		func() float64 { return float64(s.conns.count()) })
	s.conns.evictedCount = metrics.NewCounter(prometheus.CounterOpts{
		Name: "tlcache_http_connections_cut_total", Help: "Idle or slow HTTP connections that were closed to free capacity for others.",
	})
	return s
}

// Serve returns nil after [Server.Shutdown], once every session has ended.
func (s *Server) Serve(listener net.Listener) error {
	err := s.http.Serve(listener)
	s.conns.closed.Wait()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// Shutdown closes the port, so that probes fail at once. It finishes the requests
// in progress, and aborts them when ctx ends.
func (s *Server) Shutdown(ctx context.Context) error {
	return errors.Join(s.http.Shutdown(ctx), s.http.Close())
}
