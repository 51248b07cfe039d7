package httpapi

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"tlcache/internal/service"
	"tlcache/internal/state/tweets"
)

// queueTimeout is how long an operation may wait for others to finish.
const queueTimeout = 2 * time.Second

// A response is a successful result of the JSON API.
type response struct {
	status int
	body   any
}

// newAPIRoute returns a route of the JSON API, which is traced and timed.
func (s *Server) newAPIRoute(method, path string, handle func(*http.Request) (response, error)) route {
	name := method + " " + path
	return route{method: method, path: path, handle: func(w http.ResponseWriter, r *http.Request) {
		start, endSpan := time.Now(), func(int) {}
		if s.cfg.Tracer != nil {
			var ctx context.Context
			ctx, endSpan = s.cfg.Tracer.StartRequest(r, path)
			r = r.WithContext(ctx)
		}
		result, err := handle(r)
		if err != nil {
			result.status = writeError(w, err)
		} else {
			writeJSON(w, result.status, result.body)
		}
		endSpan(result.status)
		s.durations.WithLabelValues(name, strconv.Itoa(result.status)).Observe(time.Since(start).Seconds())
	}}
}

// callOperation runs op for the connection of r, within the limits on running operations.
// textCount is the most tweet texts that the result can hold.
func callOperation[Request, Result any](
	s *Server, r *http.Request, op *service.Operation[Request, Result], request *Request, textCount int,
) (result Result, err error) {
	conn := getConn(r.Context())
	if err := s.conns.startRunning(conn); err != nil {
		return result, err
	}
	defer s.conns.finishRunning(conn)

	// The request's context also ends when a client has only finished sending.
	ctx := context.WithoutCancel(r.Context())
	queueCtx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	worstBytes := min(int64(max(textCount, 1))*tweets.MaxTextBytes, s.cfg.BufferBytes)
	if s.resultBytes.Acquire(queueCtx, worstBytes) != nil {
		return result, newBusyError("the request waited for the limit of %v behind other HTTP requests", queueTimeout)
	}
	defer s.resultBytes.Release(worstBytes)

	if conn.session == nil {
		conn.session = s.cfg.Service.NewSession()
	}
	return op.Call(ctx, conn.session, request)
}

// retainBytes charges the connection of r for size bytes, until its request ends.
func (s *Server) retainBytes(r *http.Request, size int) error {
	return s.conns.retainBytes(getConn(r.Context()), int64(size))
}
