package resp

import (
	"fmt"
	"time"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/telemetry/commandstats"
	"tlcache/protocol"
)

func slowlogCommand() command.Spec {
	return command.Spec{
		Name: "SLOWLOG", Arity: -2,
		Summary: fmt.Sprintf("Keeps the last %d commands that took %v or more, waiting for other commands included. "+
			"A pipeline is timed %d commands at a time: a slow group is one entry, with ; between its commands, "+
			"and that connection's next %d commands are then timed individually.",
			commandstats.MaxSlowEntries, commandstats.SlowThreshold, commandsPerInterval, individuallyTimedCommands),
		Subcommands: []command.Spec{
			{
				Name: "SLOWLOG GET", Syntax: "[count]", Arity: -2,
				Summary: "Lists the newest entries: 10 by default, or all for -1.",
				Reply:   "Rows of id, Unix time, microseconds, arguments, client address and client name.",
				Run:     withSession((*Session).listSlowEntries),
			},
			{
				Name: "SLOWLOG LEN", Arity: 2,
				Summary: "Counts the entries.",
				Reply:   "The count.",
				Run: withSession(func(s *Session, _ *command.Args) error {
					s.out.WriteInt(int64(len(s.Service.Commands.SlowLog.Entries())))
					return nil
				}),
			},
			{
				Name: "SLOWLOG RESET", Arity: 2,
				Summary: "Empties the log.",
				Reply:   "OK.",
				Run: withSession(func(s *Session, _ *command.Args) error {
					s.Service.Commands.SlowLog.Reset()
					s.out.WriteOK()
					return nil
				}),
			},
		},
	}
}

func (s *Session) logSlowRequests(requests []protocol.Request, duration time.Duration) {
	var arguments []string
	for i, request := range requests {
		if i > 0 {
			arguments = append(arguments, ";")
		}
		// An unknown command may be a misspelled AUTH.
		if spec := s.table.Resolve(request); len(request) > 1 && (spec == nil || spec.Flags&command.Secret != 0) {
			request = protocol.Request{request[0], []byte("(redacted)")}
		}
		arguments = commandstats.AppendTruncated(arguments, request)
	}
	s.Service.Commands.SlowLog.Add(commandstats.SlowEntry{
		Duration: duration, Arguments: arguments, ClientAddr: s.conn.RemoteAddr().String(), ClientName: s.client.name,
	})
}

func (s *Session) listSlowEntries(a *command.Args) error {
	entries, count := s.Service.Commands.SlowLog.Entries(), int64(10)
	if a.HasNext() {
		if count = a.ParseInteger("count"); count < -1 {
			a.Failf("count should be greater than or equal to -1")
		}
	}
	if err := a.Finish(); err != nil {
		return err
	}
	if count >= 0 {
		entries = entries[:min(count, int64(len(entries)))]
	}
	s.out.WriteArrayHeader(len(entries))
	for _, e := range entries {
		s.out.WriteArrayHeader(6)
		s.out.WriteInt(e.ID)
		s.out.WriteInt(e.Time.Unix())
		s.out.WriteInt(e.Duration.Microseconds())
		writeStrings(s.out, e.Arguments)
		s.out.WriteBulkString(e.ClientAddr)
		s.out.WriteBulkString(e.ClientName)
	}
	return nil
}
