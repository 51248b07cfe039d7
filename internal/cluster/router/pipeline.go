package router

import (
	"context"

	"tlcache/internal/cluster"
	"tlcache/protocol"
	"tlcache/server"
)

// A Route specifies where a request must run.
type Route uint8

// The routes. Consecutive requests with a route from DataRead on form a batch, which shares one
// barrier or one round trip. A batch with a DataWrite runs on the writer. Other requests run alone.
const (
	// Local reveals no data, and so needs no quorum.
	Local Route = iota
	// LocalAfterBarrier is Local, but reflects earlier writes if the cluster is healthy.
	LocalAfterBarrier
	// Read runs on this node, after a barrier.
	Read
	// Write runs on the writer.
	Write
	// Broadcast runs on every node, and the replies are added up.
	Broadcast

	// DataRead has the same reply on every node that is up to date.
	DataRead
	// TimelineRead is a DataRead of the timeline that its first argument names.
	TimelineRead
	// DataWrite may append to the log.
	DataWrite
)

// An Executor is the RESP session whose pipeline is routed.
type Executor interface {
	// Classify returns the route of request in the session's current state, and whether the
	// request may block.
	Classify(request protocol.Request, isRESP3 bool) (route Route, mayBlock bool)
	// ExecuteLocally runs a prefix of requests on this node, and returns its length. After an
	// error, the replies must not be sent. If withMessages, queued messages precede the replies.
	ExecuteLocally(ctx context.Context, requests []protocol.Request, out *protocol.Writer, withMessages bool) (done int, err error)
	// Reject replies to each request with err, and discards the open transaction. A read gets
	// cluster.ErrUnavailable instead of ErrOutcomeUnknown.
	Reject(requests []protocol.Request, err error, out *protocol.Writer)
	// TakeTransaction ends the open transaction, and returns its requests from MULTI on.
	TakeTransaction() []protocol.Request
	// HasSubscriber reports whether messages may be among the replies. They cannot be sent again,
	// so a session that loses its replies is disconnected.
	HasSubscriber() bool
	// HasQuit reports whether the client has asked to disconnect.
	HasQuit() bool
	// Disconnect writes the last reply of a session that has lost its replies, and returns the
	// error that closes the connection.
	Disconnect(out *protocol.Writer) error
}

// A pipeline is one call of RoutePipeline.
type pipeline struct {
	*Router
	ctx      context.Context
	executor Executor
	out      *protocol.Writer
}

// RoutePipeline implements server.Session.Execute for a node of a cluster.
func (r *Router) RoutePipeline(ctx context.Context, executor Executor, requests []protocol.Request, out *protocol.Writer) (done int, err error) {
	p := pipeline{r, ctx, executor, out}
	for flushAt := len(out.Buf) + server.FlushBytes; done < len(requests) && len(out.Buf) < flushAt && err == nil; {
		if _, mayBlock := executor.Classify(requests[done], out.RESP3); mayBlock && done > 0 {
			break // earlier replies need not wait for it
		}
		var count int
		if len(r.relay.targets) > 0 {
			count, err = p.collectReplies(requests[done:], flushAt)
		} else {
			count, err = p.startBatch(requests[done:])
		}
		done += count
	}
	return done, err
}

func (p pipeline) getRoute(request protocol.Request) Route {
	route, _ := p.executor.Classify(request, p.out.RESP3)
	if route == Broadcast && p.IsPeer {
		return Read
	}
	return route
}

// startBatch runs a prefix of requests, or sends it to other nodes for collectReplies.
func (p pipeline) startBatch(requests []protocol.Request) (done int, err error) {
	switch route := p.getRoute(requests[0]); route {
	case Local, LocalAfterBarrier:
		if route == LocalAfterBarrier && p.node.IsAvailable() {
			_ = p.node.AwaitBarrier()
		}
		return p.runLocal(requests[:1])
	case Read:
		return p.runRead(requests[:1])
	case Write:
		return p.runWrite(requests[:1])
	case Broadcast:
		return p.broadcast(requests[0])
	case DataRead, TimelineRead, DataWrite:
	}
	count, hasWrite := 0, false
	for ; count < len(requests); count++ {
		route := p.getRoute(requests[count])
		if route < DataRead {
			break
		}
		hasWrite = hasWrite || route == DataWrite
	}
	switch batch := requests[:count]; {
	case hasWrite:
		return p.runWrite(batch)
	case p.sendToOwners(batch):
		return 0, nil
	default:
		return p.runRead(batch)
	}
}

func (p pipeline) runLocal(requests []protocol.Request) (done int, err error) {
	start := len(p.out.Buf)
	done, err = p.executor.ExecuteLocally(p.ctx, requests, p.out, true)
	switch hasQuit := p.executor.HasQuit(); {
	case err != nil && (hasQuit || p.executor.HasSubscriber()):
		p.out.Buf = p.out.Buf[:start]
		return done, p.executor.Disconnect(p.out)
	case hasQuit:
		return done, server.ErrQuit
	}
	return done, nil
}

func (p pipeline) runRead(requests []protocol.Request) (done int, err error) {
	if p.node.AwaitBarrier() != nil {
		return p.reject(requests, cluster.ErrUnavailable), nil
	}
	return p.runChecked(requests, false, true)
}

func (p pipeline) runWrite(requests []protocol.Request) (done int, err error) {
	link, err := p.node.OpenWriterLink(p.out.RESP3)
	switch {
	case err != nil:
		return p.reject(requests, cluster.ErrUnavailable), nil
	case link != nil:
		p.sendToWriter(link, requests)
		return 0, nil
	}
	return p.runChecked(requests, true, true)
}

// runChecked runs requests on this node, and replaces their replies with errors if the log does
// not confirm them.
func (p pipeline) runChecked(requests []protocol.Request, isWrite, withMessages bool) (done int, err error) {
	start := len(p.out.Buf)
	err = p.runConfirmed(isWrite, func() (err error) {
		done, err = p.executor.ExecuteLocally(p.ctx, requests, p.out, withMessages)
		return err
	})
	if err == nil {
		return done, nil
	}
	p.out.Buf = p.out.Buf[:start]
	if withMessages && p.executor.HasSubscriber() {
		return done, p.executor.Disconnect(p.out)
	}
	return p.reject(requests[:done], err), nil
}

func (p pipeline) reject(requests []protocol.Request, err error) (done int) {
	p.executor.Reject(requests, err, p.out)
	return len(requests)
}
