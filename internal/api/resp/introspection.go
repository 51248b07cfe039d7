package resp

import (
	"slices"
	"strings"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/service"
	"tlcache/protocol"
)

func introspectionCommand() command.Spec {
	return command.Spec{
		Name: "COMMAND", Arity: -1,
		Summary: "Describes every command.",
		Reply:   "As COMMAND INFO.",
		Run:     withSession((*Session).describeCommands),
		Subcommands: []command.Spec{
			{
				Name: "COMMAND COUNT", Arity: 2,
				Summary: "Counts the commands.",
				Reply:   "The count.",
				Run:     withSession(func(s *Session, _ *command.Args) error { s.out.WriteInt(int64(len(s.findCommands(nil)))); return nil }),
			},
			{
				Name: "COMMAND INFO", Syntax: "[name...]", Arity: -2,
				Summary: "Gives commands' arity, flags and key positions.",
				Reply:   "An array of Redis's ten-element entries, with nil for an unknown name.",
				Run:     withSession((*Session).describeCommands),
			},
			{
				Name: "COMMAND DOCS", Syntax: "[name...]", Arity: -2,
				Summary: "Gives commands' summaries and arguments, from which redis-cli makes its hints.",
				Reply:   "A map by name.",
				Run:     withSession(func(s *Session, a *command.Args) error { return writeDocs(s.out, s.findCommands(a.Rest)) }),
			},
			{
				Name: "COMMAND LIST", Syntax: "[FILTERBY (MODULE name|ACLCAT category|PATTERN pattern)]", Arity: -2,
				Summary: "Lists commands and subcommands.",
				Reply:   "An array of names.",
				Run:     withSession((*Session).listCommands),
			},
			{
				Name: "COMMAND GETKEYS", Syntax: "command [argument...]", Arity: -3,
				Summary: "Finds the keys in a command.",
				Reply:   "An array of keys.",
				Run:     withSession((*Session).getCommandKeys),
			},
		},
	}
}

func listSubcommands(spec *command.Spec) (subcommands []*command.Spec) {
	for i := range spec.Subcommands {
		subcommands = append(subcommands, &spec.Subcommands[i])
	}
	return subcommands
}

// findCommands returns a command or nil for each of names, or all commands if there is no name.
func (h *Handler) findCommands(names [][]byte) (specs []*command.Spec) {
	if len(names) == 0 {
		return slices.DeleteFunc(slices.Clone(h.table.Specs), func(spec *command.Spec) bool { return spec.NameArgumentCount > 1 })
	}
	for _, name := range names {
		specs = append(specs, h.table.Find(name))
	}
	return specs
}

