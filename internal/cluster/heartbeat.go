package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"tlcache/durable/stream"
)

const heartbeatsPerLease = 8

var errStaleMembership = errors.New("the membership replica that replied is stale")

func (n *Node) getHeartbeatInterval() time.Duration { return n.Lease / heartbeatsPerLease }

func (n *Node) runHeartbeats() {
	var (
		failure       error
		reconnectedAt time.Time
	)
	runPeriodically(n.ctx, n.getHeartbeatInterval(), func() {
		err := n.sendHeartbeat()
		if stream.IsStorageFull(err) {
			return // reported by sendHeartbeat; reconnecting would not help
		}
		// A server that is partitioned from the others still replies to pings.
		if conn := n.js.Conn(); err != nil && min(time.Since(n.View().updatedAt), time.Since(reconnectedAt)) > n.Lease/2 && conn.IsConnected() {
			_, reconnectedAt = conn.ForceReconnect(), time.Now() // fails only once it is closed
		}
		switch lost := time.Since(n.View().updatedAt) > n.Lease; {
		case lost && failure == nil && err != nil && n.ctx.Err() == nil:
			failure = err
			n.Log.Warn("lost the connection to the cluster", "error", err)
		case err == nil && failure != nil:
			failure = nil
			n.Log.Info("reconnected to the cluster")
		}
	})
}

// sendHeartbeat renews this node's lease and refreshes the view.
func (n *Node) sendHeartbeat() (err error) {
	ctx, cancel := context.WithTimeout(n.ctx, n.Lease/3)
	defer cancel()
	var renewed uint64
	if self := *n.self.Load(); !n.leaving.Load() {
		self.Saved, self.Problem = n.saved.Load(), n.health.describeFailures()
		if renewed, err = n.membership.renew(ctx, &self); err == nil || stream.IsStorageFull(err) {
			n.health.report(checkStorage, err)
		}
		if err != nil {
			return err
		}
	}
	members, err := backoff.Retry(ctx, func() ([]*Member, error) {
		members, revision, err := n.membership.list(ctx)
		if err == nil && revision < renewed {
			err = errStaleMembership
		}
		return members, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(n.getHeartbeatInterval()/16)))
	if err != nil {
		return err
	}
	n.updateView(members)
	n.health.report(checkFormat, n.View().checkFormats())
	return nil
}

// updateView replaces the view with one that lists members.
func (n *Node) updateView(members []*Member) {
	old, now := n.View(), time.Now()
	v := &View{updatedAt: now, connectedSince: old.connectedSince}
	if now.Sub(old.updatedAt) > n.Lease/2 {
		v.connectedSince = now
	}
	// The outage that disconnected this node may have disconnected the others too. Their
	// absence counts only after this node has been connected for a whole lease.
	if v.isStable = now.Sub(v.connectedSince) >= n.Lease; !v.isStable {
		for _, m := range old.Members {
			if !slices.ContainsFunc(members, func(listed *Member) bool { return listed.Run == m.Run }) {
				members = append(members, new(*m))
			}
		}
	}
	v.setMembers(members, old)
	for _, m := range v.Members {
		if known := old.Member(m.Run); known != nil {
			m.peer = known.peer
		} else if m.Addr != "" && m.Run != n.run {
			m.peer = &Peer{node: n, member: m}
			n.Log.Info("a node joined", "addr", m.Addr)
		}
	}
	n.view.Store(v)
	for _, m := range old.Members {
		if m.peer != nil && v.Member(m.Run) == nil {
			m.peer.close()
			n.Log.Info("a node left", "addr", m.Addr)
		}
	}
	n.changes.notify()
}
