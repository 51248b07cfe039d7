package cluster

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxIdleLinks    = 256
	suspectDuration = time.Second
)

// A Peer is another node. It is reached through its client port.
type Peer struct {
	node      *Node
	member    *Member
	failedAt  atomic.Pointer[time.Time]
	isRemoved atomic.Bool

	mu   sync.Mutex
	idle map[bool][]*Link // by RESP3
}

// Open returns a link that has no request in flight.
func (p *Peer) Open(resp3 bool) (*Link, error) {
	if link := p.takeIdle(resp3); link != nil {
		return link, nil
	}
	link, err := p.dial(resp3)
	if err != nil {
		p.recordFailure()
		return nil, fmt.Errorf("reach %s: %w", p.member.Addr, err)
	}
	return link, nil
}

func (p *Peer) dial(resp3 bool) (*Link, error) {
	ctx, cancel := context.WithTimeout(p.node.ctx, p.node.Timeout/4)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.member.Addr)
	if err != nil {
		return nil, err
	}
	if p.member.Certificate != nil {
		// The certificate is verified against the fingerprint in the membership bucket, so
		// it need not name the address.
		secure := tls.Client(conn, &tls.Config{InsecureSkipVerify: true, VerifyConnection: p.verify})
		if err := secure.HandshakeContext(ctx); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
		conn = secure
	}
	link := &Link{peer: p, conn: conn, resp3: resp3}
	link.in = bufio.NewReaderSize((*timeoutReader)(link), linkBufferBytes)
	version := "2"
	if resp3 {
		version = "3"
	}
	link.Queue([][]byte{[]byte("HELLO"), []byte(version), []byte("AUTH"), []byte("default"), []byte(p.node.Password)})
	link.Queue([][]byte{[]byte("CLUSTER"), []byte("RELAY"), strconv.AppendUint(nil, p.member.Run, 10)})
	for link.Send(ctx, ShortTimeout); link.pendingReplies > 0; {
		reply, err := link.ReadReply(nil)
		if err == nil && reply[0] == '-' {
			err = errors.New(string(bytes.TrimSpace(reply[1:])))
			p.node.Log.Error("a node rejected this one", "addr", p.member.Addr, "error", err)
		}
		if err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return link, nil
}

func (p *Peer) verify(state tls.ConnectionState) error {
	if !bytes.Equal(computeFingerprint(state.PeerCertificates[0].Raw), p.member.Certificate) {
		return errors.New("the peer's certificate does not match its announced fingerprint")
	}
	return nil
}

func computeFingerprint(certificate []byte) []byte {
	if certificate == nil {
		return nil
	}
	sum := sha256.Sum256(certificate)
	return sum[:]
}

func (p *Peer) takeIdle(resp3 bool) (link *Link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if idle := p.idle[resp3]; len(idle) > 0 {
		link, p.idle[resp3] = idle[len(idle)-1], idle[:len(idle)-1]
	}
	return link
}

func (p *Peer) keepIdle(link *Link) (kept bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle = map[bool][]*Link{}
	}
	if kept = !p.isRemoved.Load() && len(p.idle[link.resp3]) < maxIdleLinks; kept {
		p.idle[link.resp3] = append(p.idle[link.resp3], link)
	}
	return kept
}

// recordFailure marks the peer as suspect and closes its idle links: a write sent on a
// dead link has an unknown outcome, whereas a failed dial changes nothing.
func (p *Peer) recordFailure() {
	p.failedAt.Store(new(time.Now()))
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, links := range idle {
		for _, link := range links {
			link.conn.Close()
		}
	}
}

func (p *Peer) isSuspect() bool {
	failedAt := p.failedAt.Load()
	return failedAt != nil && time.Since(*failedAt) < suspectDuration
}

// isAlive reports whether the peer is known to hold its lease.
func (p *Peer) isAlive() bool {
	return !p.isRemoved.Load() && time.Since(p.node.View().updatedAt) < p.node.Lease
}

func (p *Peer) close() {
	if p != nil {
		p.isRemoved.Store(true)
		p.recordFailure()
	}
}
