// Package resp is the RESP transport. It dispatches a connection's requests through the command
// table, and implements the commands that concern a connection or the server. The data commands
// are in package command, and the sockets in package server.
package resp

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/service"
	"tlcache/internal/storage/rows"
	"tlcache/internal/telemetry/latency"
	"tlcache/internal/telemetry/metrics"
	"tlcache/protocol"
	"tlcache/server"
)

// Config holds the dependencies of a Handler.
type Config struct {
	Service  *service.Service
	Password string // "" for none
	Version  string
	Addr     net.Addr
	// Settings are the names and values that CONFIG GET shows besides the stored settings.
	Settings map[string]string

	// The following fields are for INFO.

	// Info holds additional sections. One replaces a built-in section of the same name.
	Info        []metrics.Section
	Connections func() server.Stats
	DiskBytes   func() uint64
	SyncTimes   *latency.Histogram
}

// A Handler is the state that all RESP sessions share.
type Handler struct {
	Config
	table     *command.Table
	startedAt time.Time
	clients   clientRegistry

	queuedBytes atomic.Int64 // of all transactions, beyond freeQueuedBytes each
}

// NewHandler returns a Handler.
func NewHandler(cfg Config) *Handler {
	return &Handler{Config: cfg, table: command.NewTable(ListFamilies(), &cfg.Service.Commands), startedAt: time.Now()}
}

// A Session runs one connection's commands. It implements server.Session.
type Session struct {
	*Handler
	conn        command.Conn
	backend     *service.Session
	client      client
	transaction *transaction // nil outside MULTI
	authTimer   *time.Timer  // nil unless the client must authenticate
	hasQuit     bool
	publisher   publisher

	// These are set during executeBatch.
	out  *protocol.Writer
	call *command.Call
	*scratch
}

