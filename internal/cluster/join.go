package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tlcache/durable/stream"
	"tlcache/internal/util/natsurl"
)

const (
	joinTimeout     = 30 * time.Second
	minPayloadBytes = 8 << 10
)

// minServerVersion is the first version of NATS with batched direct gets.
var minServerVersion = []int{2, 11}

// ErrConnectionClosed means that the NATS client has stopped reconnecting, as it
// does after any -ERR that it does not recognize.
var ErrConnectionClosed = errors.New("the NATS connection was closed permanently")

// Join connects to a cluster, and creates it if it does not exist. Once Join
// returns, the log is retained for this node.
func Join(cfg Config) (_ *Node, err error) {
	// The credentials check precedes any name lookup or connection.
	hasRemoteServer, err := natsurl.CheckCredentials(cfg.NATSURL)
	if err != nil {
		return nil, fmt.Errorf("--nats-url: %w", err)
	}
	n := &Node{Config: cfg, run: rand.Uint64() | 1, started: time.Now()}
	n.health.log = cfg.Log
	n.self.Store(&Member{Run: n.run, Started: n.started, Settings: cfg.Settings, Overrides: cfg.Overrides, Format: stream.FormatVersion})
	n.view.Store(new(View))
	if err := n.connect(); err != nil {
		return nil, err
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			if n.membership != nil {
				n.Leave() // or its key could cause the next node to be rejected
			}
			n.Close()
		}
	}()
	// Requests fail while a stream is being created or is electing a leader.
	_, err = backoff.Retry(n.ctx, func() (struct{}, error) { return struct{}{}, n.tryJoin(hasRemoteServer) },
		backoff.WithBackOff(backoff.NewConstantBackOff(n.getHeartbeatInterval())), backoff.WithMaxElapsedTime(joinTimeout))
	if err != nil {
		return nil, fmt.Errorf("join cluster %s: %w", cfg.Name, backoff.AsRetryError(err).LastErr)
	}
	for _, m := range n.View().Members {
		if m.Settings != cfg.Settings {
			return nil, fmt.Errorf("the nodes of cluster %s run with %s, and this one with %s: stop them all to change that",
				cfg.Name, m.Settings, cfg.Settings)
		}
	}
	if !cfg.RequireSync {
		cfg.Log.Warn("with --fsync everysec, a power failure can lose the acknowledged writes of NATS's last sync_interval, 2 minutes by default")
	}
	n.background.Go(n.runHeartbeats)
	n.checkStreams() // reserves storage before the first write
	n.startPeriodicTask(n.Lease, n.checkStreams)
	return n, nil
}

// connect sets n.js and n.connectionClosed. The client connects in the background.
func (n *Node) connect() error {
	closed := make(chan struct{})
	var loggedAt time.Time // the client calls handlers on one goroutine
	conn, err := nats.Connect(n.NATSURL,
		nats.Name("tlcache "+n.Name),
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(50*time.Millisecond), nats.ReconnectJitter(50*time.Millisecond, 50*time.Millisecond),
		nats.ReconnectBufSize(-1), // callers retry every request
		// The client must leave a frozen server well within the lease.
		nats.PingInterval(n.Lease/6), nats.MaxPingsOutstanding(2),
		nats.Timeout(n.Lease/3), nats.FlusherTimeout(n.Lease), nats.ReconnectOnFlusherError(),
		nats.ClosedHandler(func(*nats.Conn) { close(closed) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if time.Since(loggedAt) > time.Second { // each reconnect attempt can fail
				loggedAt = time.Now()
				n.Log.Warn("NATS reported an error", "error", err)
			}
		}),
	)
	if err != nil {
		return fmt.Errorf("connect to NATS: %w", err)
	}
	n.connectionClosed = closed
	n.js, err = jetstream.New(conn)
	return err
}

// tryJoin marks the errors that a retry cannot resolve with backoff.Permanent.
func (n *Node) tryJoin(hasRemoteServer bool) (err error) {
	if conn := n.js.Conn(); conn.IsClosed() {
		return errors.Join(conn.LastError(), ErrConnectionClosed, n.connect())
	} else if err := checkServer(conn, hasRemoteServer); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(n.ctx, 5*stream.RequestTimeout)
	defer cancel()
	n.log, err = stream.Open(ctx, n.js, n.Name, n.RequireSync)
	if errors.Is(err, stream.ErrNotSynced) || errors.Is(err, stream.ErrUnknownFormat) {
		return backoff.Permanent(err)
	} else if err != nil {
		return err
	}
	if n.events, err = openEvents(ctx, n.js, n.Name); err != nil {
		return err
	}
	if n.membership, err = openMembership(ctx, n.js, n.Name, n.Lease); err != nil {
		return err
	}
	// With a full store, the node can still serve reads.
	if err := n.sendHeartbeat(); err != nil && !stream.IsStorageFull(err) {
		return err
	}
	if err := n.View().checkFormats(); err != nil {
		// The key of a node that has been killed expires within one lease.
		if time.Since(n.started) > 2*n.Lease {
			return backoff.Permanent(err)
		}
		n.view.Store(new(View)) // or the next view would retain that member
		return err
	}
	return n.log.UpgradeFormat(ctx)
}

// checkServer verifies the version and the settings of the connected server.
func checkServer(conn *nats.Conn, hasRemoteServer bool) error {
	isAuthRequired, maxPayload, versionText := conn.AuthRequired(), conn.MaxPayload(), conn.ConnectedServerVersion()
	version := make([]int, 2)
	if _, err := fmt.Sscanf(versionText, "%d.%d", &version[0], &version[1]); err != nil || maxPayload == 0 { // not connected
		return errors.Join(errors.New("NATS is unreachable"), conn.LastError())
	}
	switch {
	case slices.Compare(version, minServerVersion) < 0:
		return backoff.Permanent(fmt.Errorf("--cluster requires NATS %d.%d or later, and the server has version %s",
			minServerVersion[0], minServerVersion[1], versionText))
	case hasRemoteServer && !isAuthRequired:
		return backoff.Permanent(errors.New("NATS is not on a loopback address and accepts clients without credentials: " +
			"add 'authorization { user: ..., password: ... }' to its configuration"))
	case maxPayload < minPayloadBytes:
		return backoff.Permanent(fmt.Errorf("--cluster requires a NATS max_payload of at least %d bytes, not %d", minPayloadBytes, maxPayload))
	}
	return nil
}
