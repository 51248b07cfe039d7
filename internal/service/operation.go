package service

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"tlcache/internal/cluster/router"
	"tlcache/internal/state/pubsub"
)

// An Operation is a call that forms a batch of its own. Its request and result own their
// memory and can be encoded as JSON, so in a cluster it can run on another node.
type Operation[Request, Result any] struct {
	// name is that of the equivalent command, under which calls are counted.
	name   string
	access Access
	// grows indicates that the operation is rejected while memory is exhausted.
	grows bool
	// getKey, unless nil, returns the key of the timeline that the operation reads.
	getKey func(*Request) []byte
	run    func(*Session, *Request) (Result, error)
}

// A remoteOperation is an Operation of any types, as the node that receives it sees it.
type remoteOperation interface {
	serve(ctx context.Context, s *Session, request []byte) (response []byte, err error)
}

var remoteOperations = map[string]remoteOperation{}

func register[Request, Result any](op *Operation[Request, Result]) *Operation[Request, Result] {
	remoteOperations[op.name] = op
	return op
}

// A response is the outcome of an operation that ran on another node.
type response[Result any] struct {
	Result Result
	Error  []byte // the text of an Error
}

// jsonOptions keep a nil slice distinct from an empty one, such as the empty key.
var jsonOptions = json.FormatNilSliceAsNull(true)

const errCommitFailed = Error("UNKNOWN the server could not finish; a write may or may not have happened")

// Call runs the operation on the appropriate node, and returns once its result may be revealed.
// s must not be in a batch.
func (op *Operation[Request, Result]) Call(ctx context.Context, s *Session, request *Request) (Result, error) {
	var result, zero Result
	var resultErr error
	runLocally := func() error {
		var publisher pubsub.Publisher
		result, resultErr = op.runInBatch(ctx, s, request, &publisher)
		err := s.Commit()
		s.Hub().AwaitAdmission(&publisher)
		return err
	}
	if s.router == nil {
		if runLocally() != nil {
			return zero, errCommitFailed
		}
		return result, resultErr
	}
	call := router.Call{
		Name: op.name, IsWrite: op.access == Write, RunLocally: runLocally,
		Encode: func() ([]byte, error) { return json.Marshal(request, jsonOptions) },
	}
	if op.getKey != nil {
		call.Key, call.HasKey = op.getKey(request), true
	}
	switch encoded, err := s.router.RouteCall(ctx, call); {
	case err != nil:
		s.Commands.Get(op.name).Rejected.Add(1)
		return zero, err
	case encoded != nil:
		return decodeResponse[Result](encoded)
	}
	return result, resultErr
}

// runInBatch begins a batch and runs the operation in it. It charges its announcements to publisher.
func (op *Operation[Request, Result]) runInBatch(ctx context.Context, s *Session, request *Request, publisher *pubsub.Publisher) (result Result, err error) {
	s.Begin(ctx)
	defer func() {
		if cause := recover(); cause != nil {
			s.AbortAfterPanic(cause)
			panic(cause)
		}
	}()
	counters, start := s.Commands.Get(op.name), time.Now()
	if err := s.CheckGrowth(1); op.grows && err != nil {
		counters.Rejected.Add(1)
		return result, err
	}
	var keys [][]byte
	if op.getKey != nil {
		keys = [][]byte{op.getKey(request)}
	}
	err = s.Run(op.access, func() [][]byte { return keys }, func() (err error) {
		if op.access == Write {
			start := s.AnnouncementOffset()
			defer func() { s.Hub().Charge(publisher, start, s.AnnouncementOffset()) }()
		}
		result, err = op.run(s, request)
		return err
	})
	if err != nil {
		counters.Failed.Add(1)
	}
	s.Commands.RecordCall(counters, time.Since(start), keys)
	return result, err
}

func decodeResponse[Result any](encoded []byte) (Result, error) {
	var r response[Result]
	if err := json.Unmarshal(encoded, &r); err != nil {
		return r.Result, fmt.Errorf("decode the response of another node: %w", err)
	}
	if r.Error != nil {
		return r.Result, Error(r.Error)
	}
	return r.Result, nil
}

func (op *Operation[Request, Result]) serve(ctx context.Context, s *Session, encoded []byte) ([]byte, error) {
	var request Request
	if err := json.Unmarshal(encoded, &request); err != nil {
		return nil, Invalidf("malformed request for operation %s", op.name)
	}
	var r response[Result]
	var err error
	if r.Result, err = op.Call(ctx, s, &request); err != nil {
		r.Error = []byte(ToError(err))
	}
	return json.Marshal(&r, jsonOptions)
}

// ServeCall runs an operation that another node of the cluster has routed to this one, and
// returns its encoded response.
func (s *Service) ServeCall(ctx context.Context, name string, request []byte) ([]byte, error) {
	op, ok := remoteOperations[name]
	if !ok {
		return nil, Invalidf("unknown operation %s", Quote([]byte(name)))
	}
	session := s.NewSession()
	defer session.Close()
	session.router.IsPeer = true
	return op.serve(ctx, session, request)
}
