package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"tlcache/durable/stream"
	"tlcache/internal/state/settings"
)

// A Member is the state that a node publishes in each heartbeat.
type Member struct {
	Run       uint64             `json:"run"`
	Started   time.Time          `json:"started"`
	Settings  string             `json:"settings"`
	Overrides settings.Overrides `json:"overrides,omitzero"`
	// Addr is where clients reach it, and is empty while it is joining.
	Addr string `json:"addr"`
	// Certificate is the SHA-256 of its TLS certificate, if it has one.
	Certificate []byte `json:"certificate"`
	// Saved is the position of its last checkpoint, from which a restart needs the log.
	Saved uint64 `json:"saved"`
	// Format is the log format that it writes. Nodes of format 1 omit it.
	Format string `json:"format"`
	// Problem describes its failing health checks.
	Problem string `json:"problem"`
	Usage

	peer *Peer // nil for this node, and for one that is joining
}

// Usage holds the metrics of a node that CLUSTER STATUS and INFO report.
type Usage struct {
	Position         uint64 `json:"position"`
	Timelines        int64  `json:"timelines_resident"`
	Entries          int64  `json:"timeline_entries"`
	Deliveries       int64  `json:"fanout_deliveries"`
	CassandraBacklog int64  `json:"cassandra_backlog"`
	// Only the writer sets these two.
	Archived       uint64 `json:"archived"`
	ArchiveProblem string `json:"archive_problem"`
}

// A membership is a bucket with one expiring key for each node. The key is the node's
// lease on its slots and, for the writer, on the writer role.
type membership struct {
	js     jetstream.JetStream
	bucket jetstream.KeyValue
}

func openMembership(ctx context.Context, js jetstream.JetStream, cluster string, lease time.Duration) (*membership, error) {
	name := "TLCACHE_" + cluster + "_NODES"
	bucket, err := js.KeyValue(ctx, name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = stream.CreateReplicated(func(replicaCount int) (jetstream.KeyValue, error) {
			return js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, TTL: lease, Replicas: replicaCount})
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", name, err)
	}
	return &membership{js, bucket}, nil
}

func (r *membership) getStreamName() string { return "KV_" + r.bucket.Bucket() }

func formatKey(run uint64) string { return strconv.FormatUint(run, 16) }

// renew writes the key of m, and returns the bucket's new revision.
func (r *membership) renew(ctx context.Context, m *Member) (revision uint64, err error) {
	// With these limits, the value fits the smallest supported max_payload.
	const maxProblemBytes = 512
	m.Problem = m.Problem[:min(len(m.Problem), maxProblemBytes)]
	m.ArchiveProblem = m.ArchiveProblem[:min(len(m.ArchiveProblem), maxProblemBytes)]
	value, err := json.Marshal(m, jsonOptions)
	if err != nil {
		return 0, err
	}
	return r.bucket.Put(ctx, formatKey(m.Run), value)
}

func (r *membership) remove(ctx context.Context, run uint64) error {
	return r.bucket.Delete(ctx, formatKey(run))
}

// list returns the members, and the revision of the replica that replied.
func (r *membership) list(ctx context.Context) (members []*Member, revision uint64, err error) {
	// A watcher would need a consumer, and is not notified of expiry.
	messages, err := jetstreamext.GetLastMsgsFor(ctx, r.js, r.getStreamName(), []string{"$KV." + r.bucket.Bucket() + ".>"})
	if err != nil {
		return nil, 0, err
	}
	for message, err := range messages {
		if err != nil {
			return nil, 0, err
		}
		if revision = message.Sequence; len(message.Data) > 0 { // not deleted
			m := new(Member)
			if err := json.Unmarshal(message.Data, m, jsonOptions); err != nil {
				return nil, 0, fmt.Errorf("%s: %w", message.Subject, err)
			}
			members = append(members, m)
		}
	}
	return members, revision, ctx.Err()
}
