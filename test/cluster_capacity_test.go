package test

import (
	"strings"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
)

// expectOnlyReads checks that every node rejects a write and reads counter h.n.
func (c *testCluster) expectOnlyReads(expected string) {
	c.t.Helper()
	for _, node := range c.nodes {
		node.expect(model.Error("BACKLOG"), cmdf("HINCRBY h n 1"))
		node.expect(expected, cmdf("HGET h n"))
	}
}

func waitForIncrement(node *server, expected int) {
	node.t.Helper()
	var reply any
	waitUntil(node.t, "a write to succeed", func() bool {
		reply = node.do(cmdf("HINCRBY h n 1"))
		_, isError := reply.(model.Error)
		return !isError
	})
	node.compare(cmdf("HINCRBY h n 1"), expected, reply)
}

func TestClusterRejectsOnlyWritesWhenLogIsFull(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *natsserver.Server{
		"one server": func(t *testing.T) *natsserver.Server {
			return startSingleNATS(t, func(o *natsserver.Options) { o.JetStreamMaxStore = 16 << 20 })
		},
		"three servers": func(t *testing.T) *natsserver.Server { return startNATSCluster(t).servers[0] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var relay *testenv.Relay
			c := startSingleNode(t, start(t), withCassandraRelay(t, &relay))
			writer := c.findWriter()
			c.addNode()
			if name == "three servers" {
				c.updateStream(logStreamName, func(cfg *jetstream.StreamConfig) { cfg.MaxBytes = 8 << 20 })
			}
			waitUntil(t, "both nodes to be members", func() bool { return writer.getInfo("cluster_nodes") == 2 && c.nodes[1].getInfo("cluster_nodes") == 2 })
			writer.expect(1, cmdf("HINCRBY h n 1"))
			relay.Disconnect()
			for i := 0; ; i++ {
				reply := writer.do(cmd("HSET", "large", i, strings.Repeat("v", 200_000)))
				if failure, ok := reply.(model.Error); ok && strings.HasPrefix(string(failure), "BACKLOG") {
					break
				} else if reply != 1 || i == 100 {
					t.Fatalf("write %d got %v, expected 1 until BACKLOG", i, reply)
				}
				time.Sleep(20 * time.Millisecond)
			}
			c.expectOnlyReads("1")
			waitForClusterError(c.nodes[1], "max_bytes")
			relay.Reconnect()
			waitForIncrement(c.nodes[1], 2)
			waitForClusterHealthy(writer)
		})
	}
}

func TestClusterRejectsOnlyWritesWhenAnotherStreamFillsNATS(t *testing.T) {
	t.Parallel()
	const storeBytes = 32 << 20
	c := startSingleNode(t, startSingleNATS(t, func(o *natsserver.Options) { o.JetStreamMaxStore = storeBytes }))
	writer := c.findWriter()
	c.addNode()
	c.waitForMembers()
	writer.expect(1, cmdf("HINCRBY h n 1"))

	js := c.connectJetStream()
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "other"})
	writer.requireNoError("create a stream beside", err)
	for size := 0; err == nil && size < 2*storeBytes; size += 900_000 {
		_, err = js.Publish(t.Context(), "other", make([]byte, 900_000))
	}
	waitForClusterError(writer, "insufficient resources")
	c.expectOnlyReads("1")
	writer.requireNoError("delete a stream beside", js.DeleteStream(t.Context(), "other"))
	waitForIncrement(c.nodes[1], 2)
}

func TestClusterDiscardsWriteThatExceedsLog(t *testing.T) {
	t.Parallel()
	c := startSingleNode(t, startSingleNATS(t, func(o *natsserver.Options) { o.JetStreamMaxStore = 16 << 20 }))
	node := c.findWriter()
	node.expect(1, cmdf("HINCRBY h n 1"))
	node.expect(model.Error("UNKNOWN"), cmd("HSET", "large", "f", strings.Repeat("v", 8<<20)))
	if err := node.daemon.Close(); !daemon.MustRejoin(err) {
		t.Errorf("expected an error after which the program rejoins, got %v", err)
	}
	node.start()
	node.expect(0, cmdf("EXISTS large"))
	node.expect(2, cmdf("HINCRBY h n 1"))
}
