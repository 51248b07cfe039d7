package resp

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/service"
)

const errNoCaching = service.Error("ERR client-side caching is not supported: tlcache sends no invalidations")

func clientCommand() command.Spec {
	return command.Spec{
		Name: "CLIENT", Arity: -2, Flags: command.OfConnection,
		Summary: "Describes and labels connections.",
		Subcommands: []command.Spec{
			{
				Name: "CLIENT ID", Arity: 2,
				Summary: "Identifies this connection.",
				Reply:   "Its id.",
				Run:     withSession(func(s *Session, _ *command.Args) error { s.out.WriteInt(int64(s.conn.ID())); return nil }),
			},
			{
				Name: "CLIENT SETNAME", Syntax: "name", Arity: 3,
				Summary: "Names this connection, for CLIENT LIST and SLOWLOG.",
				Reply:   "OK.",
				Run:     withSession(func(s *Session, a *command.Args) error { return s.setLabel(&s.client.name, parseClientName(a), a) }),
			},
			{
				Name: "CLIENT GETNAME", Arity: 2,
				Summary: "Shows this connection's name.",
				Reply:   "The name, or nil.",
				Run:     withSession((*Session).getClientName),
			},
			{
				Name: "CLIENT SETINFO", Syntax: "(LIB-NAME name|LIB-VER version)", Arity: 4,
				Summary: "Records which library this connection uses.",
				Reply:   "OK.",
				Run:     withSession((*Session).setClientInfo),
			},
			{
				Name: "CLIENT INFO", Arity: 2,
				Summary: "Describes this connection.",
				Reply:   "One line of name=value fields.",
				Run:     withSession((*Session).describeOwnClient),
			},
			{
				Name: "CLIENT LIST", Syntax: "[TYPE (NORMAL|PUBSUB|MASTER|REPLICA)|ID id...]", Arity: -2,
				Summary: "Describes connections.",
				Reply:   "A line for each.",
				Run:     withSession((*Session).listClients),
			},
			newIgnoredSwitchCommand("CLIENT NO-EVICT"),
			newIgnoredSwitchCommand("CLIENT NO-TOUCH"),
			{
				Name: "CLIENT TRACKING", Syntax: "(ON OPTIN|OFF)", Arity: -3,
				Summary: "Is accepted in these two forms, under which nothing is cached, since some clients will not connect otherwise.",
				Reply:   "OK.",
				Run:     withSession((*Session).setTracking),
			},
			{
				Name: "CLIENT CACHING", Syntax: "(YES|NO)", Arity: 3,
				Summary: "Is rejected, since tlcache sends no invalidations. With tracking on, so is the command whose reply would be cached.",
				Reply:   "An error.",
				Run:     withSession((*Session).rejectCaching),
			},
		},
	}
}

func parseClientName(a *command.Args) string { return parseLabel(a, "Client names") }

// parseLabel parses a value that cannot break a line of CLIENT LIST.
func parseLabel(a *command.Args, name string) string {
	label := a.ParseBytes(name, service.MaxKeyBytes)
	if bytes.ContainsFunc(label, func(r rune) bool { return r < '!' || r > '~' }) {
		a.Failf("%s cannot contain spaces, newlines or special characters.", name)
	}
	return string(label)
}

func (s *Session) setLabel(field *string, label string, a *command.Args) error {
	if a.Err == nil {
		*field = label
		s.out.WriteOK()
	}
	return a.Err
}

func (s *Session) getClientName(*command.Args) error {
	if s.client.name == "" {
		s.out.WriteNull()
	} else {
		s.out.WriteBulkString(s.client.name)
	}
	return nil
}

func (s *Session) setClientInfo(a *command.Args) error {
	if a.ParseOption("LIB-NAME", "LIB-VER") == "LIB-NAME" {
		return s.setLabel(&s.client.libName, parseLabel(a, "lib-name"), a)
	}
	return s.setLabel(&s.client.libVersion, parseLabel(a, "lib-ver"), a)
}

func (s *Session) describeOwnClient(*command.Args) error {
	s.publishStatus(s.uptime())
	s.out.WriteVerbatim(s.describeClient(s.client.status))
	return nil
}

func (s *Session) listClients(a *command.Args) error {
	kind, ids := "", []uint64(nil)
	switch {
	case !a.HasNext():
	case a.ParseOption("TYPE", "ID") == "TYPE":
		kind = a.ParseOption("NORMAL", "PUBSUB", "MASTER", "REPLICA", "SLAVE")
	default:
		ids = a.AppendIDs(append(ids, a.ParseID("id")), "id")
		slices.Sort(ids)
	}
	if err := a.Finish(); err != nil {
		return err
	}
	s.publishStatus(s.uptime())
	var lines strings.Builder
	for _, c := range s.clients.listStatuses() {
		_, isNamed := slices.BinarySearch(ids, c.conn.ID())
		if (len(ids) == 0 || isNamed) && (kind == "" || kind == c.kind()) {
			lines.WriteString(s.describeClient(c))
		}
	}
	s.out.WriteVerbatim(lines.String())
	return nil
}

func (c *clientStatus) kind() string {
	if c.subscriptionCount > 0 {
		return "PUBSUB"
	}
	return "NORMAL"
}

// describeClient formats a line of CLIENT LIST. Fields that tlcache does not measure are 0,
// because some clients fail to parse a line without them.
func (h *Handler) describeClient(c clientStatus) string {
	now, flags, last := h.uptime(), "N", "NULL"
	switch {
	case c.queuedCount >= 0:
		flags = "x"
	case c.subscriptionCount > 0:
		flags = "P"
	}
	if c.calls > 0 {
		last = h.table.Specs[c.lastSpecIndex].RedisName()
	}
	return fmt.Sprintf("id=%d addr=%s laddr=%s fd=-1 name=%s age=%d idle=%d flags=%s db=0 sub=%d psub=0 ssub=0 multi=%d "+
		"qbuf=0 qbuf-free=0 argv-mem=0 multi-mem=0 obl=0 oll=0 omem=0 tot-mem=0 events=r "+
		"cmd=%s user=%s redir=-1 resp=%d lib-name=%s lib-ver=%s tot-cmds=%d\n",
		c.conn.ID(), c.conn.RemoteAddr(), c.conn.LocalAddr(), c.name, (now-c.openedAt)/time.Second, (now-c.activeAt)/time.Second,
		flags, c.subscriptionCount, c.queuedCount, last, defaultUser, protocolVersion(c.isRESP3), c.libName, c.libVersion, c.calls)
}

func newIgnoredSwitchCommand(name string) command.Spec {
	return command.Spec{
		Name: name, Syntax: "(ON|OFF)", Arity: 3,
		Summary: "Is accepted, and has no effect.",
		Reply:   "OK.",
		Run:     withSession(func(s *Session, a *command.Args) error { a.ParseOption("ON", "OFF"); s.out.WriteOK(); return a.Err }),
	}
}

func (s *Session) setTracking(a *command.Args) error {
	isOn := a.ParseOption("ON", "OFF") == "ON"
	if isOn && (!a.AcceptKeyword("OPTIN") || a.HasNext()) {
		return errNoCaching
	}
	if err := a.Finish(); err != nil {
		return err
	}
	s.client.isTracking = isOn
	s.out.WriteOK()
	return nil
}

// rejectCaching also rejects the next command. rueidis ignores this error, and would
// cache that command's reply with no invalidation to come.
func (s *Session) rejectCaching(*command.Args) error {
	s.client.willCacheReply = s.client.isTracking
	return errNoCaching
}
