package testenv

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// Cassandra returns the address in TLCACHE_TEST_CASSANDRA, and an unused keyspace name.
// The keyspace is dropped when the test ends, because every table uses server memory.
func Cassandra(t testing.TB) (addr, keyspace string) {
	t.Helper()
	addr = os.Getenv("TLCACHE_TEST_CASSANDRA")
	if addr == "" {
		reportMissing(t, "Cassandra", errors.New(
			"run `scripts/services start cassandra DIR PORT` and set TLCACHE_TEST_CASSANDRA=127.0.0.1:PORT"))
	}
	keyspace = "test_" + strings.ToLower(rand.Text())
	t.Cleanup(func() {
		session := connect(t, addr, "")
		defer session.Close()
		if err := session.Query("DROP KEYSPACE IF EXISTS " + keyspace).Exec(); err != nil {
			t.Errorf("drop keyspace %s: %v", keyspace, err)
		}
	})
	return addr, keyspace
}

// CQL returns a session in keyspace, which is closed when the test ends.
func CQL(t testing.TB, addr, keyspace string) *gocql.Session {
	t.Helper()
	session := connect(t, addr, keyspace)
	t.Cleanup(session.Close)
	return session
}

func connect(t testing.TB, addr, keyspace string) *gocql.Session {
	t.Helper()
	cluster := gocql.NewCluster(addr)
	if _, port, err := net.SplitHostPort(addr); err == nil {
		cluster.Port, _ = strconv.Atoi(port) // the driver reports an invalid port
	}
	cluster.Keyspace, cluster.ProtoVersion, cluster.Timeout = keyspace, 4, waitTimeout
	cluster.Metadata.CacheMode = gocql.Disabled
	session, err := cluster.CreateSession()
	if err != nil {
		t.Fatalf("connect to Cassandra at %s: %v", addr, err)
	}
	return session
}

// StartCassandra starts a server for one test, and returns its address. settings are
// additional lines of cassandra.yaml. Starting takes many seconds.
func StartCassandra(t testing.TB, settings ...string) string {
	t.Helper()
	node := newCassandraNode(t, "127.0.0.1", FreePort(t), settings)
	node.Start()
	return node.Addr
}

// A CassandraNode is a Cassandra process that stops when its test ends.
type CassandraNode struct {
	Addr      string // of the native protocol
	Directory string // holds its configuration, data and commit log

	t           testing.TB
	port        int
	settings    []string // lines of cassandra.yaml
	javaOptions string
}

func newCassandraNode(t testing.TB, host string, port int, settings []string) *CassandraNode {
	t.Helper()
	Program(t, "java")
	Program(t, "mvn")
	n := &CassandraNode{Addr: net.JoinHostPort(host, strconv.Itoa(port)), Directory: t.TempDir(), t: t, port: port, settings: settings}
	t.Cleanup(n.Stop)
	return n
}

// Start starts the node on the data in Directory, and waits until it accepts clients.
func (n *CassandraNode) Start() {
	n.t.Helper()
	n.runScript(append([]string{"start", "cassandra", n.Directory, strconv.Itoa(n.port)}, n.settings...)...)
}

// Stop shuts the node down cleanly, if it is running.
func (n *CassandraNode) Stop() {
	n.t.Helper()
	n.runScript("stop", "cassandra", n.Directory)
}

func (n *CassandraNode) runScript(args ...string) {
	n.t.Helper()
	script := exec.Command(filepath.Join(findModuleRoot(n.t), "scripts", "services"), args...)
	script.Env = append(os.Environ(), "_JAVA_OPTIONS="+n.javaOptions) // overrides the script's options
	if output, err := script.CombinedOutput(); err != nil {
		n.t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// A CassandraCluster is a set of nodes at 127.0.0.1, 127.0.0.2 and so on, which
// use the same port numbers.
type CassandraCluster struct {
	t                       testing.TB
	nativePort, storagePort int
	nodeCount               int
}

// NewCassandraCluster returns a cluster with no nodes.
func NewCassandraCluster(t testing.TB) *CassandraCluster {
	t.Helper()
	return &CassandraCluster{t: t, nativePort: FreePort(t), storagePort: FreePort(t)}
}

// AddNode starts a node in datacenter, and waits until it has joined the ring.
func (c *CassandraCluster) AddNode(datacenter string) *CassandraNode {
	c.t.Helper()
	c.nodeCount++
	host := fmt.Sprint("127.0.0.", c.nodeCount)
	// The last occurrence of a key in cassandra.yaml takes effect.
	node := newCassandraNode(c.t, host, c.nativePort, []string{
		"listen_address: " + host, "rpc_address: " + host, fmt.Sprint("storage_port: ", c.storagePort),
		"endpoint_snitch: GossipingPropertyFileSnitch",
	})
	topology := filepath.Join(node.Directory, "cassandra-rackdc.properties")
	if err := os.WriteFile(topology, []byte("dc="+datacenter+"\nrack=rack\n"), 0o600); err != nil {
		c.t.Fatal(err)
	}
	node.javaOptions = "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1 -Dcassandra-rackdc.properties=file://" + topology
	if c.nodeCount > 1 {
		node.javaOptions += " -Dcassandra.ring_delay_ms=5000 -Dcassandra.schema_delay_ms=240000" // time to learn the ring and the schema
	}
	node.Start()
	return node
}
