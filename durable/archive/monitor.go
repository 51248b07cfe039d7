package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/s2"
)

// By default Cassandra acknowledges a write up to 10 s before it syncs its commit
// log. A node that loses power can therefore lose any subset of its recent writes,
// even if the head survives. The monitor detects restarts, and uploads everything
// again if acknowledged writes may be lost.

const (
	// syncDelay is the age at which an acknowledged write is assumed to be synced.
	syncDelay = 30 * time.Second
)

// A syncPoint is a state of the keyspace that Cassandra has synced. It is stored in
// archive_chunks, so it survives a restart of tlcache. If Cassandra loses the latest
// one, the previous one applies, which can only cause an unnecessary upload.
type syncPoint struct {
	Position uint64 `json:"position"`
	BaseID   int64  `json:"base_id"`
	// Replicas is the local replication factor at which all data has been written.
	Replicas int `json:"replicas"`
	// Generations has each local node's gossip generation, which changes at each
	// restart, by host id. It is 0 for a node that has never replied.
	Generations map[string]int `json:"generations"`
}

// An observation is the result of one poll of the cluster.
type observation struct {
	topology
	// point is the current state, which may not be synced yet.
	point syncPoint
	time  time.Time
	// restarted counts the nodes that have restarted or left since the sync point.
	restarted, unreachable int
}

// quorum is the minimum number of replicas that have acknowledged each write.
func (p syncPoint) quorum() int { return p.Replicas/2 + 1 }

// explainUpload returns why the keyspace may lack data, or "" if it is complete.
// logEnd is the end of the server's log. If it is beyond p.Position, Cassandra may have
// lost the head of later rounds and kept their deletions, so h alone proves nothing.
func (p syncPoint) explainUpload(o observation, h Head, logEnd uint64) string {
	switch {
	case h.Committed == 0:
		return ""
	case o.point.Replicas > p.Replicas:
		return "the keyspace has new replicas"
	case o.restarted >= p.quorum() && (max(h.Committed, logEnd) != p.Position || h.Base.ID != p.BaseID):
		return "Cassandra restarted and may have lost writes that it had not synced"
	}
	return ""
}

func (c *Claim) observeCluster(ctx context.Context) (o observation, err error) {
	h := c.Head()
	o.time = time.Now()
	if o.topology, err = c.readTopology(ctx); err != nil {
		return o, err
	}
	o.point = syncPoint{h.Settled, h.Base.ID, o.countReplicas(o.datacenter), map[string]int{}}
	var mu sync.Mutex
	err = RunInParallel(ctx, c.session.GetHosts(), func(ctx context.Context, host *gocql.HostInfo) error {
		var generation int
		err := c.session.Query("SELECT gossip_generation FROM system.local").SetHostID(host.HostID()).ScanContext(ctx, &generation)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			generation = c.synced.Generations[host.HostID()]
			o.unreachable++
		}
		o.point.Generations[host.HostID()] = generation
		return nil
	})
	for id, generation := range c.synced.Generations {
		if o.point.Generations[id] != generation {
			o.restarted++
		}
	}
	return o, err
}

// CheckCluster polls the cluster, calls upload if the keyspace may lack data, and adds a
// replica if that is safe. It passes setWarning an error if the keyspace has too few
// replicas, or else nil. logEnd is the end of the server's log. CheckCluster must not be
// called concurrently.
func (c *Claim) CheckCluster(ctx context.Context, logEnd uint64, upload func() error, setWarning func(error)) error {
	o, err := c.observeCluster(ctx)
	if err != nil {
		return err
	}
	h := c.Head()
	if reason := c.synced.explainUpload(o, h, logEnd); reason != "" {
		c.Log.Warn("the archive needs a full upload", "reason", reason)
		if err := upload(); err != nil {
			return err
		}
	}
	if err := c.advanceSyncPoint(ctx, o); err != nil {
		return err
	}
	setWarning(o.checkReplication(c.Replication))
	if options := o.planReplication(c.Replication, len(o.point.Generations)-o.unreachable); options != nil {
		c.alterReplication(ctx, formatReplication(options))
	}
	return nil
}

