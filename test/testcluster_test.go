package test

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/go-json-experiment/json"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tlcache/durable"
	"tlcache/durable/store"
	"tlcache/internal/daemon"
	"tlcache/internal/state/feed"
	"tlcache/internal/testutil/testenv"
)

// A testCluster is a cluster of daemons in this process that share one clock.
type testCluster struct {
	t     testing.TB
	nats  *natsserver.Server
	nodes []*server
}

func startCluster(t testing.TB, options ...option) *testCluster {
	t.Helper()
	c := startNodes(t, options...)
	c.waitForMembers()
	return c
}

func startNodes(t testing.TB, options ...option) *testCluster {
	t.Helper()
	c := &testCluster{t: t, nats: startSingleNATS(t)}
	c.nodes = []*server{startServer(t, append(options, withCluster(t, c.nats.ClientURL()), withKeyspace(t))...)}
	for range 2 {
		c.addNode()
	}
	return c
}

func (c *testCluster) waitForMembers() {
	c.t.Helper()
	waitUntil(c.t, "the nodes to agree", func() bool {
		slots := c.nodes[0].mustDo("CLUSTER SLOTS")
		return !slices.ContainsFunc(c.nodes, func(n *server) bool {
			return n.getInfo("cluster_nodes") != len(c.nodes) || n.getInfo("cluster_healthy") == 0 || !isMatch(slots, n.mustDo("CLUSTER SLOTS"), false)
		})
	})
}

func (c *testCluster) findWriter() (writer *server) {
	c.t.Helper()
	waitUntil(c.t, "a writer", func() bool {
		i := slices.IndexFunc(c.nodes, func(n *server) bool { return n.getInfo("cluster_writer") == 1 })
		writer = c.nodes[max(i, 0)]
		return i >= 0
	})
	return writer
}

func (c *testCluster) findReader() *server {
	return c.nodes[(slices.Index(c.nodes, c.findWriter())+1)%len(c.nodes)]
}

func (c *testCluster) getStream(name string) jetstream.Stream {
	stream, err := c.connectJetStream().Stream(c.t.Context(), name)
	c.nodes[0].requireNoError("find a stream of", err)
	return stream
}

// readLogStart returns the position in the first message of the log.
func (c *testCluster) readLogStart() (position uint64) {
	stream := c.getStream(logStreamName)
	if first, err := stream.GetMsg(c.t.Context(), stream.CachedInfo().State.FirstSeq); err == nil && len(first.Data) > 16 {
		for _, b := range first.Data[8:16] {
			position = position<<8 | uint64(b)
		}
	}
	return position
}

// readEvents returns the first n events, without duplicates.
func (c *testCluster) readEvents(n int) (events []string) {
	consumer, err := c.getStream(eventsStreamName).OrderedConsumer(c.t.Context(), jetstream.OrderedConsumerConfig{})
	c.nodes[0].requireNoError("consume from", err)
	for seen := uint64(0); len(events) < n; {
		message, err := consumer.Next(jetstream.FetchMaxWait(testTimeout))
		c.nodes[0].requireNoError("consume from", err)
		for line := range strings.Lines(string(message.Data())) {
			var fields map[string]any
			c.nodes[0].requireNoError("decode an event of", json.Unmarshal([]byte(line), &fields))
			if position := parseID(c.t, fields["position"]); position > seen {
				maps.DeleteFunc(fields, func(name string, _ any) bool { return name == "position" || name == "created" })
				events, seen = append(events, strings.TrimSuffix(strings.TrimPrefix(fmt.Sprint(fields), "map["), "]")), position
			}
		}
	}
	return events
}

// The streams of the cluster that withCluster configures.
const (
	logStreamName    = "TLCACHE_test_LOG"
	eventsStreamName = "TLCACHE_test_EVENTS"
	nodesStreamName  = "KV_TLCACHE_test_NODES"
)

