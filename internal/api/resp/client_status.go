package resp

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"tlcache/internal/api/resp/command"
)

// A client is a session's record of the program at the other end of its connection.
type client struct {
	labels
	calls                 int64 // commands run
	lastSpecIndex         int   // Spec.Index of the last command
	timeIndividuallyUntil int64 // the value of calls up to which each command is timed alone
	isTracking            bool
	willCacheReply        bool // the client intends to cache the next reply

	// Other sessions read only status, which is published after each batch.
	mu     sync.Mutex
	status clientStatus
}

type labels struct{ name, libName, libVersion string }

// A clientStatus is one line of CLIENT LIST.
type clientStatus struct {
	labels
	conn               command.Conn
	openedAt, activeAt time.Duration // as uptime
	calls              int64
	lastSpecIndex      int
	subscriptionCount  int
	queuedCount        int // -1 outside MULTI
	isRESP3            bool
}

// A clientRegistry holds the clients of all open sessions.
type clientRegistry struct {
	mu   sync.Mutex
	open map[*client]struct{}
}

func (s *Session) register() {
	now := s.uptime()
	s.client.status = clientStatus{conn: s.conn, openedAt: now, activeAt: now, queuedCount: -1}
	s.clients.mu.Lock()
	defer s.clients.mu.Unlock()
	if s.clients.open == nil {
		s.clients.open = map[*client]struct{}{}
	}
	s.clients.open[&s.client] = struct{}{}
}

func (s *Session) unregister() {
	s.clients.mu.Lock()
	defer s.clients.mu.Unlock()
	delete(s.clients.open, &s.client)
}

func (s *Session) publishStatus(now time.Duration) {
	c := &s.client
	c.mu.Lock()
	defer c.mu.Unlock()
	status := &c.status
	status.labels, status.activeAt, status.calls, status.lastSpecIndex = c.labels, now, c.calls, c.lastSpecIndex
	status.subscriptionCount, status.queuedCount, status.isRESP3 = s.backend.SubscriptionCount(), -1, s.out.RESP3
	if s.transaction != nil {
		status.queuedCount = len(s.transaction.commands)
	}
}

// listStatuses returns the status of every client, oldest first.
func (r *clientRegistry) listStatuses() []clientStatus {
	r.mu.Lock()
	all := make([]clientStatus, 0, len(r.open))
	for c := range r.open {
		c.mu.Lock()
		all = append(all, c.status)
		c.mu.Unlock()
	}
	r.mu.Unlock()
	slices.SortFunc(all, func(a, b clientStatus) int { return cmp.Compare(a.conn.ID(), b.conn.ID()) })
	return all
}
