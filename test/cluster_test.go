package test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
)

// TestClusterModel sends each command to a random node, while nodes restart with their data or
// with an empty disk.
func TestClusterModel(t *testing.T) {
	forEachSeed(t, 3, func(t *testing.T, seed uint64) {
		rng := newRNG(seed)
		c := startCluster(t, deliveries[seed%3].apply, withRandomSettings(rng), func(cfg *daemon.Config) {
			cfg.WrapFanoutTarget, cfg.Cluster.LogAge = nil, time.Second
		})
		// The model test runs against proxy, which uses the connection of the selected node.
		first := c.nodes[0]
		proxy := &server{client: first.client, daemon: first.daemon, cfg: first.cfg}
		mt := newModelTest(proxy, rng)
		mt.model = model.New(first.modelConfig())
		mt.gen = newGenerator(rng, first.modelConfig())
		switchTo := func(n *server) { proxy.client, proxy.daemon = n.client, n.daemon }
		steps := []weighted[func()]{
			{600, func() { mt.check(mt.gen.next()) }},
			{20, mt.checkRandomPipeline},
			{20, mt.checkWritesAfterPosts},
			{2, func() { mt.checkAll(slices.Repeat([]command{mt.gen.repeatRead()}, 150)) }},
			{8, func() { mt.subscribe(mt.gen.key(), rng.isChosen(70)) }},
			{15, func() {
				step := time.Duration(rng.IntN(30)-10) * time.Millisecond
				mt.prepareClockMove(step)
				first.clock.advance(step)
			}},
			{4, func() { mt.mustDo("%s", pick(rng, "FANOUT.PAUSE", "FANOUT.RESUME")) }},
			{4, mt.drainFanout},
			{5, func() { switchTo(c.findWriter()); mt.finishErasure() }},
			{3, mt.checkpoint},
			{2, mt.evictAll},
		}
		for round := range 3 {
			for _, n := range c.nodes {
				n.reconnect(seed%2 == 0)
			}
			for range 500 {
				switchTo(pick(rng, c.nodes...))
				pickWeighted(rng, steps)()
			}
			switchTo(c.findWriter())
			mt.finishErasure()

			n := pick(rng, c.findWriter(), c.findReader())
			mt.logStep("restart %s, with an empty disk: %t", n.daemon.Addr(), round != 1)
			if n.stop(); round != 1 {
				n.disk = vfs.NewCrashableMem()
			}
			n.start()
			c.waitForMembers()
			if mt.subscriber != nil {
				mt.subscriber.conn.Close()
			}
			mt.model.Restart(first.settings().TimelineCap)
			mt.subscriber = nil
			switchTo(n)
			mt.checkAllData()
		}
	})
}

