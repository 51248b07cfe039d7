package resp

import (
	"tlcache/internal/api/resp/command"
	"tlcache/internal/service"
	"tlcache/protocol"
)

// redisVersion is the release whose replies tlcache follows. Clients select
// features by it.
const redisVersion = "7.4.0"

func connectionCommands() []command.Spec {
	return []command.Spec{
		{
			Name: "HELLO", Syntax: "[protover [AUTH username password] [SETNAME name]]", Arity: -1, Flags: command.Secret | command.NoAuth | command.OfConnection,
			Summary: "Chooses RESP2 or RESP3.",
			Reply:   "A map that describes the server.",
			Run:     withSession((*Session).handleHello),
		},
		{
			Name: "AUTH", Syntax: "[username] password", Arity: -2, Flags: command.Secret | command.NoAuth | command.OfConnection,
			Summary: "Authenticates. The only user is named default; on a server with no password, any password is accepted for that user.",
			Reply:   "OK or WRONGPASS; an error if there is no password and no user is named.",
			Run:     withSession((*Session).handleAuth),
		},
		{
			Name: "PING", Syntax: "[message]", Arity: -1, Flags: command.WhileSubscribed,
			Summary: "Checks the connection.",
			Reply:   "PONG, or the message.",
			Run:     withSession((*Session).handlePing),
		},
		{
			Name: "ECHO", Syntax: "message", Arity: 2,
			Summary: "Repeats a message.",
			Reply:   "The message.",
			Run:     withSession(func(s *Session, a *command.Args) error { s.out.WriteBulk(a.Next("message")); return nil }),
		},
		{
			Name: "QUIT", Arity: -1, Flags: command.WhileSubscribed | command.NeverQueued | command.NoAuth,
			Summary: "Closes the connection.",
			Reply:   "OK.",
			Run:     withSession(func(s *Session, _ *command.Args) error { s.hasQuit = true; s.out.WriteOK(); return nil }),
		},
		{
			Name: "RESET", Arity: 1, Flags: command.WhileSubscribed | command.NeverQueued | command.NoAuth,
			Summary: "Returns the connection to its initial state.",
			Reply:   "RESET.",
			Run:     withSession((*Session).resetSession),
		},
		{
			Name: "SELECT", Syntax: "index", Arity: 2,
			Summary: "Accepts database 0, the only one.",
			Reply:   "OK.",
			Run:     withSession((*Session).selectDatabase),
		},
		clientCommand(),
	}
}

func (s *Session) handleHello(a *command.Args) error {
	isRESP3, name := s.out.RESP3, s.client.name
	var credentials [][]byte
	if a.HasNext() {
		switch version, ok := protocol.ParseInt(a.Next("protover")); {
		case !ok:
			return service.Invalidf("Protocol version is not an integer or out of range")
		case version != 2 && version != 3:
			return service.Error("NOPROTO unsupported protocol version")
		default:
			isRESP3 = version == 3
		}
	}
	for a.HasNext() {
		switch a.ParseOption("AUTH", "SETNAME") {
		case "AUTH":
			credentials = [][]byte{a.Next("username"), a.Next("password")}
		case "SETNAME":
			name = parseClientName(a)
		}
	}
	if a.Err != nil {
		return a.Err
	}
	if credentials != nil {
		if err := s.authenticate(credentials[0], credentials[1]); err != nil {
			return err
		}
	}
	if !s.isAuthenticated() {
		return service.Error("NOAUTH HELLO must be called with the client already authenticated, or with the AUTH option")
	}
	s.out.RESP3, s.client.name = isRESP3, name

	out := s.out
	out.WriteMapHeader(7)
	command.WriteField(out, "server", "tlcache")
	command.WriteField(out, "version", redisVersion)
	command.WriteIntField(out, "proto", protocolVersion(isRESP3))
	command.WriteIntField(out, "id", int64(s.conn.ID()))
	command.WriteField(out, "mode", s.mode())
	command.WriteField(out, "role", "master")
	out.WriteBulkString("modules")
	out.WriteArrayHeader(0)
	return nil
}

func protocolVersion(isRESP3 bool) int64 { return 2 + command.BoolToInt(isRESP3) }

func (s *Session) handlePing(a *command.Args) error {
	switch {
	case len(a.Rest) > 1:
		return command.NewArityError("ping")
	case s.isSubscribedInRESP2(s.out.RESP3):
		s.out.WriteArrayHeader(2)
		s.out.WriteBulkString("pong")
		if a.HasNext() {
			s.out.WriteBulk(a.Rest[0])
		} else {
			s.out.WriteBulk(nil)
		}
	case a.HasNext():
		s.out.WriteBulk(a.Rest[0])
	default:
		s.out.WriteSimpleString("PONG")
	}
	return nil
}

func (s *Session) resetSession(*command.Args) error {
	s.backend.UnsubscribeAll()
	s.endTransaction()
	s.backend.CloseSnapshot()
	s.requireAuthentication()
	s.client.name, s.client.isTracking, s.client.willCacheReply, s.out.RESP3 = "", false, false, false
	s.out.WriteSimpleString("RESET")
	return nil
}

func (s *Session) selectDatabase(a *command.Args) error {
	if a.ParseInteger("index") != 0 {
		return service.Invalidf("DB index is out of range")
	}
	s.out.WriteOK()
	return a.Err
}
