package cluster

import (
	"context"
	"sync"
	"time"

	"tlcache/durable/stream"
)

// A term is one period during which this node is the writer.
type term struct {
	writer *stream.Writer
	cancel context.CancelFunc
	tasks  sync.WaitGroup
}

// A Term identifies a term. The zero Term means that the node is not the writer.
type Term struct{ term *term }

// Term returns the current term.
func (n *Node) Term() Term { return Term{n.term.Load()} }

// campaign claims the log if its writer has resigned or lost its lease. The log
// accepts only one claim, so nodes need not agree on which of them makes it.
func (n *Node) campaign() {
	head, v := n.tail.Head(), n.View()
	vacant := head.Writer == 0 || v.isStable && time.Since(v.updatedAt) < n.Lease/2 && v.Member(head.Writer) == nil
	// A writer that has only just started may not be in the view yet.
	if head.Writer != n.observedWriter.run {
		n.observedWriter.run, n.observedWriter.since = head.Writer, time.Now()
	}
	known := head.Writer == 0 || v.updatedAt.After(n.observedWriter.since.Add(n.Lease/2))
	if vacant && known && head.Writer != n.run && v.Member(n.run) != nil && !n.leaving.Load() && v.checkFormats() == nil {
		_ = n.log.Claim(n.ctx, head, n.run) // applyAppend observes the outcome
	}
}

// applyAppend is called with each append to the log.
func (n *Node) applyAppend(head stream.Head, data []byte) error {
	changed := n.writer.Load() != head.Writer
	switch {
	case head.Writer == n.run && changed:
		n.startTerm(head)
	case head.Writer == n.run, head.Position < n.openedAt:
	default:
		if n.term.Load() != nil {
			n.engine.BecomeFollower()
			n.endTerm()
		}
		if err := n.engine.ApplyReplicated(head.Position, data); err != nil {
			return err
		}
	}
	if changed {
		n.writer.Store(head.Writer)
		n.changes.notify()
	}
	return nil
}

func (n *Node) startTerm(head stream.Head) {
	ctx, cancel := context.WithCancel(n.ctx)
	t := &term{writer: n.log.Writer(head, func(err error) { n.health.report(checkAppend, err) }), cancel: cancel}
	n.appender.Store(t.writer)
	_ = n.engine.BecomeWriter() // an error fails the engine, which stops the node
	t.tasks.Go(func() { n.archive.Run(ctx, n.log) })
	t.tasks.Go(func() { n.publishEvents(ctx) })
	t.tasks.Go(func() { n.expireEvents(ctx) })
	t.tasks.Go(func() { n.trimLog(ctx, t.writer) })
	n.term.Store(t)
	n.Log.Info("became the writer", "position", head.Position)
}

func (n *Node) endTerm() {
	if t := n.term.Swap(nil); t != nil {
		t.cancel()
		t.tasks.Wait()
		n.health.clear(checkEvents, checkEventExpiry, checkTrim)
		n.Log.Info("no longer the writer")
	}
}

// resign waits for the writes in flight, and then releases the writer role.
func (n *Node) resign(ctx context.Context) error {
	t := n.term.Load()
	if t == nil {
		return nil
	}
	tx := n.engine.Begin()
	tx.DependOn(n.engine.BecomeFollower())
	if err := tx.Finish(); err != nil {
		return err
	}
	return t.writer.Resign(ctx)
}

// Append implements engine.Log.
func (n *Node) Append(_ uint64, data []byte) error { return n.appender.Load().Append(n.ctx, data) }

// OpenWriterLink returns a link to the writer, or nil if this node is the writer. It waits
// up to Timeout for a writer.
func (n *Node) OpenWriterLink(resp3 bool) (link *Link, err error) {
	isWriter := func() bool { return n.term.Load() != nil && !n.leaving.Load() }
	if isWriter() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(n.ctx, n.Timeout)
	defer cancel()
	found := n.changes.await(ctx, func() bool {
		if m := n.Writer(); link == nil && m != nil && m.peer != nil && ctx.Err() == nil {
			link, _ = m.peer.Open(resp3) // retried at the next heartbeat
		}
		return link != nil || isWriter()
	})
	if !found {
		return nil, ErrUnavailable
	}
	return link, nil
}
