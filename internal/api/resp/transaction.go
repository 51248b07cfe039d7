package resp

import (
	"bytes"
	"slices"
	"strings"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/service"
	"tlcache/protocol"
)

func transactionCommands() []command.Spec {
	return []command.Spec{
		{
			Name: "MULTI", Arity: 1, Flags: command.NeverQueued,
			Summary: "Starts queueing commands for EXEC.",
			Reply:   "OK.",
			Run:     withSession((*Session).beginTransaction),
		},
		{
			// It checks its own arity, since a rejected EXEC still ends the transaction.
			Name: "EXEC", Arity: -1, Flags: command.NeverQueued,
			Summary: "Runs the queued commands in isolation. They survive a crash together or not at all.",
			Reply:   "An array of their replies; EXECABORT if one could not be queued.",
			Run:     withSession((*Session).executeTransaction),
		},
		{
			Name: "DISCARD", Arity: 1, Flags: command.NeverQueued,
			Summary: "Drops the queued commands.",
			Reply:   "OK.",
			Run:     withSession((*Session).discardTransaction),
		},
	}
}

// A transaction is the commands queued since MULTI.
type transaction struct {
	commands  []queuedCommand
	bytes     int64
	isAborted bool // a command was rejected, so none may run
}

type queuedCommand struct {
	spec    *command.Spec
	request protocol.Request
}

const (
	// maxQueuedBytes limits the transactions of all connections together, as does a quarter of
	// the memory budget.
	maxQueuedBytes = 256 << 20
	// freeQueuedBytes of each transaction are exempt from that limit, so that small transactions
	// run even while large ones have reached it.
	freeQueuedBytes = 16 << 10
	// argumentOverheadBytes is counted for each argument beyond its length.
	argumentOverheadBytes = 40
)

func (t *transaction) chargedBytes() int64 { return max(t.bytes-freeQueuedBytes, 0) }

func (t *transaction) hasWrites() bool {
	return slices.ContainsFunc(t.commands, func(c queuedCommand) bool { return c.spec.IsWrite() })
}

func (s *Session) beginTransaction(*command.Args) error {
	if s.transaction != nil {
		return service.Invalidf("MULTI calls can not be nested")
	}
	s.transaction = new(transaction)
	s.out.WriteOK()
	return nil
}

// endTransaction drops the transaction, if there is one, and releases its memory.
func (s *Session) endTransaction() {
	if s.transaction != nil {
		s.queuedBytes.Add(-s.transaction.chargedBytes())
		s.transaction = nil
	}
}

func (s *Session) enqueue(spec *command.Spec, request protocol.Request) {
	if t := s.transaction; !t.isAborted {
		if err := s.chargeQueued(request); err != nil {
			s.endTransaction()
			s.transaction = &transaction{isAborted: true}
			command.WriteError(s.out, err)
			return
		}
		t.commands = append(t.commands, queuedCommand{spec, cloneRequest(request)})
	}
	s.out.WriteSimpleString("QUEUED")
}

// chargeQueued adds request to the size of the transaction, even if it returns an error for
// exceeding the limit.
func (s *Session) chargeQueued(request protocol.Request) error {
	t := s.transaction
	before := t.chargedBytes()
	for _, argument := range request {
		t.bytes += int64(len(argument) + argumentOverheadBytes)
	}
	limit := min(s.Service.MaxMemory()/4, maxQueuedBytes)
	if added := t.chargedBytes() - before; added > 0 && s.queuedBytes.Add(added) > limit {
		return service.Invalidf("the queued commands of all connections may take at most %d bytes; send smaller transactions", limit)
	}
	return nil
}

// cloneRequest copies request in two allocations.
func cloneRequest(request protocol.Request) protocol.Request {
	clone, data := make(protocol.Request, len(request)), bytes.Join(request, nil)
	for i, argument := range request {
		clone[i], data = data[:len(argument):len(argument)], data[len(argument):]
	}
	return clone
}

func (s *Session) executeTransaction(a *command.Args) error {
	t := s.transaction
	defer s.endTransaction()
	switch {
	case a.HasNext():
		return newExecAbortError(command.NewArityError("EXEC"))
	case t == nil:
		return service.Invalidf("EXEC without MULTI")
	case t.isAborted:
		return service.Error("EXECABORT Transaction discarded because of previous errors.")
	}
	if err := s.runTransaction(t); err != nil {
		return newExecAbortError(err)
	}
	return nil
}

func newExecAbortError(cause error) error {
	return service.Error("EXECABORT Transaction discarded because of: " + strings.TrimPrefix(string(service.ToError(cause)), "ERR "))
}

func (s *Session) discardTransaction(*command.Args) error {
	if s.transaction == nil {
		return service.Invalidf("DISCARD without MULTI")
	}
	s.endTransaction()
	s.out.WriteOK()
	return nil
}
