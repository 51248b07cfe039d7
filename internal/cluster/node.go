// Package cluster runs several daemons as one server. They share a replicated log:
// one node appends to it, and every node applies it to its own state. Slots
// determine only which node keeps which windows, so no reply depends on the nodes
// agreeing about them.
//
// JetStream provides consensus and leases. Package router routes requests.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tlcache/durable/stream"
	"tlcache/internal/engine"
	"tlcache/internal/state/settings"
)

const (
	// DefaultTimeout is shorter than the read timeouts of most clients, which would
	// otherwise retry a write whose outcome is unknown.
	DefaultTimeout = 2 * time.Second
	// DefaultLease is how long a node remains a member without a heartbeat.
	DefaultLease = 2 * time.Second
	// DefaultLogAge is how long a node may be down and still catch up from the log.
	DefaultLogAge = 10 * time.Minute
)

// ErrUnavailable means that the log's quorum or the writer cannot be reached.
var ErrUnavailable = errors.New("the cluster has no quorum or no writer")

// Config configures a Node.
type Config struct {
	Name, NATSURL string
	// Settings are the flags that affect replies, which must be equal on all nodes.
	Settings string
	// Overrides are this node's flags for the stored settings.
	Overrides settings.Overrides
	// Password is shared by all nodes. Certificate is this node's, in DER, or nil
	// without TLS.
	Password    string
	Certificate []byte

	// RequireSync requires every NATS server that holds the log to sync each write.
	RequireSync bool
	// LogBytes is the storage to reserve for a log that has no max_bytes.
	LogBytes int64

	Timeout, Lease, LogAge time.Duration
	Log                    *slog.Logger
}

// An Archive copies the log to long-term storage. It runs on the writer.
type Archive interface {
	// Run archives the log until ctx ends.
	Run(ctx context.Context, log *stream.Stream)
	// Position returns the first log position that is not archived.
	Position() uint64
}

// A Node is this process's membership in a cluster. It implements engine.Log.
type Node struct {
	Config
	run        uint64 // random id of this process
	started    time.Time
	js         jetstream.JetStream
	log        *stream.Stream
	membership *membership
	events     *events
	health     healthChecks

	connectionClosed <-chan struct{} // closed when the NATS client stops reconnecting

	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup

	// Set by Follow.
	engine   *engine.Engine
	archive  Archive
	tail     *stream.Tail
	openedAt uint64 // the engine's position when Follow was called

	self       atomic.Pointer[Member]
	view       atomic.Pointer[View]
	changes    broadcast // of the view or the writer
	saved      atomic.Uint64
	writer     atomic.Uint64 // the writer's run id
	term       atomic.Pointer[term]
	appender   atomic.Pointer[stream.Writer] // of the last term
	readCounts readCounts
	leaving    atomic.Bool

	// observedWriter is the last writer that campaign has seen, and when it first saw it.
	observedWriter struct {
		run   uint64
		since time.Time
	}
}

// Identity returns the identity of the cluster's log.
func (n *Node) Identity() string { return n.log.Identity }

// ContainsPosition reports whether the log still contains everything after position.
func (n *Node) ContainsPosition(position uint64) (bool, error) {
	start, err := n.log.Start(n.ctx)
	return start <= position, err
}

// Follow starts applying the log to e, which must have been opened as a follower,
// and returns once e has caught up.
func (n *Node) Follow(e *engine.Engine, archive Archive) (err error) {
	position := e.DurablePosition()
	n.engine, n.archive, n.openedAt = e, archive, position
	if n.tail, err = n.log.Tail(n.ctx, position, n.applyAppend); err != nil {
		return err
	}
	n.background.Go(func() {
		if err := n.tail.Run(n.ctx); err != nil {
			e.Fail(err)
		}
	})
	n.background.Go(func() {
		select {
		case <-n.connectionClosed:
		case <-n.ctx.Done():
		}
		if n.ctx.Err() == nil {
			e.Fail(errors.Join(ErrConnectionClosed, n.js.Conn().LastError()))
		}
	})
	for seen := uint64(0); ; seen = e.DurablePosition() {
		select {
		case <-n.tail.Barrier():
			if end := n.tail.Head().Position; end < position {
				return fmt.Errorf("the cluster's log ends at %d, before this node's data at %d: NATS has lost messages", end, position)
			}
			return n.checkOverrides()
		case <-e.Failed():
			return e.Err()
		case <-time.After(joinTimeout):
			if e.DurablePosition() == seen {
				return ErrUnavailable
			}
		}
	}
}

// Serve announces that the node serves at addr, which assigns it slots and lets it
// become the writer. It returns once the node is in its own view, or after Timeout.
func (n *Node) Serve(addr string, usage func() Usage) {
	ready := *n.self.Load()
	ready.Addr, ready.Certificate = addr, computeFingerprint(n.Certificate)
	n.self.Store(&ready)
	n.startPeriodicTask(n.getHeartbeatInterval(), func() {
		measured := ready
		measured.Usage = usage() // may block on the engine's lock, so it is not part of the heartbeat
		n.self.Store(&measured)
	})
	n.startPeriodicTask(time.Second, n.dropForeignWindows)
	n.startPeriodicTask(n.getHeartbeatInterval()/4, n.campaign)
	ctx, cancel := context.WithTimeout(n.ctx, n.Timeout)
	defer cancel()
	n.changes.await(ctx, func() bool { return n.View().Member(n.run) != nil })
}

// Leave releases the writer role and the slots, and waits two heartbeats for the
// other nodes to observe that. The node continues to serve requests.
func (n *Node) Leave() {
	if n.leaving.Swap(true) {
		return
	}
	ctx, cancel := context.WithTimeout(n.ctx, n.Timeout)
	defer cancel()
	if err := errors.Join(n.resign(ctx), n.membership.remove(ctx, n.run)); err != nil {
		n.Log.Warn("cannot announce that this node leaves the cluster", "error", err)
	} else if len(n.View().Members) > 1 {
		time.Sleep(2 * n.getHeartbeatInterval())
	}
}

// Close stops following the log. An unacknowledged append fails.
func (n *Node) Close() {
	n.cancel()
	n.js.Conn().Close()
	n.background.Wait()
	n.endTerm()
	for _, m := range n.View().Members {
		m.peer.close()
	}
}

// AwaitBarrier returns once the engine has every write that was acknowledged, on any
// node, before the call.
func (n *Node) AwaitBarrier() error {
	select {
	case <-n.tail.Barrier():
		return nil
	case <-time.After(n.Timeout):
	case <-n.engine.Failed():
	}
	return ErrUnavailable
}

// IsAvailable reports whether this node has a current view and that view has a writer.
func (n *Node) IsAvailable() bool {
	return time.Since(n.View().updatedAt) < n.Lease && n.Writer() != nil
}

// ReadFrom implements engine.Log.
func (n *Node) ReadFrom(position uint64, visit func(data []byte) error) error {
	return n.log.ReadFrom(n.ctx, position, visit)
}

// Trim implements engine.Log. The writer trims what no node needs.
func (n *Node) Trim(position uint64) error {
	n.saved.Store(position)
	return nil
}

// startPeriodicTask runs task at each interval until Close.
func (n *Node) startPeriodicTask(interval time.Duration, task func()) {
	n.background.Go(func() { runPeriodically(n.ctx, interval, task) })
}

func runPeriodically(ctx context.Context, interval time.Duration, task func()) {
	for tick := time.Tick(interval); ctx.Err() == nil; {
		task()
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
}
