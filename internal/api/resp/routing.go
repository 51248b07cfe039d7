package resp

import (
	"context"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/cluster"
	"tlcache/internal/cluster/router"
	"tlcache/internal/service"
	"tlcache/protocol"
	"tlcache/server"
)

// A clusterExecutor is a Session as a router.Executor.
type clusterExecutor Session

func (e *clusterExecutor) Classify(request protocol.Request, isRESP3 bool) (route router.Route, mayBlock bool) {
	spec := e.table.Resolve(request)
	if spec == nil {
		return router.Local, false
	}
	return (*Session)(e).getRoute(spec, request, isRESP3), spec.Flags&command.Blocks != 0
}

func (s *Session) getRoute(spec *command.Spec, request protocol.Request, isRESP3 bool) router.Route {
	switch t := s.transaction; {
	case !s.isAuthenticated() || s.isSubscribedInRESP2(isRESP3) && spec.Flags&command.WhileSubscribed == 0:
		return router.Local // to be rejected
	case t != nil && spec.Name == "EXEC" && len(request) == 1 && !t.isAborted:
		if t.hasWrites() {
			return router.Write
		}
		return router.Read
	case t != nil || s.client.willCacheReply:
		return router.Local // to be queued or rejected
	case spec.Flags&command.Broadcast != 0 && spec.AcceptsArity(len(request)):
		return router.Broadcast
	case spec.Flags&(command.AfterBarrier|command.Broadcast) != 0:
		return router.Read
	case !spec.IsData() && (s.backend.HasSubscriber() || spec.Flags&command.OfNode != 0):
		return router.LocalAfterBarrier // so that metrics and messages reflect earlier writes
	case !spec.IsData():
		return router.Local
	case spec.IsWrite():
		return router.DataWrite
	case spec.Access == service.ReadTimeline:
		return router.TimelineRead
	}
	return router.DataRead
}

func (e *clusterExecutor) ExecuteLocally(ctx context.Context, requests []protocol.Request, out *protocol.Writer, withMessages bool) (int, error) {
	return (*Session)(e).executeBatch(ctx, requests, out, withMessages)
}

func (e *clusterExecutor) Reject(requests []protocol.Request, err error, out *protocol.Writer) {
	for _, request := range requests {
		spec := e.table.Resolve(request)
		if spec.Counters.Rejected.Add(1); spec.IsWrite() || spec.Name == "EXEC" {
			command.WriteError(out, err)
		} else {
			command.WriteError(out, cluster.ErrUnavailable)
		}
	}
	(*Session)(e).endTransaction()
}

func (e *clusterExecutor) TakeTransaction() (requests []protocol.Request) {
	if e.transaction == nil {
		return nil
	}
	requests = append(requests, protocol.Request{[]byte("MULTI")})
	for _, queued := range e.transaction.commands {
		requests = append(requests, queued.request)
	}
	(*Session)(e).endTransaction()
	return requests
}

func (e *clusterExecutor) HasSubscriber() bool { return e.backend.HasSubscriber() }

func (e *clusterExecutor) HasQuit() bool { return e.hasQuit }

func (e *clusterExecutor) Disconnect(out *protocol.Writer) error {
	return (*Session)(e).disconnect(out)
}

// disconnect writes the last reply of a session whose batch could not be committed, and returns
// the error that closes its connection.
func (s *Session) disconnect(out *protocol.Writer) error {
	if s.Service.Cluster() != nil {
		command.WriteError(out, router.ErrOutcomeUnknown)
	} else {
		out.WriteError("INTERNAL the server is stopping after a storage failure; unacknowledged writes may or may not have happened")
	}
	return server.ErrQuit
}
