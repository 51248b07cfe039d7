package test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
)

func expectJoinError(t testing.TB, natsURL, expected string) {
	t.Helper()
	cfg := daemon.DefaultConfig()
	cfg.Listen, cfg.Dir, cfg.FS = "127.0.0.1:0", t.TempDir(), vfs.NewMem()
	withCluster(t, natsURL)(&cfg)
	expectStartError(t, cfg, expected)
}

func startSingleNATS(t testing.TB, configure ...natsOption) *natsserver.Server {
	return startNATS(t, t.TempDir(), natsserver.RANDOM_PORT, configure...)
}

func removeSyncTag(o *natsserver.Options) { o.Tags = nil }

func TestClusterRequiresSyncOfSingleNATS(t *testing.T) {
	t.Parallel()
	n := startSingleNATS(t, removeSyncTag)
	expectJoinError(t, n.ClientURL(), `sync_interval: always }' and 'server_tags: ["sync:always"]'`)

	node := startSingleNode(t, n, func(cfg *daemon.Config) { cfg.Fsync = "everysec" }).findWriter()
	node.expect(1, cmdf("HINCRBY h n 1"))
	if reply := fmt.Sprint(node.mustDo("CONFIG GET *fsync"), node.mustDo("INFO")); strings.Contains(reply, "always") {
		t.Errorf("a node with --fsync everysec reports always: %s", reply)
	}
	expectJoinError(t, n.ClientURL(), "lacks the tag sync:always") // the stream exists
}

func TestClusterRequiresSyncAndThreeReplicasOfNATSCluster(t *testing.T) {
	testenv.SkipUnlessFull(t)
	t.Parallel()
	servers := startNATSCluster(t, removeSyncTag)
	natsURL := servers.servers[0].ClientURL()
	t.Run("a new log needs three servers that sync", func(t *testing.T) {
		expectJoinError(t, natsURL, "nats-2 lacks the tag")
	})
	if t.Failed() {
		return
	}

	t.Log("so does an existing log, which has no placement")
	c := startSingleNode(t, servers.servers[0], func(cfg *daemon.Config) { cfg.Fsync = "everysec" })
	node := c.findWriter()
	node.expect(1, cmdf("HINCRBY h n 1"))
	node.stop()
	expectJoinError(t, natsURL, "nats-2 lacks the tag")

	t.Log("a log with one replica is unhealthy while only two servers qualify")
	c.updateStream(logStreamName, func(cfg *jetstream.StreamConfig) { cfg.Placement, cfg.Replicas = nil, 1 })
	c.updateStream(logStreamName, func(cfg *jetstream.StreamConfig) { cfg.Placement = &jetstream.Placement{Tags: []string{"sync:always"}} })
	js := c.connectJetStream()
	waitUntil(t, "the log to move", func() bool {
		stream, err := js.Stream(t.Context(), logStreamName)
		if err != nil { // it has no leader during part of the move
			return false
		}
		group := stream.CachedInfo().Cluster
		return group.Leader != "" && group.Leader != "nats-2" && len(group.Replicas) == 0
	})
	node.cfg.Fsync = "always"
	node.start()
	waitForClusterError(node, "from 1 to 3 replicas")
	node.expect(2, cmdf("HINCRBY h n 1"))

	t.Log("a running node raises the log when the third server qualifies")
	stopNATS(servers.servers[2])
	servers.startServer(2)
	c.waitForThreeReplicas(logStreamName)
	waitForClusterHealthy(node)
	node.expect("2", cmdf("HGET h n"))

	t.Log("writes are rejected while a replica is on a server that does not sync")
	stopNATS(servers.servers[2])
	servers.startServer(2, removeSyncTag)
	waitForClusterError(node, "nats-2 lacks the tag")
	node.expect(model.Error("CLUSTERDOWN"), cmdf("HINCRBY h n 1"))
	node.expect("2", cmdf("HGET h n"))
}

func TestClusterRaisesReplicasWhileRunning(t *testing.T) {
	testenv.SkipUnlessFull(t)
	t.Parallel()
	c := startSingleNode(t, startNATSCluster(t).servers[0])
	c.findWriter().expect(1, cmdf("HINCRBY h n 1"))
	names := []string{logStreamName, eventsStreamName, nodesStreamName}
	for _, name := range names {
		c.updateStream(name, func(cfg *jetstream.StreamConfig) { cfg.Replicas = 1 })
	}
	for _, name := range names {
		c.waitForThreeReplicas(name)
	}
	c.findWriter().expect(2, cmdf("HINCRBY h n 1"))
}

