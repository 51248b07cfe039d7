//go:build !race

package test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tlcache/internal/testutil/testenv"
)

// A deployment is three tlcache processes and three NATS servers, with the shared
// Cassandra.
type deployment struct {
	t testing.TB
	network
	nodes, nats []*member
}

// A member is a process that can be started again after it was killed.
type member struct {
	name, addr string
	start      func()
	signal     func(syscall.Signal)
}

// startDeployment starts a deployment. If throughNetwork is set, connections pass through relays
// that the test can partition.
func startDeployment(t testing.TB, throughNetwork bool, flags ...string) *deployment {
	cassandra, keyspace := testenv.Cassandra(t)
	d := &deployment{t: t, network: network{t: t}}
	d.heal()
	routeAddr := func(from, to, addr string) string {
		if throughNetwork {
			return d.route(from, to, addr)
		}
		return addr
	}
	d.startNATS(routeAddr)
	for i := range 3 {
		m := &member{name: fmt.Sprint("node-", i), addr: findFreeAddr(t)}
		var urls []string
		for _, n := range d.nats {
			urls = append(urls, routeAddr(m.name, "a client port", n.addr))
		}
		args := append([]string{
			"--listen", m.addr, "--advertise", routeAddr("", m.name, m.addr), "--cluster", "test", "--nats-url", strings.Join(urls, ","),
			"--cassandra", routeAddr(m.name, "cassandra", cassandra), "--cassandra-keyspace", keyspace,
		}, flags...)
		m.start = func() { // with an empty disk each time
			p := testenv.Start(t, getProgramPath(t, "tlcache"), args...)
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("output of %s:\n%s", m.name, p.Output())
				}
			})
			p.WaitForOutput(t, `msg=ready`)
			m.signal = func(s syscall.Signal) { p.Signal(t, s) }
		}
		m.start()
		d.nodes = append(d.nodes, m)
	}
	d.waitUntilHealthy()
	return d
}

func (d *deployment) startNATS(routeAddr func(from, to, addr string) string) {
	t := d.t
	var clusterAddrs, routes []string
	for range 3 {
		m := &member{addr: findFreeAddr(t)}
		m.name = "nats-" + parsePort(m.addr)
		clusterAddrs = append(clusterAddrs, findFreeAddr(t))
		d.nats, routes = append(d.nats, m), append(routes, routeAddr("", m.name, clusterAddrs[len(clusterAddrs)-1]))
	}
	for i, m := range d.nats {
		dir := t.TempDir()
		m.start = func() {
			runServicesScript(t, "start", "nats", dir, parsePort(m.addr), "--cluster_name", "test", "--no_advertise",
				"--cluster", "nats://"+clusterAddrs[i], "--cluster_advertise", routes[i],
				"--routes", "nats://"+strings.Join(slices.Delete(slices.Clone(routes), i, i+1), ",nats://"))
		}
		m.signal = func(s syscall.Signal) {
			text, _ := os.ReadFile(filepath.Join(dir, "pid"))
			if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err != nil || syscall.Kill(pid, s) != nil {
				t.Fatalf("cannot signal %s, process %q", m.name, text)
			}
		}
		t.Cleanup(func() { runServicesScript(t, "stop", "nats", dir) })
		m.start()
	}
}

func runServicesScript(t testing.TB, args ...string) {
	t.Helper()
	if output, err := exec.Command("../scripts/services", args...).CombinedOutput(); err != nil {
		t.Fatalf("scripts/services %v: %v\n%s", args, err, output)
	}
}

func findFreeAddr(t testing.TB) string { return fmt.Sprint("127.0.0.1:", testenv.FreePort(t)) }

func parsePort(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// waitUntilHealthy waits until every node reports three members and serves reads, and returns
// the writer.
func (d *deployment) waitUntilHealthy() (writer *member) {
	d.t.Helper()
	waitUntil(d.t, "a healthy cluster", func() bool {
		writers := 0
		for _, m := range d.nodes {
			c := reconnectingClient{addr: m.addr}
			replies := c.tryPipeline(cmdf("INFO cluster"), cmdf("DBSIZE"))
			c.disconnect()
			info, _ := replies[0].(string)
			if _, read := replies[1].(int); !read || !strings.Contains(info, "cluster_healthy:1\r") || !strings.Contains(info, "cluster_nodes:3\r") {
				return false
			}
			if strings.Contains(info, "cluster_writer:1") {
				writer, writers = m, writers+1
			}
		}
		return writers == 1
	})
	return writer
}

// findLogLeader returns the NATS server that leads the log, once all three are up to date.
func (d *deployment) findLogLeader() (leader *member) {
	conn, err := nats.Connect(d.nats[0].addr, nats.RetryOnFailedConnect(true))
	if err != nil {
		d.t.Fatal(err)
	}
	defer conn.Close()
	js, _ := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Second)) // fails only for bad options
	waitUntil(d.t, "three replicas of each stream", func() bool {
		for _, name := range []string{"KV_TLCACHE_test_NODES", "TLCACHE_test_LOG"} {
			stream, err := js.Stream(d.t.Context(), name)
			if err != nil {
				return false
			}
			group := stream.CachedInfo().Cluster
			i := slices.IndexFunc(d.nats, func(m *member) bool { return m.name == group.Leader })
			if i < 0 || len(group.Replicas) != 2 || !group.Replicas[0].Current || !group.Replicas[1].Current {
				return false
			}
			leader = d.nats[i]
		}
		return true
	})
	return leader
}
