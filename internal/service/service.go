// Package service implements tlcache's operations as typed methods, with their rules and
// limits. The transports in internal/api parse requests, call a [Session] and encode the
// results. This package has no sockets and no wire format.
package service

import (
	"context"
	"sync/atomic"

	"tlcache/internal/cluster"
	"tlcache/internal/engine"
	"tlcache/internal/state/snapshot"
	"tlcache/internal/telemetry/commandstats"
)

// Config holds the dependencies of a Service.
type Config struct {
	Engine     *engine.Engine
	Cluster    *cluster.Node // nil outside a cluster
	AllowFlush bool
	// TracePost is nil if tracing is off, and returns nil for a post that is not sampled.
	TracePost func(ctx context.Context, author uint64) PostTrace
}

// A Service is the state that all sessions share. It is safe for concurrent use.
type Service struct {
	// Commands counts the calls of all transports.
	Commands commandstats.Registry

	cfg       Config
	snapshots snapshot.Streams

	subscriptionBytes atomic.Int64 // of all subscribers, beyond freeSubscriptionBytes each
}

// New returns a Service.
func New(cfg Config) *Service { return &Service{cfg: cfg} }

// Cluster returns this node, or nil outside a cluster.
func (s *Service) Cluster() *cluster.Node { return s.cfg.Cluster }

// MaxMemory returns the memory budget of the process in bytes.
func (s *Service) MaxMemory() int64 { return s.cfg.Engine.Memory.MaxBytes }

// MaxReplyBytes exceeds the largest page: MaxPageRows tweets of the longest text.
const MaxReplyBytes = 128 << 20

// CheckReplySize returns an error if a reply of size bytes is too large. It keeps a short
// request from building an unbounded reply.
func (s *Service) CheckReplySize(size int) error {
	if limit := min(MaxReplyBytes, s.MaxMemory()/8); int64(size) > limit {
		return Invalidf("the reply would exceed the limit of %d MiB; request fewer items at a time", limit>>20)
	}
	return nil
}