// scratch holds the buffers that a session borrows for a batch, so that idle sessions hold none.
type scratch struct {
	meter      meter
	prefetched [service.MaxPrefetchBatch]protocol.Request
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// Open starts the session of conn.
func (h *Handler) Open(conn command.Conn) *Session {
	s := &Session{Handler: h, conn: conn, backend: h.Service.NewSession()}
	s.register()
	s.requireAuthentication()
	return s
}

// Close ends the session's transaction, subscriptions and snapshot.
func (s *Session) Close() {
	s.markAuthenticated()
	s.endTransaction()
	s.backend.Close()
	s.unregister()
}

// Execute runs a prefix of requests, and returns its length once the replies may be sent.
func (s *Session) Execute(ctx context.Context, requests []protocol.Request, out *protocol.Writer) (done int, err error) {
	if s.backend.HasSubscriber() {
		defer func() { err = s.endSubscriberCall(done, err) }()
	}
	if r := s.backend.Router(); r != nil && len(requests) > 0 {
		return r.RoutePipeline(ctx, (*clusterExecutor)(s), requests, out)
	}
	start := len(out.Buf)
	switch done, err = s.executeBatch(ctx, requests, out, true); {
	case err != nil:
		out.Buf = out.Buf[:start]
		return done, s.disconnect(out)
	case s.hasQuit:
		return done, server.ErrQuit
	}
	return done, nil
}

// minYieldingTime is how long a batch runs before it starts to check whether to let other clients in.
const minYieldingTime = 500 * time.Microsecond

// executeBatch runs a prefix of requests on this node. If withMessages, it first writes queued
// messages. After an error the output must not be sent.
func (s *Session) executeBatch(ctx context.Context, requests []protocol.Request, out *protocol.Writer, withMessages bool) (done int, err error) {
	s.backend.Begin(ctx)
	s.out, s.scratch = out, scratchPool.Get().(*scratch)
	s.call = command.AcquireCall(command.Env{Context: ctx, Service: s.backend, Conn: s.conn, Out: out, Client: s})
	start := len(out.Buf)
	defer func() {
		if cause := recover(); cause != nil {
			s.backend.AbortAfterPanic(cause)
			out.Buf = out.Buf[:start]
			panic(cause)
		}
	}()

	mayRun := s.awaitAnnouncer(ctx, len(requests) > 0, withMessages)
	s.startMeter()
	var spec *command.Spec
	for prefetchedUpTo := 0; mayRun && done < len(requests) && !s.hasQuit && len(out.Buf) < start+server.FlushBytes; done++ {
		if spec == nil || spec.NameArgumentCount > 1 || spec.Subcommands != nil || !bytes.Equal(requests[done][0], requests[done-1][0]) {
			spec = s.table.Resolve(requests[done])
		}
		if spec != nil && spec.Flags&command.Blocks != 0 && done > 0 {
			break // earlier replies need not wait for it
		}
		if s.publisher.hasAnnounced && s.mustAwaitAnnouncer(spec) {
			break
		}
		if spec != nil && spec.Prefetch != nil && done >= prefetchedUpTo && s.isAuthenticated() {
			prefetchedUpTo = done + s.prefetch(spec, requests[done:])
		}
		s.dispatch(spec, requests[done])
		if done >= s.meter.intervalLast {
			if s.endInterval(requests[:done+1]); s.meter.busyTime > minYieldingTime {
				s.backend.YieldIfDue()
			}
		}
	}
	s.stopMeter(requests[:done])
	s.call.Release()
	scratchPool.Put(s.scratch)
	s.out, s.call, s.scratch = nil, nil, nil
	return done, s.backend.Commit()
}

// prefetch prepares to run requests[0] and the requests of the same command that follow it
// closely. It returns how many requests it has covered.
func (s *Session) prefetch(spec *command.Spec, requests []protocol.Request) int {
	requests = requests[:min(len(requests), service.MaxPrefetchBatch)]
	batch := s.prefetched[:0]
	for _, request := range requests {
		if bytes.Equal(request[0], requests[0][0]) && spec.AcceptsArity(len(request)) {
			batch = append(batch, request)
		}
	}
	if len(batch) >= service.MinPrefetchBatch && s.transaction == nil {
		s.backend.Lock(spec.Access)
		spec.Prefetch(s.call, batch)
	}
	return len(requests)
}

// dispatch rejects, queues or runs a request. spec is nil for an unknown command.
func (s *Session) dispatch(spec *command.Spec, request protocol.Request) {
	switch err := s.checkRequest(spec, request); {
	case err != nil:
		if s.transaction != nil {
			s.transaction.isAborted = true
		}
		if spec != nil {
			spec.Counters.Rejected.Add(1)
		}
		command.WriteError(s.out, err)
	case s.transaction != nil && spec.Flags&command.NeverQueued == 0:
		s.enqueue(spec, request)
	default:
		s.runCommand(spec, request)
	}
}

// checkRequest makes the checks that precede running or queueing a command.
func (s *Session) checkRequest(spec *command.Spec, request protocol.Request) error {
	switch {
	case !s.isAuthenticated() && (spec == nil || spec.Flags&command.NoAuth == 0):
		return errNoAuth
	case spec == nil:
		return newUnknownCommandError(request[0])
	case spec.Subcommands != nil && len(request) > 1:
		return service.Invalidf("unknown subcommand %s. Try %s HELP.", service.Quote(request[1]), spec.Name)
	case !spec.AcceptsArity(len(request)):
		return command.NewArityError(spec.RedisName())
	case s.transaction != nil && spec.Flags&command.NotInMulti != 0:
		return service.Invalidf("%s is not allowed inside MULTI", spec.Name)
	case s.transaction != nil && spec.Flags&command.OfConnection != 0 && s.Service.Cluster() != nil:
		return service.Invalidf("%s is not allowed inside MULTI in a cluster", spec.Name)
	case s.client.willCacheReply && spec.Flags&command.NeverQueued == 0:
		s.client.willCacheReply = false
		return errNoCaching
	case spec.Flags&command.WhileSubscribed == 0 && s.isSubscribedInRESP2(s.out.RESP3):
		return service.Invalidf("Can't execute '%s': only SUBSCRIBE / UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context",
			spec.RedisName())
	case spec.Flags&command.Grows != 0:
		return s.backend.CheckGrowth(len(request))
	}
	return nil
}

// runCommand writes the reply of a request that checkRequest has accepted.
func (s *Session) runCommand(spec *command.Spec, request protocol.Request) {
	start := len(s.out.Buf)
	s.countCall(spec)
	miss, err := s.tryCommand(spec, request)
	if miss != nil {
		err = s.backend.RetryOperation(miss, spec.Access, func() [][]byte { return spec.Keys.Extract(request) }, func() error {
			s.out.Buf = s.out.Buf[:start]
			return s.callHandler(spec, request)
		})
	}
	if err != nil {
		spec.Counters.Failed.Add(1)
		s.out.Buf = s.out.Buf[:start]
		command.WriteError(s.out, err)
	}
	s.backend.YieldIfSlow()
}

// tryCommand makes the first attempt at a command, and returns the miss that aborted it, if any.
func (s *Session) tryCommand(spec *command.Spec, request protocol.Request) (miss *rows.Miss, err error) {
	isComplete := false
	defer func() {
		if !isComplete {
			miss = rows.ToMiss(recover())
		}
	}()
	if err = s.backend.StartOperation(spec.Access, func() [][]byte { return spec.Keys.Extract(request) }); err == nil {
		err = s.callHandler(spec, request)
	}
	s.backend.FinishOperation(spec.Access)
	isComplete = true
	return nil, err
}

func (s *Session) callHandler(spec *command.Spec, request protocol.Request) error {
	if spec.Access == service.Read && spec.IsData() {
		itemCount := len(request)
		for _, argument := range request {
			itemCount += len(argument) >> 10 // hashing a KiB costs about as much as a lookup
		}
		s.backend.RequireReadViewFor(itemCount)
	}
	s.call.Reset(request[spec.NameArgumentCount:])
	if spec.Access == service.Write && s.backend.HasChannels() {
		return s.callChargedHandler(spec)
	}
	return spec.Run(s.call)
}
