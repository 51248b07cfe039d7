package resp

import (
	"math"
	"time"

	"tlcache/internal/api/resp/command"
)

func fanoutCommands() []command.Spec {
	return []command.Spec{
		{
			Name: "FANOUT.WAIT", Syntax: "[timeout-ms]", Arity: -1, Flags: command.Blocks | command.NotInMulti | command.Broadcast,
			Summary: "Waits until every earlier post's chunks are applied or dead-lettered. No read needs it: it is for tests and benchmarks. With no timeout, or 0, it waits indefinitely.",
			Reply:   "OK, or TIMEOUT.",
			Run:     withSession((*Session).waitForFanout),
		},
		{
			Name: "FANOUT.PAUSE", Arity: 1, Flags: command.Broadcast,
			Summary: "Stops delivering chunks until FANOUT.RESUME or a restart. Reads stay complete.",
			Reply:   "OK.",
			Run:     withSession(func(s *Session, _ *command.Args) error { s.Service.Fanout().Pause(); s.out.WriteOK(); return nil }),
		},
		{
			Name: "FANOUT.RESUME", Arity: 1, Flags: command.Broadcast,
			Summary: "Undoes FANOUT.PAUSE.",
			Reply:   "OK.",
			Run:     withSession(func(s *Session, _ *command.Args) error { s.Service.Fanout().Resume(); s.out.WriteOK(); return nil }),
		},
		{
			Name: "FANOUT.DEAD", Syntax: "[COUNT n]", Arity: -1, Flags: command.Broadcast,
			Summary: "Lists the oldest n dead-lettered chunks, 100 by default.",
			Reply:   "An array of maps of chunk, tweets, attempts, error and at (Unix milliseconds).",
			Run:     withSession((*Session).listDeadLetters),
		},
		{
			Name: "FANOUT.RETRY", Arity: 1, Flags: command.Broadcast,
			Summary: "Requeues the dead-lettered chunks.",
			Reply:   "How many there were.",
			Run: withSession(func(s *Session, _ *command.Args) error {
				s.out.WriteInt(int64(s.Service.Fanout().RetryDeadLetters()))
				return nil
			}),
		},
	}
}

func (s *Session) waitForFanout(a *command.Args) error {
	var timeout time.Duration
	if a.HasNext() {
		timeout = time.Duration(a.ParseNumber("timeout-ms", 0, math.MaxInt32)) * time.Millisecond
	}
	if err := a.Finish(); err != nil {
		return err
	}
	return s.call.ReplyOK(s.backend.WaitForFanout(timeout))
}

func (s *Session) listDeadLetters(a *command.Args) error {
	count := a.ParseOptionalCount(100)
	if err := a.Finish(); err != nil {
		return err
	}
	letters := s.Service.Fanout().ListDeadLetters(count)
	s.out.WriteArrayHeader(len(letters))
	for _, letter := range letters {
		s.out.WriteMapHeader(5)
		s.out.WriteBulkString("chunk")
		s.out.WriteBulkUint(letter.Chunk)
		s.out.WriteBulkString("tweets")
		s.out.WriteArrayHeader(len(letter.Tweets))
		for _, id := range letter.Tweets {
			s.out.WriteBulkUint(id)
		}
		command.WriteIntField(s.out, "attempts", int64(letter.Attempts))
		command.WriteField(s.out, "error", letter.Error)
		command.WriteIntField(s.out, "at", letter.At.UnixMilli())
	}
	return nil
}
