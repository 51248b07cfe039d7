//go:build !race

package test

import (
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"tlcache/internal/testutil/testenv"
)

// A network relays connections between named processes, and can isolate one of them. As in a
// real partition, data stops flowing and no connection is closed.
type network struct {
	t            testing.TB
	isolatedName atomic.Value // a string
}

// routeSource matches the name that a NATS server sends when it opens a route.
var routeSource = regexp.MustCompile(`"server_name":"(nats-\d+)"`)

// route returns the address that process from uses to reach process to at addr. An empty from
// means any other process.
func (n *network) route(from, to, addr string) string {
	return testenv.StartGatedRelay(n.t, addr, func() testenv.Gate {
		var source atomic.Value
		source.Store(from)
		isCut := func() bool { name := n.isolatedName.Load(); return name == to || name == source.Load() }
		return func(chunk []byte, fromClient bool) {
			if fromClient && source.Load() == "" {
				if match := routeSource.FindSubmatch(chunk); match != nil {
					source.Store(string(match[1]))
				}
			}
			for isCut() && n.t.Context().Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
		}
	}).Addr
}

func (n *network) isolate(name string) { n.isolatedName.Store(name) }
func (n *network) heal()               { n.isolatedName.Store("none") }
