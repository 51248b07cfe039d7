package resp

import (
	"slices"
	"strings"

	"tlcache/internal/api/resp/command"
	"tlcache/protocol"
)

// writeDocs writes the reply of COMMAND DOCS. It omits nil and repeated specs.
func writeDocs(out *protocol.Writer, specs []*command.Spec) error {
	specs = slices.DeleteFunc(specs, func(spec *command.Spec) bool { return spec == nil })
	slices.SortFunc(specs, func(a, b *command.Spec) int { return a.Index - b.Index })
	specs = slices.Compact(specs)
	out.WriteMapHeader(len(specs))
	for _, spec := range specs {
		arguments, err := parseSyntax(spec.Syntax)
		if err != nil {
			return err
		}
		out.WriteBulkString(spec.RedisName())
		out.WriteMapHeader(2 + int(command.BoolToInt(arguments != nil)+command.BoolToInt(spec.Subcommands != nil)))
		command.WriteField(out, "summary", spec.Summary)
		command.WriteField(out, "group", toSlug(spec.Family))
		writeArguments(out, arguments)
		if spec.Subcommands != nil {
			out.WriteBulkString("subcommands")
			if err := writeDocs(out, listSubcommands(spec)); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeArguments writes a field of a map, unless there are no arguments.
func writeArguments(out *protocol.Writer, arguments []argument) {
	if arguments == nil {
		return
	}
	out.WriteBulkString("arguments")
	out.WriteArrayHeader(len(arguments))
	for _, arg := range arguments {
		flags := slices.Concat(listIf(arg.isOptional, "optional"), listIf(arg.isMultiple, "multiple"), listIf(arg.repeatsToken, "multiple_token"))
		out.WriteMapHeader(2 + int(command.BoolToInt(arg.token != "")+command.BoolToInt(len(flags) > 0)+command.BoolToInt(arg.children != nil)))
		command.WriteField(out, "name", arg.name)
		command.WriteField(out, "type", arg.kind)
		if arg.token != "" {
			command.WriteField(out, "token", arg.token)
		}
		if len(flags) > 0 {
			out.WriteBulkString("flags")
			writeSet(out, flags...)
		}
		writeArguments(out, arg.children)
	}
}

func toSlug(title string) string { return strings.ToLower(strings.ReplaceAll(title, " ", "-")) }
