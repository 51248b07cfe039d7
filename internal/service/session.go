package service

import (
	"context"
	"sync"

	"tlcache/internal/cluster/router"
	"tlcache/internal/engine"
	"tlcache/internal/state"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/snapshot"
	"tlcache/internal/storage/rows"
)

// An Access is what an operation needs of the state. Each method of [Session] that needs
// any names it in its comment.
type Access uint8

// The kinds of access.
const (
	// NoAccess takes no lock.
	NoAccess Access = iota
	// Read shares the lock. The result depends on every earlier write.
	Read
	// ReadTimeline shares the lock. The operation determines which writes its result
	// depends on, so that most pages wait for no log sync.
	ReadTimeline
	// WriteCache holds the lock exclusively, and changes only caches.
	WriteCache
	// Write holds the lock exclusively, and may append to the log.
	Write
)

// A Session runs one client's operations, in batches that share the state lock and one
// wait for the log. It is not safe for concurrent use. A batch is:
//
//	s.Begin(ctx)
//	for each operation: s.Run(access, getKeys, operation), s.YieldIfSlow()
//	s.Commit()
//
// Results may be revealed only after Commit returns nil. Slices in a result are borrowed,
// and valid until the next call on the session. [Operation.Call] runs such a batch.
type Session struct {
	*Service
	tx         engine.Tx
	router     *router.Router   // nil outside a cluster
	subscriber *subscriber      // nil until the first subscription
	snapshot   *snapshot.Stream // nil unless a backup or export is in progress

	// These are set between Begin and Commit.
	ctx   context.Context
	state *state.State // nil unless the operation has access
	*scratch
}

// scratch holds the buffers that a session borrows for a batch, so that idle sessions hold none.
type scratch struct {
	reader   feed.Reader
	lookups  rows.LookupBatch
	items    [][]byte
	text     []byte
	booleans []bool
	tweet    Tweet
	details  detailsBuffer
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// maxPooledItems keeps buffers that one huge request has grown out of scratchPool.
const maxPooledItems = 1 << 16

// NewSession returns a session, which must be closed.
func (s *Service) NewSession() *Session {
	session := &Session{Service: s, tx: s.cfg.Engine.Begin()}
	session.tx.OnAbort = session.releaseScratch
	if s.cfg.Cluster != nil {
		session.router = router.New(s.cfg.Cluster, &session.tx)
	}
	return session
}

// Router returns the router of this session's requests, or nil outside a cluster.
func (s *Session) Router() *router.Router { return s.router }

// Close ends the session's subscriptions, snapshot and relayed requests.
func (s *Session) Close() {
	if s.router != nil {
		s.router.Close()
	}
	s.CloseSnapshot()
	s.UnsubscribeAll()
	s.tx.Release()
}

// Begin starts a batch. Blocking operations end early when ctx does.
func (s *Session) Begin(ctx context.Context) { s.ctx = ctx }

func (s *Session) acquireScratch() {
	if s.scratch == nil {
		s.scratch = scratchPool.Get().(*scratch)
	}
}

// closeReader unlocks the timeline that an aborted operation has left open.
func (s *Session) closeReader() {
	if s.scratch != nil {
		s.reader.Close()
	}
}

// releaseScratch closes the reader of an aborted operation, and returns the buffers to scratchPool,
// so that sessions that wait for the disk or the log hold none.
func (s *Session) releaseScratch() {
	if s.scratch == nil {
		return
	}
	if s.reader.Close(); cap(s.items)+cap(s.booleans) < maxPooledItems {
		scratchPool.Put(s.scratch)
	}
	s.scratch = nil
}

// Commit ends a batch, and returns once every write that its results depend on is durable.
// After an error the outcome of the batch's writes is unknown.
func (s *Session) Commit() error {
	s.releaseScratch()
	s.ctx, s.state = nil, nil
	return s.tx.Finish()
}

// AbortAfterPanic releases the locks of a batch that has panicked with cause. If a write may
// be incomplete, the engine fails.
func (s *Session) AbortAfterPanic(cause any) {
	s.releaseScratch()
	s.tx.AbortAfterPanic(cause)
}

// Lock takes the lock that access needs, unless the batch holds it already. It is for methods that
// look up no row, such as those that prefetch. All others need Run.
func (s *Session) Lock(access Access) {
	switch s.acquireScratch(); access {
	case NoAccess:
		s.state = nil
	case Read:
		s.state = s.tx.Read()
	case ReadTimeline:
		s.state = s.tx.ReadUntracked()
	case WriteCache, Write:
		s.state = s.tx.Write()
	}
}

// CheckGrowth returns an error if there is no memory for a write that adds itemCount items.
// It needs no access.
func (s *Session) CheckGrowth(itemCount int) error { return s.tx.CheckGrowth(itemCount) }
