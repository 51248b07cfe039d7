package resp

import (
	"bytes"
	"slices"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/service"
)

// An execution runs the commands of one EXEC, as a service.Transaction. Their replies are appended
// to the session's output as they finish, and put in order at the end.
type execution struct {
	*Session
	commands []queuedCommand
	replies  []queuedReply
	// start and end delimit the finished replies in the output. An aborted command leaves bytes after end.
	start, end int
	wasRESP3   bool // at the start
	// protocolChanges holds the indexes of the HELLO commands that switched the protocol, ascending.
	protocolChanges []int
}

type queuedReply struct {
	start, end int // in the output
	hasFailed  bool
	// kept is the reply of a command that needs no access, which later attempts do not run again.
	kept []byte
}

// runTransaction writes the reply of EXEC.
func (s *Session) runTransaction(t *transaction) error {
	var demand service.Demand
	for _, c := range t.commands {
		c.spec.AddDemand(&demand, c.request)
	}
	s.out.WriteArrayHeader(len(t.commands))
	e := &execution{Session: s, commands: t.commands, replies: make([]queuedReply, len(t.commands)), start: len(s.out.Buf), wasRESP3: s.out.RESP3}
	err := s.backend.RunTransaction(&demand, e)
	if err != nil {
		s.out.RESP3 = e.wasRESP3
		return err
	}
	e.selectProtocol(len(e.commands))
	e.sortReplies()
	for i, c := range t.commands {
		if s.countCall(c.spec); e.replies[i].hasFailed {
			c.spec.Counters.Failed.Add(1)
		}
	}
	return nil
}

func (e *execution) Len() int { return len(e.commands) }

func (e *execution) GetAccess(index int) (service.Access, bool) {
	spec := e.commands[index].spec
	return spec.Access, spec.IsData()
}

func (e *execution) GetKeys(index int) [][]byte {
	return e.commands[index].spec.Keys.Extract(e.commands[index].request)
}

func (e *execution) Restart() {
	e.end = e.start
	for i := range e.replies {
		e.replies[i].start = -1
	}
}

func (e *execution) Run(index int) error {
	c := e.commands[index]
	e.out.Buf = e.out.Buf[:e.end]
	if e.selectProtocol(index); !c.spec.IsExclusive() {
		if err := e.call.CheckReplySize(); err != nil {
			return err
		}
	}
	return e.callHandler(c.spec, c.request)
}

func (e *execution) SetResult(index int, err error) {
	reply := &e.replies[index]
	if reply.hasFailed = err != nil; reply.hasFailed {
		e.out.Buf = e.out.Buf[:e.end]
		command.WriteError(e.out, err)
	}
	reply.start, reply.end, e.end = e.end, len(e.out.Buf), len(e.out.Buf)
	if e.commands[index].spec.Access == service.NoAccess {
		reply.kept = bytes.Clone(e.out.Buf[reply.start:])
		if e.out.RESP3 != e.getProtocol(index) {
			e.protocolChanges = append(e.protocolChanges, index)
		}
	}
}

// getProtocol reports whether the command at index replies in RESP3.
func (e *execution) getProtocol(index int) (isRESP3 bool) {
	changeCount, _ := slices.BinarySearch(e.protocolChanges, index)
	return e.wasRESP3 != (changeCount%2 == 1)
}

func (e *execution) selectProtocol(index int) { e.out.RESP3 = e.getProtocol(index) }

// sortReplies leaves exactly the replies in the output, in the order of their commands.
func (e *execution) sortReplies() {
	end, inPlaceCount := e.start, 0
	for _, reply := range e.replies {
		if reply.start != end {
			break
		}
		end, inPlaceCount = reply.end, inPlaceCount+1
	}
	moved := make([][]byte, 0, len(e.replies)-inPlaceCount)
	for _, reply := range e.replies[inPlaceCount:] {
		if reply.kept == nil {
			reply.kept = e.out.Buf[reply.start:reply.end]
		}
		moved = append(moved, reply.kept)
	}
	e.out.Buf = append(e.out.Buf[:end], bytes.Join(moved, nil)...)
}
