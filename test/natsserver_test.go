package test

import (
	"fmt"
	"net/url"
	"testing"

	nats "github.com/nats-io/nats-server/v2/server"

	"tlcache/internal/testutil/testenv"
)

type natsOption = func(*nats.Options)

// startNATS starts a server in this process. It has the tag that --fsync always requires, but
// does not sync, because no test simulates a power failure on it.
func startNATS(t testing.TB, dir string, port int, configure ...natsOption) *nats.Server {
	t.Helper()
	options := &nats.Options{
		Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: dir, NoSigs: true, NoLog: true, Tags: []string{"sync:always"},
	}
	for _, apply := range configure {
		apply(options)
	}
	n, err := nats.NewServer(options)
	if err != nil {
		t.Fatal(err)
	}
	n.Start()
	t.Cleanup(func() { stopNATS(n) })
	if !n.ReadyForConnections(testTimeout) {
		t.Fatal("nats-server did not start")
	}
	return n
}

func stopNATS(n *nats.Server) {
	n.Shutdown()
	n.WaitForShutdown()
}

// A natsCluster is three servers in this process, named nats-0 to nats-2.
type natsCluster struct {
	t           testing.TB
	servers     [3]*nats.Server
	directories [3]string
	routes      []*url.URL
	routePorts  [3]int
}

// startNATSCluster applies configure to the last server only.
func startNATSCluster(t testing.TB, configure ...natsOption) *natsCluster {
	c := &natsCluster{t: t}
	for i := range c.servers {
		c.directories[i], c.routePorts[i] = t.TempDir(), testenv.FreePort(t)
		c.routes = append(c.routes, &url.URL{Scheme: "nats", Host: fmt.Sprint("127.0.0.1:", c.routePorts[i])})
	}
	c.startServer(0)
	c.startServer(1)
	c.startServer(2, configure...)
	return c
}

func (c *natsCluster) startServer(index int, configure ...natsOption) {
	c.servers[index] = startNATS(c.t, c.directories[index], nats.RANDOM_PORT, append(configure, func(o *nats.Options) {
		o.ServerName, o.Routes = fmt.Sprint("nats-", index), c.routes
		o.Cluster = nats.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: c.routePorts[index], NoAdvertise: true}
	})...)
}