// withCluster makes a daemon a node of a cluster whose archive is unreachable,
// unless withKeyspace follows. Most tests of NATS then need no Cassandra.
func withCluster(t testing.TB, natsURL string) option {
	unreachable := testenv.StartRelay(t, "")
	unreachable.Disconnect()
	return func(cfg *daemon.Config) {
		cfg.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
		cfg.NATSURL, cfg.Fsync, cfg.Archive.Hosts = natsURL, "always", []string{unreachable.Addr}
		cfg.Cluster.Name, cfg.Cluster.Timeout = "test", testTimeout
	}
}

// withKeyspace archives the cluster in a new keyspace.
func withKeyspace(t testing.TB) option {
	cassandra, keyspace := testenv.Cassandra(t)
	return func(cfg *daemon.Config) { cfg.Archive.Hosts, cfg.Archive.Keyspace = []string{cassandra}, keyspace }
}

// seedDataDirectory creates what a restore from an empty archive would, if the
// node has no keyspace to restore from.
func seedDataDirectory(t testing.TB, cfg *daemon.Config) {
	t.Helper()
	if cfg.Archive.Keyspace != "" {
		return
	}
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatalf("seed the data directory: %v", err)
		}
	}
	first := *cfg // creates the streams
	first.FS = vfs.NewMem()
	if _, err := daemon.Start(first); err == nil || !strings.Contains(err.Error(), "--cassandra") {
		t.Fatalf("expected the node to join and then fail to restore, got %v", err)
	}
	conn, err := nats.Connect(cfg.NATSURL)
	check(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	check(err)
	stream, err := js.Stream(t.Context(), logStreamName)
	check(err)
	directory, err := durable.Open(cfg.FS, cfg.Dir, cfg.Log)
	check(err)
	rows, err := store.Open(directory, store.Config{CacheBytes: 1 << 20, CheckpointBytes: 1 << 20, Merger: feed.Merger})
	check(err)
	directory.Instance = durable.NodePrefix + stream.CachedInfo().Config.Metadata["identity"]
	check(errors.Join(directory.Commit(), rows.Close(), directory.Close()))
}

// startSingleNode starts a cluster of one node, and waits until that is the writer.
func startSingleNode(t testing.TB, n *natsserver.Server, options ...option) *testCluster {
	t.Helper()
	seed := func(cfg *daemon.Config) { seedDataDirectory(t, cfg) }
	node := startServer(t, slices.Concat([]option{withCluster(t, n.ClientURL())}, options, []option{seed})...)
	c := &testCluster{t: t, nats: n, nodes: []*server{node}}
	c.findWriter()
	return c
}

// addNode starts a node with the settings of the first.
func (c *testCluster) addNode() *server {
	node := startServer(c.t, func(cfg *daemon.Config) {
		disk := cfg.FS
		*cfg = c.nodes[0].cfg
		cfg.FS = disk
		seedDataDirectory(c.t, cfg)
	})
	c.nodes = append(c.nodes, node)
	return node
}

func (c *testCluster) connectJetStream() jetstream.JetStream {
	conn, err := nats.Connect(c.nats.ClientURL())
	c.nodes[0].requireNoError("connect to the NATS of", err)
	c.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	c.nodes[0].requireNoError("connect to the NATS of", err)
	return js
}

// updateStream edits a stream's configuration as an operator would.
func (c *testCluster) updateStream(name string, edit func(*jetstream.StreamConfig)) {
	c.t.Helper()
	js := c.connectJetStream()
	waitUntil(c.t, "the update of "+name, func() bool {
		stream, err := js.Stream(c.t.Context(), name)
		if err == nil {
			cfg := stream.CachedInfo().Config
			edit(&cfg)
			_, err = js.UpdateStream(c.t.Context(), cfg)
		}
		return err == nil
	})
}

func waitForClusterError(node *server, expected string) {
	node.t.Helper()
	waitUntil(node.t, "cluster_healthy:0 and a cluster_error with "+expected, func() bool {
		info, _ := node.do(cmdf("INFO cluster")).(string)
		return strings.Contains(info, "cluster_healthy:0") && strings.Contains(info, expected)
	})
}

func waitForClusterHealthy(node *server) {
	node.t.Helper()
	waitUntil(node.t, "cluster_healthy:1", func() bool { return node.getInfo("cluster_healthy") == 1 })
}