// alterReplication tries to change the keyspace's replication. The next poll uploads
// if it succeeded. A failure, such as a missing permission, must not stop archiving.
func (c *Claim) alterReplication(ctx context.Context, replication string) {
	err := c.exec(ctx, fmt.Sprintf("ALTER KEYSPACE %q WITH replication = %s", c.Keyspace, replication))
	if err == nil {
		c.Log.Info("raised the keyspace's replication factor", "keyspace", c.Keyspace, "replication", replication)
	} else if !c.alterFailed && ctx.Err() == nil {
		c.Log.Warn("cannot raise the keyspace's replication factor", "keyspace", c.Keyspace, "error", err)
	}
	c.alterFailed = err != nil
}

// advanceSyncPoint updates the sync point, once any upload that o required is complete.
func (c *Claim) advanceSyncPoint(ctx context.Context, o observation) error {
	next := c.synced
	next.Generations = maps.Clone(o.point.Generations)
	switch {
	case o.restarted >= c.synced.quorum() || o.point.Replicas != c.synced.Replicas:
		// The change has been handled. Later writes are at risk only from later restarts.
		next.Replicas, c.candidate = o.point.Replicas, observation{}
	case c.candidate.time.IsZero():
		maps.Copy(next.Generations, c.synced.Generations)
		c.candidate = o
	case o.time.Sub(c.candidate.time) >= syncDelay && o.restarted+o.unreachable < c.synced.quorum():
		maps.Copy(next.Generations, c.candidate.point.Generations)
		next.Position, next.BaseID, c.candidate = c.candidate.point.Position, c.candidate.point.BaseID, o
		maps.DeleteFunc(next.Generations, func(id string, _ int) bool { _, exists := o.point.Generations[id]; return !exists })
	default: // only add the nodes that have joined
		maps.Copy(next.Generations, c.synced.Generations)
	}
	if next.Position == c.synced.Position && next.BaseID == c.synced.BaseID && next.Replicas == c.synced.Replicas &&
		maps.Equal(next.Generations, c.synced.Generations) {
		return nil
	}
	// A new revision fences a former writer, and gives the write a unique timestamp.
	if err := c.UpdateHead(ctx, func(*Head) {}); err != nil {
		return err
	}
	return c.writeSyncPoint(ctx, next)
}

func (c *Claim) writeSyncPoint(ctx context.Context, point syncPoint) error {
	data, err := json.Marshal(point)
	if err == nil {
		err = c.exec(ctx, "INSERT INTO archive_chunks (stream, bucket, id, offset, data) VALUES ('sync', 0, 0, 0, ?) USING TIMESTAMP ?",
			s2.Encode(nil, data), c.Head().Revision)
	}
	if err != nil {
		return fmt.Errorf("write the sync point: %w", err)
	}
	c.synced = point
	return nil
}

// loadSyncPoint sets c.synced. It runs before the claim raises Head.version.
func (c *Claim) loadSyncPoint(ctx context.Context) error {
	if isNew, err := c.readSyncPoint(ctx); err != nil || !isNew {
		return err
	}
	o, err := c.observeCluster(ctx)
	if err != nil {
		return err
	}
	return c.writeSyncPoint(ctx, o.point)
}

// readSyncPoint reads c.synced. isNew is set if the keyspace has never had a sync point.
// If Cassandra has lost it, c.synced stays zero, which causes an upload.
func (c *Claim) readSyncPoint(ctx context.Context) (isNew bool, _ error) {
	var data []byte
	err := c.session.Query("SELECT data FROM archive_chunks WHERE stream = 'sync' AND bucket = 0").ScanContext(ctx, &data)
	if errors.Is(err, gocql.ErrNotFound) {
		h := c.Head()
		return h.version < 2 || h.Committed == 0, nil
	}
	if err == nil {
		data, err = s2.Decode(nil, data)
	}
	if err == nil {
		err = json.Unmarshal(data, &c.synced)
	}
	if err != nil {
		return false, fmt.Errorf("read the sync point: %w", err)
	}
	return false, nil
}

// CanHeadBeStale reports whether Cassandra may have lost revisions of the head that were newer
// than h. The keyspace can then have rows and tombstones with timestamps above h.Committed.
func (c *Conn) CanHeadBeStale(ctx context.Context, h Head) (bool, error) {
	monitor := &Claim{Conn: c, head: h}
	if isNew, err := monitor.readSyncPoint(ctx); err != nil || isNew {
		return false, err
	}
	o, err := monitor.observeCluster(ctx)
	isSyncPointLost := len(monitor.synced.Generations) == 0
	return isSyncPointLost || o.restarted >= monitor.synced.quorum(), err
}
