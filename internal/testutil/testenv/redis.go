package testenv

import (
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
)

// Redis starts a redis-server from PATH on a free loopback port, returns its
// address and stops it when the test ends. It saves nothing unless args, which
// are further server options, say so.
func Redis(t testing.TB, args ...string) string {
	t.Helper()
	program := Program(t, "redis-server")
	port := strconv.Itoa(FreePort(t))
	defaults := []string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--appendonly", "no"}
	Start(t, program, append(defaults, args...)...).WaitForOutput(t, "Ready to accept connections")
	return net.JoinHostPort("127.0.0.1", port)
}

// FreePort returns an unused port, for programs that cannot choose one themselves. The port is
// below the ephemeral range, so the system does not assign it to another test before the
// program starts, or while it restarts.
func FreePort(t testing.TB) int {
	t.Helper()
	const first, count = 20_000, 12_000
	for range count {
		port := first + (os.Getpid()*100+int(portsTried.Add(1)))%count
		if l, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port))); err == nil {
			l.Close()
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

var portsTried atomic.Int64