func (c *testCluster) waitForThreeReplicas(name string) {
	c.t.Helper()
	js := c.connectJetStream()
	waitUntil(c.t, "three replicas of "+name, func() bool {
		stream, err := js.Stream(c.t.Context(), name)
		if err != nil {
			return false
		}
		info := stream.CachedInfo()
		replicas := info.Cluster.Replicas
		return info.Config.Replicas == 3 && len(replicas) == 2 && replicas[0].Current && replicas[1].Current
	})
}

// The address 0.0.0.0 is not loopback, but a connection to it stays on this host.
func TestClusterRequiresCredentialsForRemoteNATS(t *testing.T) {
	t.Parallel()
	n := startSingleNATS(t)
	address := strings.Replace(n.Addr().String(), "127.0.0.1", "0.0.0.0", 1)
	expectJoinError(t, "nats://"+address, "needs credentials")
	if stats, err := n.Varz(nil); err != nil || stats.TotalConnections != 0 {
		t.Errorf("expected no connection before the rejection; got %d, %v", stats.TotalConnections, err)
	}
	expectJoinError(t, "nats://user:ignored@"+address, "accepts clients without credentials")
}

func TestClusterFitsMessagesToMaxPayload(t *testing.T) {
	t.Parallel()
	for _, maxPayload := range []int32{256 << 10, 8 << 10} {
		t.Run(fmt.Sprint(maxPayload), func(t *testing.T) {
			t.Parallel()
			c := startSingleNode(t, startSingleNATS(t, func(o *natsserver.Options) { o.MaxPayload = maxPayload }))
			node, value := c.findWriter(), strings.Repeat("v", 300_000)
			node.expect(1, cmd("HSET", "large", "f", value))

			// Together the posts exceed one message. The last exceeds it alone, as JSON.
			posts, text := []command{cmdf("MULTI")}, strings.Repeat("t", 4000)
			var expected []string
			for id := 1; id <= 100; id++ {
				posts = append(posts, cmd("TWEET.POST", 1, text, "ID", id))
				expected = append(expected, fmt.Sprintf("author:1 id:%d sources:[1] text:%s type:post", id, text))
			}
			node.mustPipeline(append(posts, cmd("TWEET.POST", 1, strings.Repeat("\x01", 60_000), "ID", 101), cmdf("EXEC")))
			c.expectEvents(append(expected, "author:1 id:101 truncated:true type:post")...)

			c.addNode().expect(value, cmdf("HGET large f"))
		})
	}
}

// A logBuffer collects log output. It is safe for concurrent use.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) contains(text string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Contains(b.text.String(), text)
}

func TestClusterReportsFailingAppend(t *testing.T) {
	t.Parallel()
	var logs logBuffer
	c := startSingleNode(t, startSingleNATS(t), func(cfg *daemon.Config) {
		cfg.Log = slog.New(slog.NewTextHandler(io.MultiWriter(&logs, t.Output()), nil))
		cfg.Cluster.Timeout = time.Second
	})
	node := c.findWriter()
	c.updateStream(logStreamName, func(cfg *jetstream.StreamConfig) { cfg.MaxMsgSize = 1000 })
	node.expect(model.Error("UNKNOWN"), cmd("HSET", "h", "f", strings.Repeat("v", 2000)))
	waitForClusterError(node, "message size exceeds")
	if !logs.contains("message size exceeds") {
		t.Error("expected the log to give the server's error")
	}
	c.updateStream(logStreamName, func(cfg *jetstream.StreamConfig) { cfg.MaxMsgSize = -1 })
	waitForClusterHealthy(node)
}

func TestClusterReconnectsAfterAuthenticationErrors(t *testing.T) {
	t.Parallel()
	directory, port := t.TempDir(), testenv.FreePort(t)
	startWithPassword := func(password string) *natsserver.Server {
		return startNATS(t, directory, port, func(o *natsserver.Options) { o.Username, o.Password = "user", password })
	}
	n := startWithPassword("right")
	node := startSingleNode(t, n, func(cfg *daemon.Config) { cfg.NATSURL = fmt.Sprint("nats://user:right@127.0.0.1:", port) }).findWriter()
	node.expect(1, cmdf("HINCRBY h n 1"))
	stopNATS(n)
	n = startWithPassword("wrong")
	waitUntil(t, "two failed logins", func() bool {
		stats, err := n.Varz(nil)
		return err == nil && stats.TotalConnections >= 2 && stats.Connections == 0
	})
	stopNATS(n)
	startWithPassword("right")
	node.expect(2, cmdf("HINCRBY h n 1"))
	node.stop()
}

