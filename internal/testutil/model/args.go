package model

import (
	"iter"
	"math"
	"strconv"
	"strings"
)

const (
	maxNameBytes = 512
	maxTextBytes = 64 << 10
	maxSources   = 64
	maxFollows   = 250_000
	maxCount     = 1000
	defaultCount = 20
)

// args parses a command's arguments from left to right. It records an error instead of
// returning it, so a command reads all its arguments and calls isInvalid once, before it
// changes any state.
type args struct {
	rest     []string
	hasError bool
}

// isInvalid reports whether an argument was invalid, missing or unread.
func (a *args) isInvalid() bool { return a.hasError || len(a.rest) > 0 }

// replyIfValid returns reply or ErrInvalid. It is for read-only commands, which can
// validate their arguments last.
func (a *args) replyIfValid(reply any) any {
	if a.isInvalid() {
		return ErrInvalid
	}
	return reply
}

func (a *args) require(ok bool) { a.hasError = a.hasError || !ok }

func (a *args) hasMore() bool { return len(a.rest) > 0 && !a.hasError }

func (a *args) isNext(argument string) bool {
	return a.hasMore() && strings.EqualFold(a.rest[0], argument)
}

func (a *args) isNextInteger() bool {
	probe := *a
	probe.readInteger()
	return !probe.hasError
}

// acceptKeyword consumes the next argument if it equals argument, ignoring case.
func (a *args) acceptKeyword(argument string) bool {
	if !a.isNext(argument) {
		return false
	}
	a.readArgument()
	return true
}

func (a *args) readArgument() string {
	if len(a.rest) == 0 {
		a.hasError = true
		return ""
	}
	w := a.rest[0]
	a.rest = a.rest[1:]
	return w
}

func (a *args) readBytes(limit int) string {
	w := a.readArgument()
	a.require(len(w) <= limit)
	return w
}

func (a *args) readNumber(lowest, highest uint64) uint64 {
	n, err := strconv.ParseUint(a.readArgument(), 10, 64)
	a.require(err == nil && lowest <= n && n <= highest)
	return n
}

func (a *args) readInteger() int {
	n, err := strconv.Atoi(a.readArgument())
	a.require(err == nil)
	return n
}

func (a *args) readKey() string       { return a.readBytes(maxNameBytes) }
func (a *args) readText() string      { return a.readBytes(maxTextBytes) }
func (a *args) readID() uint64        { return a.readNumber(0, math.MaxUint64) }
func (a *args) readRetweetOf() uint64 { return a.readNumber(1, math.MaxUint64) }
func (a *args) readFlags() uint32     { return uint32(a.readNumber(0, math.MaxUint32)) }
func (a *args) readCount() int        { return int(a.readNumber(1, maxCount)) }

func (a *args) readOptionalID() optionalID { return optionalID{a.readID(), true} }

// readSource returns a group's name, or an author's id without leading zeros.
func (a *args) readSource() string {
	if a.hasMore() && isGroup(a.rest[0]) {
		return a.readKey()
	}
	return formatDecimal(a.readID())
}

func isGroup(source string) bool { return strings.Contains(source, ":") }

// readOptions yields the name of each remaining option in upper case; the loop's
// body reads its values. Only TO may be repeated.
func (a *args) readOptions() iter.Seq[string] {
	return func(yield func(string) bool) {
		seen := set[string]{}
		for a.hasMore() {
			name := strings.ToUpper(a.readArgument())
			a.require(seen.add(name) || name == "TO")
			if !yield(name) {
				return
			}
		}
	}
}

// readList reads all remaining arguments, of which there must be at least one.
func readList[T any](a *args, read func() T) []T {
	items := []T{read()}
	for a.hasMore() {
		items = append(items, read())
	}
	return items
}

// countEach implements a command of the form NAME item..., which replies with the
// number of items for which f returns true.
func countEach[T any](a *args, read func() T, f func(T) bool) any {
	items := readList(a, read)
	if a.isInvalid() {
		return ErrInvalid
	}
	return countMatches(items, f)
}

// An optionalID is an id that may be absent. 0 is a valid id, so it cannot mean absent.
type optionalID struct {
	id    uint64
	isSet bool
}

// isBelow reports whether id passes o as an exclusive lower bound.
func (o optionalID) isBelow(id uint64) bool { return !o.isSet || o.id < id }

// isAbove reports whether id passes o as an exclusive upper bound.
func (o optionalID) isAbove(id uint64) bool { return !o.isSet || o.id > id }

func (o optionalID) toReply() any {
	if !o.isSet {
		return nil
	}
	return formatDecimal(o.id)
}
