//go:build !race

package test

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tlcache/internal/testutil/model"
)

// TestFailover kills, freezes or partitions one process at a time under load. By default it
// applies each fault to the writer, and one to the log's NATS leader.
// TLCACHE_TEST_FAILOVER=all applies each to every kind of process. With -v it reports how long
// the other nodes did not reply.
func TestFailover(t *testing.T) {
	t.Parallel()
	d := startDeployment(t, true, "--timeline-cap", "1000000")
	other := func(members []*member, not *member) *member {
		return members[(slices.Index(members, not)+1)%len(members)]
	}
	targets := map[string]func() *member{
		"writer":        d.waitUntilHealthy,
		"reader":        func() *member { return other(d.nodes, d.waitUntilHealthy()) },
		"NATS leader":   d.findLogLeader,
		"NATS follower": func() *member { return other(d.nats, d.findLogLeader()) },
		"Cassandra":     func() *member { return &member{name: "cassandra"} }, // shared, so it is only partitioned
	}
	faults := map[string]func(*member) (undo func()){
		"kill":      func(m *member) func() { m.signal(syscall.SIGKILL); return m.start },
		"freeze":    func(m *member) func() { m.signal(syscall.SIGSTOP); return func() { m.signal(syscall.SIGCONT) } },
		"partition": func(m *member) func() { d.isolate(m.name); return d.heal },
		"stop":      func(m *member) func() { m.signal(syscall.SIGTERM); return m.start },
	}
	scenarios := []string{"kill writer", "freeze writer", "partition writer", "partition NATS leader"}
	if os.Getenv("TLCACHE_TEST_FAILOVER") == "all" {
		scenarios = []string{"stop writer", "partition Cassandra"}
		for _, target := range []string{"writer", "reader", "NATS follower", "NATS leader"} {
			scenarios = append(scenarios, "kill "+target, "freeze "+target, "partition "+target)
		}
	}
	for i, scenario := range scenarios {
		fault, kind, _ := strings.Cut(scenario, " ")
		target := targets[kind]()
		l := startCounterLoad(t, d.nodes, i)
		l.waitForService(nil)
		startTime := time.Now()
		undo := faults[fault](target)
		l.waitForService(target)
		// Wait long enough for the lease to expire and for an incorrect reply to occur.
		time.Sleep(max(time.Second, 4*time.Second-time.Since(startTime)))
		l.waitForService(target)
		outage := l.measureLongestOutage(target)
		undo()
		d.waitUntilHealthy()
		l.waitForService(nil)
		l.check()
		t.Logf("%s: the others did not reply for %v at most; %d calls, %d with an unknown outcome",
			scenario, outage.Round(10*time.Millisecond), len(l.operations), l.unknownCount)
	}

	t.Log("without a quorum, every reply is an error")
	d.nats[0].signal(syscall.SIGKILL)
	d.nats[1].signal(syscall.SIGKILL)
	runConcurrently(t, len(d.nodes), func(t *testing.T, i int) {
		c := dial(t, d.nodes[i].addr, false)
		c.expect(model.Error("CLUSTERDOWN"), cmdf("TL.LEN home:1"))
		if reply, _ := c.do(cmdf("HINCRBY uncertain n 1")).(model.Error); !strings.HasPrefix(string(reply), "UNKNOWN ") && !strings.HasPrefix(string(reply), "CLUSTERDOWN ") {
			t.Errorf("a write got %q", reply)
		}
		waitUntil(t, "the lease to expire", func() bool { return c.getInfo("cluster_healthy") == 0 })
	})
}
