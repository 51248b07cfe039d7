package command

import (
	"strings"

	"tlcache/internal/telemetry/commandstats"
	"tlcache/protocol"
)

// A Family is a group of commands, and a section of docs/commands.md.
type Family struct {
	Name     string
	Commands []Spec
}

const maxNameBytes = 32

// A Table finds commands by name, in any letter case.
type Table struct {
	// Specs holds all commands and subcommands.
	Specs  []*Spec
	byName map[string]*Spec
}

// NewTable returns the table of families, whose calls are counted in registry.
func NewTable(families []Family, registry *commandstats.Registry) *Table {
	t := &Table{byName: map[string]*Spec{}}
	for _, family := range families {
		for i := range family.Commands {
			t.add(&family.Commands[i], family.Name, registry)
		}
	}
	return t
}

func (t *Table) add(spec *Spec, family string, registry *commandstats.Registry) {
	spec.Family, spec.NameArgumentCount = family, len(strings.Fields(spec.Name))
	spec.Index, spec.Counters = len(t.Specs), registry.Get(spec.RedisName())
	t.Specs = append(t.Specs, spec)
	t.byName[strings.ToUpper(spec.RedisName())], t.byName[spec.RedisName()] = spec, spec
	if spec.Subcommands != nil {
		spec.Subcommands = append(spec.Subcommands, newHelpCommand(spec))
	}
	for i := range spec.Subcommands {
		spec.Subcommands[i].Flags |= spec.Flags & OfConnection
		t.add(&spec.Subcommands[i], family, registry)
	}
}

func newHelpCommand(parent *Spec) Spec {
	return Spec{
		Name: parent.Name + " HELP", Arity: 2,
		Summary: "Lists the subcommands.",
		Reply:   "An array of lines.",
		Run: func(c *Call) error {
			c.Out.WriteArrayHeader(2 * len(parent.Subcommands))
			for i := range parent.Subcommands {
				c.Out.WriteSimpleString(parent.Subcommands[i].Synopsis())
				c.Out.WriteSimpleString("    " + parent.Subcommands[i].Summary)
			}
			return nil
		},
	}
}

// Find returns the command with a name in the form of [Spec.RedisName], or nil.
func (t *Table) Find(name []byte) *Spec {
	if spec := t.byName[string(name)]; spec != nil || len(name) > maxNameBytes {
		return spec
	}
	return t.byName[string(appendUpper(make([]byte, 0, maxNameBytes), name))]
}

// Resolve returns the command that request names, or nil. For an unknown subcommand it returns
// the parent.
func (t *Table) Resolve(request protocol.Request) *Spec {
	spec := t.Find(request[0])
	if spec == nil || spec.NameArgumentCount > 1 {
		return nil
	}
	if len(request) > 1 {
		for i := range spec.Subcommands {
			if sub := &spec.Subcommands[i]; IsKeyword(request[1], sub.Name[len(spec.Name)+1:]) {
				return sub
			}
		}
	}
	return spec
}

func appendUpper(dst, name []byte) []byte {
	for _, b := range name {
		if 'a' <= b && b <= 'z' {
			b -= 'a' - 'A'
		}
		dst = append(dst, b)
	}
	return dst
}