// startRewritingRelay returns the address of a relay to n that lets rewrite modify
// the bytes that n sends.
func startRewritingRelay(t testing.TB, n *natsserver.Server, rewrite func(chunk []byte)) string {
	return testenv.StartGatedRelay(t, n.Addr().String(), func() testenv.Gate {
		return func(chunk []byte, fromClient bool) {
			if !fromClient {
				rewrite(chunk)
			}
		}
	}).Addr
}

func TestClusterRejoinsAfterUnknownServerError(t *testing.T) {
	t.Parallel()
	n := startSingleNATS(t)
	var isArmed atomic.Bool
	relay := startRewritingRelay(t, n, func(chunk []byte) {
		if bytes.HasPrefix(chunk, []byte("MSG ")) && isArmed.Swap(false) {
			copy(chunk, "-ERR '"+strings.Repeat("x", len(chunk)-9)+"'\r\n")
		}
	})
	node := startSingleNode(t, n, func(cfg *daemon.Config) { cfg.NATSURL = relay }).findWriter()
	node.expect(1, cmdf("HINCRBY h n 1"))
	isArmed.Store(true)
	waitUntil(t, "the daemon to fail", func() bool { return node.daemon.Err() != nil })
	if err := node.daemon.Close(); !daemon.MustRejoin(err) {
		t.Errorf("expected an error after which the program rejoins, got %v", err)
	}
	node.start()
	node.expect(2, cmdf("HINCRBY h n 1"))
}

func TestClusterRejectsOldNATS(t *testing.T) {
	t.Parallel()
	relay := startRewritingRelay(t, startSingleNATS(t), func(chunk []byte) {
		if _, version, ok := bytes.Cut(chunk, []byte(`"version":"2.`)); ok && bytes.HasPrefix(chunk, []byte("INFO ")) {
			copy(version, "10")
		}
	})
	expectJoinError(t, relay, "requires NATS 2.11 or later, and the server has version 2.10.")
}

func TestClusterRunsOnSingleLeafServer(t *testing.T) {
	t.Parallel()
	hubPort := testenv.FreePort(t)
	startSingleNATS(t, func(o *natsserver.Options) {
		o.JetStream, o.LeafNode.Host, o.LeafNode.Port = false, "127.0.0.1", hubPort
	})
	leaf := startSingleNATS(t, func(o *natsserver.Options) {
		o.ServerName = "leaf"
		o.LeafNode.Remotes = []*natsserver.RemoteLeafOpts{{URLs: []*url.URL{{Scheme: "nats", Host: fmt.Sprint("127.0.0.1:", hubPort)}}}}
	})
	node := startSingleNode(t, leaf).findWriter()
	node.expect(1, cmdf("HINCRBY h n 1"))
	waitForClusterHealthy(node)
}

func TestClusterUpgradesLogFormat(t *testing.T) {
	t.Parallel()
	c := startSingleNode(t, startSingleNATS(t), func(cfg *daemon.Config) { cfg.Cluster.Lease = time.Second })
	node := c.findWriter()
	node.expect(1, cmdf("HINCRBY h n 1"))
	expectFormat := func(expected string) {
		t.Helper()
		if actual := c.getStream(logStreamName).CachedInfo().Config.Metadata["format"]; actual != expected {
			t.Fatalf("the log has format %q, expected %q", actual, expected)
		}
	}
	expectFormat("2")

	// A node of format 1 is a member whose key has no "format" field.
	bucket, err := c.connectJetStream().KeyValue(t.Context(), "TLCACHE_test_NODES")
	node.requireNoError("open the bucket of", err)
	var isOldNodeRunning atomic.Bool
	isOldNodeRunning.Store(true)
	var heartbeats sync.WaitGroup
	t.Cleanup(heartbeats.Wait)
	heartbeats.Go(func() {
		for ; isOldNodeRunning.Load() && t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			_, _ = bucket.PutString(t.Context(), "7", `{"run":7,"addr":"","certificate":null}`) // repeated until the test ends
		}
	})
	waitForClusterError(node, "older tlcache")
	node.expect(model.Error("CLUSTERDOWN"), cmdf("HINCRBY h n 1"))

	node.stop()
	c.updateStream(logStreamName, func(cfg *jetstream.StreamConfig) { cfg.Metadata["format"] = "1" })
	expectStartError(t, node.cfg, "stop all older nodes first")
	expectFormat("1")

	isOldNodeRunning.Store(false)
	heartbeats.Wait()
	node.start()
	expectFormat("2")
	node.expect(2, cmdf("HINCRBY h n 1"))
}