func (s *Session) describeCommands(a *command.Args) error {
	specs := s.findCommands(a.Rest)
	s.out.WriteArrayHeader(len(specs))
	for _, spec := range specs {
		s.writeCommandInfo(spec)
		if err := s.call.CheckReplySize(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) writeCommandInfo(spec *command.Spec) {
	out := s.out
	if spec == nil {
		out.WriteNull()
		return
	}
	keys := s.getRoutingKeys(spec)
	fixed := keys
	if fixed.IsCounted {
		fixed = command.Keys{}
	}
	out.WriteArrayHeader(10)
	out.WriteBulkString(spec.RedisName())
	out.WriteInt(int64(spec.Arity))
	writeSet(out, listRedisFlags(spec)...)
	out.WriteInt(int64(fixed.First))
	out.WriteInt(int64(fixed.Last))
	out.WriteInt(command.BoolToInt(fixed.First > 0)) // the step
	writeSet(out, listCategories(spec)...)
	writeSet(out) // tips
	writeKeySpecs(out, spec, keys)
	out.WriteArrayHeader(len(spec.Subcommands))
	for _, sub := range listSubcommands(spec) {
		s.writeCommandInfo(sub)
	}
}

// getRoutingKeys lets a cluster client route a command without keys by its first argument, an id
// or a source. Any node can serve it, but redis-py sends no command that has no slot.
func (h *Handler) getRoutingKeys(spec *command.Spec) command.Keys {
	if isOwn := strings.Contains(spec.Name, "."); h.Service.Cluster() != nil && isOwn && spec.IsData() && spec.Keys.First == 0 {
		return command.OneKey
	}
	return spec.Keys
}

func isReadOnly(spec *command.Spec) bool {
	return spec.Access != service.NoAccess && !spec.IsExclusive()
}

func listRedisFlags(spec *command.Spec) []string {
	return slices.Concat(
		listIf(spec.IsExclusive(), "write"),
		listIf(isReadOnly(spec), "readonly"),
		listIf(spec.Flags&command.Grows != 0, "denyoom"),
		listIf(spec.Flags&command.Blocks != 0, "blocking"),
		listIf(spec.Flags&command.NotInMulti != 0, "no_multi"),
		listIf(spec.Keys.IsCounted, "movablekeys"),
	)
}

func listCategories(spec *command.Spec) []string {
	return slices.Concat(
		listIf(spec.IsExclusive(), "@write"),
		listIf(isReadOnly(spec), "@read"),
		listIf(spec.Flags&command.Blocks != 0, "@blocking"),
	)
}

func listIf(condition bool, item string) []string {
	if condition {
		return []string{item}
	}
	return nil
}

func writeKeySpecs(out *protocol.Writer, spec *command.Spec, keys command.Keys) {
	if keys.First == 0 {
		out.WriteSetHeader(0)
		return
	}
	out.WriteSetHeader(1)
	out.WriteMapHeader(3)
	out.WriteBulkString("flags")
	switch {
	case spec.Keys.First == 0:
		writeSet(out, "not_key")
	case spec.IsExclusive():
		writeSet(out, "RW", "access", "update")
	default:
		writeSet(out, "RO", "access")
	}
	if keys.IsCounted {
		writeKeySearch(out, "begin_search", "index", []string{"index"}, keys.First-1)
		writeKeySearch(out, "find_keys", "keynum", []string{"keynumidx", "firstkey", "keystep"}, 0, 1, 1)
		return
	}
	if keys.Last > 0 {
		keys.Last -= keys.First
	}
	writeKeySearch(out, "begin_search", "index", []string{"index"}, keys.First)
	writeKeySearch(out, "find_keys", "range", []string{"lastkey", "keystep", "limit"}, keys.Last, 1, 0)
}

func writeKeySearch(out *protocol.Writer, step, kind string, names []string, values ...int) {
	out.WriteBulkString(step)
	out.WriteMapHeader(2)
	command.WriteField(out, "type", kind)
	out.WriteBulkString("spec")
	out.WriteMapHeader(len(names))
	for i, name := range names {
		command.WriteIntField(out, name, int64(values[i]))
	}
}

func (s *Session) listCommands(a *command.Args) error {
	var filter string
	var value []byte
	if a.HasNext() {
		a.ParseOption("FILTERBY")
		filter, value = a.ParseOption("MODULE", "ACLCAT", "PATTERN"), a.Next("the filter's value")
	}
	var names []string
	for _, spec := range s.table.Specs {
		if filter == "" ||
			filter == "PATTERN" && matchesName(value, spec.RedisName()) ||
			filter == "ACLCAT" && slices.Contains(listCategories(spec), "@"+strings.ToLower(string(value))) {
			names = append(names, spec.RedisName())
		}
	}
	writeStrings(s.out, names)
	return a.Finish()
}

func (s *Session) getCommandKeys(a *command.Args) error {
	request := a.Rest
	spec := s.table.Resolve(request)
	switch {
	case spec == nil:
		return service.Invalidf("Invalid command specified")
	case spec.Keys.First == 0:
		return service.Invalidf("The command has no key arguments")
	case !spec.AcceptsArity(len(request)):
		return service.Invalidf("Invalid number of arguments specified for command")
	}
	keys := spec.Keys.Extract(request)
	if len(keys) == 0 {
		return service.Invalidf("Invalid arguments specified for command")
	}
	s.out.WriteArrayHeader(len(keys))
	for _, key := range keys {
		s.out.WriteBulk(key)
	}
	return nil
}
