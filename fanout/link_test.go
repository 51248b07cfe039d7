package fanout

import (
	"net"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
)

// A link is the network between a port and whichever server is up.
type link struct {
	server     atomic.Pointer[server.Server]
	silent     atomic.Bool // drop all bytes, but keep connections open
	accepted   atomic.Int32
	lastClient atomic.Pointer[net.Conn]
}

func (l *link) serve(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		l.lastClient.Store(&client)
		l.accepted.Add(1)
		upstream, err := l.server.Load().InProcessConn()
		if err != nil {
			client.Close()
			continue
		}
		go l.forward(client, upstream)
		go l.forward(upstream, client)
	}
}

func (l *link) forward(dst, src net.Conn) {
	defer dst.Close()
	buf := make([]byte, 32<<10)
	for {
		n, err := src.Read(buf)
		if err == nil && !l.silent.Load() {
			_, err = dst.Write(buf[:n])
		}
		if err != nil {
			return
		}
	}
}
