package resp

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/telemetry/commandstats"
)

// countMinimumArguments returns the length of the shortest request that fits arguments.
func countMinimumArguments(arguments ...argument) (n int) {
	for _, arg := range arguments {
		if arg.isOptional {
			continue
		}
		n += int(command.BoolToInt(arg.token != ""))
		switch arg.kind {
		case "pure-token":
		case "block":
			n += countMinimumArguments(arg.children...)
		case "oneof":
			n += countMinimumArguments(slices.MinFunc(arg.children, func(a, b argument) int { return countMinimumArguments(a) - countMinimumArguments(b) }))
		default:
			n++
		}
	}
	return n
}

func TestSpecsAgreeWithTheirSyntax(t *testing.T) {
	table := newTestTable()
	for _, spec := range table.Specs {
		if table.Find([]byte(spec.RedisName())) != spec {
			t.Errorf("%s is defined twice, or its name is too long", spec.Name)
		}
		if spec.Run == nil {
			if spec.AcceptsArity(1) || spec.Subcommands == nil {
				t.Errorf("%s can be called but has no handler", spec.Name)
			}
			continue
		}
		arguments, err := parseSyntax(spec.Syntax)
		if err != nil {
			t.Errorf("%s: %v", spec.Name, err)
		}
		if n := spec.NameArgumentCount + countMinimumArguments(arguments...); !spec.AcceptsArity(n) {
			t.Errorf("%s allows %d arguments, but its arity is %d", spec.Synopsis(), n, spec.Arity)
		}
		if first := spec.Keys.First; first > 0 && arguments[first-1].kind != "key" {
			t.Errorf("%s has no key at position %d", spec.Synopsis(), first)
		}
	}
}

func TestUnbalancedSyntaxIsRejected(t *testing.T) {
	for _, syntax := range []string{"[a", "a]", "(a]", "[a|(b]"} {
		if arguments, err := parseSyntax(syntax); err == nil {
			t.Errorf("parseSyntax(%q) = %v, expected an error", syntax, arguments)
		}
	}
}

func TestHintsMapMissingCommandsToServedOnes(t *testing.T) {
	table, commandName := newTestTable(), regexp.MustCompile(`[A-Z][A-Z.]+`)
	for _, hint := range hints {
		for name := range strings.FieldsSeq(hint.commands) {
			if table.Find([]byte(name)) != nil {
				t.Errorf("%s has a hint, but is served", name)
			}
		}
		for _, name := range commandName.FindAllString(hint.advice, -1) {
			if table.Find([]byte(name)) == nil {
				t.Errorf("the hint %q names %s, which is not served", hint.advice, name)
			}
		}
	}
}

func newTestTable() *command.Table {
	return command.NewTable(ListFamilies(), new(commandstats.Registry))
}