func TestClusterGuarantees(t *testing.T) {
	t.Parallel()
	c := startCluster(t, allPushed.apply, func(cfg *daemon.Config) { cfg.Cluster.LogAge = time.Second })
	clock := &c.nodes[0].clock
	step := func(name string, f func()) { t.Log(name); f() }

	step("each node keeps the windows of its own slots", func() {
		const timelines = 3000
		var follows, reads []command
		for i := range timelines {
			follows, reads = append(follows, cmdf("TL.FOLLOW home:%d 1", i)), append(reads, cmdf("TL.RANGE home:%d", i))
		}
		c.findReader().mustPipeline(follows)
		c.findReader().mustPipeline(reads)
		c.findReader().mustDo("TWEET.POST 1 first ID 1")
		c.findReader().expect(model.OK, cmdf("FANOUT.WAIT"))
		for _, field := range []string{"timelines_resident", "fanout_deliveries"} {
			sum := 0
			for _, n := range c.nodes {
				share := n.getInfo(field)
				if sum += share; share < timelines*28/100 || share > timelines*39/100 {
					t.Errorf("a node has %s:%d of %d", field, share, timelines)
				}
			}
			if sum != timelines {
				t.Errorf("%s adds up to %d, expected %d", field, sum, timelines)
			}
		}
		for i, page := range c.findWriter().pipeline(reads) {
			c.findWriter().compare(reads[i], []any{[]any{"1", "1", 0, nil}}, page)
		}
	})

	step("a hot timeline is cached on every node that reads it, until it is cold", func() {
		before := 0
		for _, n := range c.nodes {
			before += n.getInfo("timelines_resident")
			waitUntil(c.t, "a hot reply", func() bool {
				n.mustPipeline(slices.Repeat([]command{cmdf("TL.RANGE home:0")}, 300))
				return n.getInfo("hotkey_hits") > 0
			})
		}
		c.findReader().mustDo("TWEET.POST 1 second ID 2")
		for _, n := range c.nodes {
			n.expectIDs([]uint64{2, 1}, "TL.RANGE home:0")
		}
		clock.advance(time.Minute)
		waitUntil(c.t, "the copies to be evicted", func() bool {
			return c.nodes[0].getInfo("timelines_resident")+c.nodes[1].getInfo("timelines_resident")+c.nodes[2].getInfo("timelines_resident") <= before
		})
	})

	step("a transaction over several slots runs from any node", func() {
		for i, n := range c.nodes {
			transaction := []command{cmdf("MULTI"), cmdf("HINCRBY a n 1"), cmdf("HINCRBY b n 2"), cmdf("TL.LEN home:5"), cmdf("EXEC")}
			n.compare(transaction[4], []any{i + 1, 2*i + 2, 2}, n.pipeline(transaction)[4])
			rejected := []command{cmdf("MULTI"), cmdf("HINCRBY a n 1"), cmdf("HELLO 3"), cmdf("EXEC")}
			n.compare(rejected[3], model.Error("EXECABORT"), n.pipeline(rejected)[3])
		}
	})

	step("a write larger than a NATS message, and replies larger than a buffer", func() {
		value := strings.Repeat("0123456789", 300_000)
		requests := append([]command{cmd("HSET", "large", "f", value)}, slices.Repeat([]command{cmdf("HGET large f")}, 5)...)
		for _, reply := range c.findReader().pipeline(requests)[1:] {
			c.findReader().compare(requests[1], value, reply)
		}
		c.findReader().expect(value, requests[1])
	})

	step("events survive a change of writer", func() {
		c.findReader().mustPipeline([]command{cmd("TWEET.EDIT", 1, "a\n\"b\""), cmdf("TWEET.POST 2 reply ID 0 REPLYTO 1 1 TO tag:x")})
		c.findWriter().restart()
		c.waitForMembers()
		c.findReader().mustPipeline([]command{cmdf("TWEET.DEL 2"), cmdf("USER.DEL 9")})
		expected := []string{
			"author:1 id:1 sources:[1] text:first type:post", "author:1 id:2 sources:[1] text:second type:post",
			"id:1 text:a\n\"b\" type:edit", "author:2 id:0 reply_to:1 sources:[tag:x] type:post",
			"id:2 type:delete", "type:user_delete user:9",
		}
		c.expectEvents(expected...)
	})

	step("a node that is behind the trimmed log restores itself", func() {
		stopped := c.findReader()
		left := stopped.getInfo("log_position")
		stopped.stop()
		c.nodes = slices.DeleteFunc(c.nodes, func(n *server) bool { return n == stopped })
		c.findWriter().mustDo("TWEET.POST 1 third ID 3")
		c.findWriter().mustDo("TWEET.POST 1 fourth ID 4")
		waitUntil(c.t, "the log to be trimmed", func() bool {
			for _, n := range c.nodes {
				n.checkpoint()
			}
			return c.readLogStart() > uint64(left)
		})
		stopped.start()
		c.nodes = append(c.nodes, stopped)
		stopped.expectIDs([]uint64{4, 3, 1}, "TWEET.LIST 1")
		stopped.expect("3", cmdf("HGET a n"))
	})

	step("a log that only gets barriers is trimmed too, and every node reports the archive's position", func() {
		end := c.findWriter().getInfo("log_position")
		waitUntil(t, "the last write to be trimmed", func() bool {
			for _, n := range c.nodes {
				n.checkpoint()
			}
			return c.readLogStart() == uint64(end)
		})
		waitUntil(t, "a heartbeat to reach a reader", func() bool { return c.findReader().getInfo("cassandra_position") == end })
	})

	step("a node with an incompatible configuration is rejected", func() {
		standalone := startServer(t)
		standalone.stop()
		for cause, change := range map[string]option{
			"--timeline-cap 7":         func(cfg *daemon.Config) { cfg.Overrides.TimelineCap, cfg.FS = new(7), vfs.NewMem() },
			"is not from this cluster": func(cfg *daemon.Config) { cfg.Dir, cfg.FS = standalone.cfg.Dir, standalone.disk },
			"needs --nats-url":         func(cfg *daemon.Config) { cfg.NATSURL = "" },
			"not a host and port":      func(cfg *daemon.Config) { cfg.Cluster.Advertise = "0.0.0.0:1" },
			"is running on it":         func(cfg *daemon.Config) { cfg.Cluster.Name, cfg.FS = "other", vfs.NewMem() },
		} {
			cfg := c.nodes[0].cfg
			change(&cfg)
			expectStartError(t, cfg, cause)
		}
	})
}

func TestClusterRelaysWithPasswordAndTLS(t *testing.T) {
	t.Parallel()
	tlsOption, clientTLS := withTLS(t)
	c := startNodes(t, tlsOption, withPassword(t, testPassword))
	for _, n := range c.nodes {
		n.client = dialTLS(t, n.daemon.Addr(), clientTLS)
		n.expect(model.Error("NOAUTH"), cmdf("HINCRBY a n 1"))
		n.expect(model.OK, cmd("AUTH", testPassword))
	}
	c.waitForMembers()
	for i, n := range c.nodes {
		n.expect(i+1, cmdf("HINCRBY a n 1"))
		n.expect(model.OK, cmdf("FANOUT.WAIT"))
	}
}
