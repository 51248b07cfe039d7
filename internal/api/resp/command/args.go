package command

import (
	"math"
	"slices"
	"strings"

	"tlcache/internal/service"
	"tlcache/protocol"
)

// Args parses a request's arguments in order. It keeps the first error and returns zero values
// after it, so a handler parses all arguments and then checks Err once. A parameter called name
// names the argument in an error.
type Args struct {
	// Rest holds the arguments that are not parsed yet.
	Rest [][]byte
	Err  error

	seenOptions []string
}

// Reset starts to parse arguments.
func (a *Args) Reset(arguments [][]byte) {
	a.Rest, a.Err, a.seenOptions = arguments, nil, a.seenOptions[:0]
}

// HasNext reports whether an argument remains.
func (a *Args) HasNext() bool { return len(a.Rest) > 0 }

// Finish returns the first error, or a syntax error if an argument remains.
func (a *Args) Finish() error {
	if a.HasNext() {
		a.Failf("syntax error at %s", service.Quote(a.Rest[0]))
	}
	return a.Err
}

// Failf ends parsing with an ERR reply, unless there is an earlier error.
func (a *Args) Failf(format string, values ...any) {
	if a.Err == nil {
		a.Err = service.Invalidf(format, values...)
	}
	a.Rest = nil
}

// check ends parsing with err, if it is the first error.
func (a *Args) check(err error) {
	if err != nil && a.Err == nil {
		a.Err, a.Rest = err, nil
	}
}

// Next returns the next argument.
func (a *Args) Next(name string) (argument []byte) {
	if !a.HasNext() {
		a.Failf("syntax error: %s is missing", name)
		return nil
	}
	argument, a.Rest = a.Rest[0], a.Rest[1:]
	return argument
}

// isNext reports whether the next argument is keyword.
func (a *Args) isNext(keyword string) bool { return a.HasNext() && IsKeyword(a.Rest[0], keyword) }

// AcceptKeyword consumes the next argument if it is keyword, and reports whether it was.
func (a *Args) AcceptKeyword(keyword string) bool {
	found := a.isNext(keyword)
	if found {
		a.Rest = a.Rest[1:]
	}
	return found
}

// ParseOption returns which of keywords the next argument is. It fails, and returns "", for any
// other argument, and fails for an option that was given before.
func (a *Args) ParseOption(keywords ...string) string {
	argument := a.Next("an option")
	i := slices.IndexFunc(keywords, func(keyword string) bool { return IsKeyword(argument, keyword) })
	if i < 0 {
		a.Failf("syntax error at %s: expected %s", service.Quote(argument), strings.Join(keywords, ", "))
		return ""
	}
	if a.hasSeen(keywords[i]) {
		a.Failf("syntax error: %s is given twice", keywords[i])
	}
	a.seenOptions = append(a.seenOptions, keywords[i])
	return keywords[i]
}

func (a *Args) hasSeen(option string) bool { return slices.Contains(a.seenOptions, option) }

// ParseBytes returns the next argument, which may have up to maxBytes.
func (a *Args) ParseBytes(name string, maxBytes int) []byte {
	argument := a.Next(name)
	if len(argument) > maxBytes {
		a.check(service.CheckLength(name, argument, maxBytes))
		return nil
	}
	return argument
}

// ParseKey parses a key.
func (a *Args) ParseKey() []byte { return a.ParseBytes("key", service.MaxKeyBytes) }

// ParseKeys parses count keys.
func (a *Args) ParseKeys(count int) [][]byte {
	keys := a.Rest[:count]
	for range count {
		a.ParseKey()
	}
	return keys
}

// parseCountedKeys parses a count and that many keys, after which at least trailingCount
// arguments must remain.
func (a *Args) parseCountedKeys(trailingCount int) [][]byte {
	count := a.ParseNumber("numkeys", 1, protocol.MaxArguments)
	if int(count) > len(a.Rest)-trailingCount {
		a.Failf("numkeys is %d, which is more than the keys given", count)
		return nil
	}
	return a.ParseKeys(int(count))
}

// ParseNumber parses a number from least to most.
func (a *Args) ParseNumber(name string, least, most uint64) uint64 {
	n, err := service.ParseNumber(name, a.Next(name), least, most)
	a.check(err)
	return n
}

// ParseInteger parses a signed integer, with Redis's error.
func (a *Args) ParseInteger(name string) int64 {
	n, ok := protocol.ParseInt(a.Next(name))
	if !ok {
		a.Failf("value is not an integer or out of range")
	}
	return n
}

// ParseID parses an id.
func (a *Args) ParseID(name string) uint64 { return a.ParseNumber(name, 0, math.MaxUint64) }

// AppendIDs parses all remaining arguments as ids, and appends them to dst.
func (a *Args) AppendIDs(dst []uint64, name string) []uint64 {
	for a.HasNext() {
		dst = append(dst, a.ParseID(name))
	}
	return dst
}

// ParseOptionalCount parses [COUNT n].
func (a *Args) ParseOptionalCount(defaultCount int) int {
	if a.HasNext() && a.ParseOption("COUNT") != "" {
		return int(a.ParseNumber("COUNT", 1, protocol.MaxArguments))
	}
	return defaultCount
}

// parseSource returns the canonical name of a source.
func (a *Args) parseSource() []byte {
	name, err := service.ParseSource(a.Next("source"))
	a.check(err)
	return name
}

// IsKeyword reports whether argument equals the upper-case keyword, ignoring ASCII case.
func IsKeyword(argument []byte, keyword string) bool {
	if len(argument) != len(keyword) {
		return false
	}
	for i, b := range argument {
		if b != keyword[i] && (b < 'a' || b > 'z' || b-('a'-'A') != keyword[i]) {
			return false
		}
	}
	return true
}
