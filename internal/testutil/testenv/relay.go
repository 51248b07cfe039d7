package testenv

import (
	"net"
	"sync"
	"testing"
)

// A Relay forwards TCP connections to a real server, until a test calls Disconnect.
type Relay struct {
	// Addr is the loopback address to use instead of the server's.
	Addr string

	mu             sync.Mutex
	isDisconnected bool
	open           map[net.Conn]struct{}
}

// A Gate is called with each chunk that one connection carries, in either direction, and
// delays the chunk until it returns. An empty chunk marks the end of a stream.
type Gate func(chunk []byte, fromClient bool)

// StartRelay starts a relay to server, which stops when the test ends.
func StartRelay(t testing.TB, server string) *Relay {
	t.Helper()
	return StartGatedRelay(t, server, func() Gate { return func([]byte, bool) {} })
}

// StartGatedRelay is StartRelay with a new Gate for each connection.
func StartGatedRelay(t testing.TB, server string, newGate func() Gate) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("start a relay: %v", err)
	}
	r := &Relay{Addr: listener.Addr().String(), open: map[net.Conn]struct{}{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client, server, newGate())
		}
	}()
	t.Cleanup(func() {
		listener.Close()
		r.Disconnect()
	})
	return r
}

// Disconnect closes every connection, and new ones too until Reconnect.
func (r *Relay) Disconnect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isDisconnected = true
	for conn := range r.open {
		conn.Close()
	}
	clear(r.open)
}

// Reconnect undoes Disconnect.
func (r *Relay) Reconnect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isDisconnected = false
}

func (r *Relay) serve(client net.Conn, addr string, gate Gate) {
	defer client.Close()
	if !r.registerClient(client) {
		return
	}
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	go forwardChunks(server, client, gate, true)
	forwardChunks(client, server, gate, false)
}

func forwardChunks(to, from net.Conn, gate Gate, fromClient bool) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		size, err := from.Read(buffer)
		gate(buffer[:size], fromClient)
		if _, failure := to.Write(buffer[:size]); err != nil || failure != nil {
			return
		}
	}
}

func (r *Relay) registerClient(client net.Conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.isDisconnected {
		r.open[client] = struct{}{}
	}
	return !r.isDisconnected
}
