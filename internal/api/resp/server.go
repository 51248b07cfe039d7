package resp

import (
	"bytes"
	"maps"
	"slices"
	"strconv"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/service"
	"tlcache/internal/telemetry/commandstats"
	"tlcache/internal/util/glob"
	"tlcache/protocol"
)

func serverCommands() []command.Spec {
	return []command.Spec{
		{
			Name: "INFO", Syntax: "[section...]", Arity: -1, Access: service.Read, Flags: command.OfNode,
			Summary: "Reports the server's state. The commandstats, latencystats and lockstats sections are sent only when they or all are named; the first two divide each pipeline's time equally among its commands.",
			Reply:   "Redis's text format, with timelines and fanout sections.",
			Run:     withSession((*Session).writeInfo),
		},
		{
			Name: "CONFIG", Arity: -2,
			Summary: "Shows settings.",
			Subcommands: []command.Spec{
				{
					Name: "CONFIG GET", Syntax: "pattern...", Arity: -3, Access: service.Read, Flags: command.OfNode,
					Summary: "Shows the settings whose names match.",
					Reply:   "A map of names and values.",
					Run:     withSession((*Session).getConfig),
				},
				{
					Name: "CONFIG SET", Syntax: "(name value)...", Arity: -4, Flags: command.Secret,
					Summary: "Is rejected: settings are flags, and change at a restart.",
					Reply:   "An error.",
					Run:     newRejectingHandler(service.Invalidf("CONFIG SET is not supported: restart tlcache with a flag or a TLCACHE_ variable; see tlcache --help")),
				},
			},
		},
		introspectionCommand(),
		slowlogCommand(),
		newFlushCommand("FLUSHALL"),
		newFlushCommand("FLUSHDB"),
	}
}

// newRejectingHandler returns a handler that always fails with err.
func newRejectingHandler(err error) func(*command.Call) error {
	return func(*command.Call) error { return err }
}

func (s *Session) getConfig(a *command.Args) error {
	stored := s.backend.GetSettings()
	settings := map[string]string{
		"timeline-cap":            strconv.Itoa(stored.TimelineCap),
		"retention":               stored.Retention.String(),
		"id-epoch":                strconv.FormatInt(stored.IDs.Epoch, 10),
		"id-time-shift":           strconv.Itoa(int(stored.IDs.TimeShift)),
		"slowlog-log-slower-than": strconv.FormatInt(commandstats.SlowThreshold.Microseconds(), 10),
		"slowlog-max-len":         strconv.Itoa(commandstats.MaxSlowEntries),
	}
	maps.Copy(settings, s.Settings)
	maps.DeleteFunc(settings, func(name, _ string) bool {
		return !slices.ContainsFunc(a.Rest, func(pattern []byte) bool { return matchesName(pattern, name) })
	})
	s.out.WriteMapHeader(len(settings))
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		command.WriteField(s.out, name, settings[name])
	}
	return nil
}

// matchesName matches a lower-case name with a pattern in any case.
func matchesName(pattern []byte, name string) bool {
	return glob.Match(bytes.ToLower(pattern), []byte(name))
}

func newFlushCommand(name string) command.Spec {
	return command.Spec{
		Name: name, Syntax: "[ASYNC|SYNC]", Arity: -1, Access: service.Write,
		EstimateDemand: func(demand *service.Demand, _ *command.Spec, _ protocol.Request) { demand.AddFlush() },
		Summary:        "Erases everything, tweets included. Rejected without --allow-flush.",
		Reply:          "OK.",
		Run:            withSession((*Session).flushAll),
	}
}

func (s *Session) flushAll(a *command.Args) error {
	if a.HasNext() {
		a.ParseOption("ASYNC", "SYNC")
	}
	if err := a.Finish(); err != nil {
		return err
	}
	return s.call.ReplyOK(s.backend.Flush())
}
