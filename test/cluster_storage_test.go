package test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/testenv"
)

func withLogAge(age time.Duration) option {
	return func(cfg *daemon.Config) { cfg.Cluster.LogAge = age }
}

// isTextOnDisk reports whether a file of the named stream contains text.
func (c *testCluster) isTextOnDisk(streamName, text string) (found bool) {
	// The server may remove a file or a directory during the walk.
	_ = filepath.WalkDir(c.nats.StoreDir(), func(path string, _ fs.DirEntry, _ error) error {
		if strings.Contains(path, streamName) {
			content, _ := os.ReadFile(path)
			found = found || bytes.Contains(content, []byte(text))
		}
		return nil
	})
	return found
}

func (c *testCluster) waitForTextOnDisk(streamName, text string) {
	c.t.Helper()
	waitUntil(c.t, text+" to be in the files of "+streamName, func() bool { return c.isTextOnDisk(streamName, text) })
}

func TestClusterErasesLogFromDisk(t *testing.T) {
	t.Parallel()
	const logAge = 100 * time.Millisecond
	for name, scenario := range map[string]struct {
		logAge time.Duration
		// disrupt runs before each check, with the cluster's bucket.
		disrupt func(*server, jetstream.KeyValue)
	}{
		"the log is idle": {logAge, func(*server, jetstream.KeyValue) {}},
		"each term is shorter than the retention": {3 * time.Second, func(node *server, _ jetstream.KeyValue) {
			time.Sleep(time.Second)
			node.restart()
		}},
		"a member never saves a checkpoint": {logAge, func(node *server, bucket jetstream.KeyValue) {
			waitUntil(node.t, "the member to be in the view", func() bool {
				_, err := bucket.PutString(node.t.Context(), "7", `{"run":7,"format":"2","saved":0}`)
				return err == nil && strings.Contains(fmt.Sprint(node.mustDo("CLUSTER STATUS")), "joining")
			})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startSingleNode(t, startSingleNATS(t), withLogAge(scenario.logAge), withKeyspace(t))
			node := c.findWriter()
			bucket, err := c.connectJetStream().KeyValue(t.Context(), "TLCACHE_test_NODES")
			node.requireNoError("open the bucket of", err)
			node.mustDo("TWEET.POST 1 deleted-text ID 1")
			c.waitForTextOnDisk(logStreamName, "deleted-text") // no checkpoint has passed it
			node.mustDo("TWEET.DEL 1")
			scenario.disrupt(node, bucket)
			waitUntil(t, "the text to leave the disk", func() bool {
				node.checkpoint()
				scenario.disrupt(node, bucket)
				return !c.isTextOnDisk(logStreamName, "deleted-text")
			})
		})
	}
}

// withCassandraRelay is withKeyspace with a relay between the daemon and Cassandra.
func withCassandraRelay(t testing.TB, relay **testenv.Relay) option {
	setKeyspace := withKeyspace(t)
	return func(cfg *daemon.Config) {
		setKeyspace(cfg)
		*relay = testenv.StartRelay(t, cfg.Archive.Hosts[0])
		cfg.Archive.Hosts = []string{(*relay).Addr}
	}
}

func TestClusterReportsLogHeldByStalledArchive(t *testing.T) {
	t.Parallel()
	var relay *testenv.Relay
	c := startSingleNode(t, startSingleNATS(t), withLogAge(30*time.Millisecond), withCassandraRelay(t, &relay))
	node := c.findWriter()
	relay.Disconnect()
	node.mustDo("TWEET.POST 1 unarchived-text ID 1")
	node.checkpoint()
	waitForClusterError(node, "the log holds writes from")
	if !c.isTextOnDisk(logStreamName, "unarchived-text") {
		t.Error("expected the log to keep a write that the archive lacks")
	}
	relay.Reconnect()
	waitUntil(t, "the text to leave the disk", func() bool { return !c.isTextOnDisk(logStreamName, "unarchived-text") })
	waitForClusterHealthy(node)
}
