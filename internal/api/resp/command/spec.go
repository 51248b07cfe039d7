// Package command defines how a RESP command is described and called, and implements the data
// commands: each parses its arguments, calls package service and encodes the result. One table
// of [Spec] values drives dispatch, COMMAND and docs/commands.md. Package resp adds the commands
// that concern a connection or the server.
package command

import (
	"strings"

	"tlcache/internal/service"
	"tlcache/internal/telemetry/commandstats"
	"tlcache/protocol"
)

// A Spec describes a command.
type Spec struct {
	Name string // in upper case; a subcommand's name is two arguments, such as CLIENT ID
	// Syntax gives the arguments as Redis's documentation does: keywords in upper case,
	// [optional], (grouped), a|b for a choice and ... for repetition.
	Syntax string
	// Arity is the number of arguments, including the name. A negative value is a minimum.
	Arity   int
	Access  service.Access
	Flags   Flags
	Keys    Keys
	Summary string
	Reply   string
	// Subcommands are selected by the first argument. NewTable adds HELP to them.
	Subcommands []Spec

	// Run writes the reply. If it returns an error, that replaces whatever it has written.
	Run func(*Call) error
	// Prefetch, unless nil, prepares to run several requests of this command.
	Prefetch func(*Call, []protocol.Request)
	// EstimateDemand adds what a write of this command loads to the demand of its transaction.
	// If it is nil, each argument after the first counts as a member of a set.
	EstimateDemand func(*service.Demand, *Spec, protocol.Request)

	// NewTable sets the following fields.

	Family            string
	NameArgumentCount int
	Index             int // in Table.Specs
	Counters          *commandstats.Counters
}

// Flags control how a command is run.
type Flags uint32

// The flags.
const (
	// Grows is rejected while memory is exhausted.
	Grows Flags = 1 << iota
	// Blocks may wait for something other than the disk.
	Blocks
	// WhileSubscribed is allowed on a RESP2 connection that has subscriptions.
	WhileSubscribed
	// NotInMulti is rejected inside MULTI.
	NotInMulti
	// NeverQueued runs immediately inside MULTI.
	NeverQueued
	// Secret keeps its arguments out of the slow log.
	Secret
	// NoAuth is allowed before authentication.
	NoAuth

	// The following flags select the route in a cluster.

	// OfNode describes the node that receives it.
	OfNode
	// OfConnection describes or changes its connection, so no other node can run it.
	OfConnection
	// AfterBarrier runs on the node that receives it, once that node is up to date.
	AfterBarrier
	// Broadcast runs on every node.
	Broadcast
)

// Keys locates the keys among a request's arguments, where the command's name has index 0.
type Keys struct {
	First, Last int // a negative Last counts from the end
	// IsCounted indicates that the argument before First is the number of keys.
	IsCounted bool
}

// The common layouts of keys.
var (
	OneKey      = Keys{First: 1, Last: 1}
	allKeys     = Keys{First: 1, Last: -1}
	countedKeys = Keys{First: 2, IsCounted: true}
)

// Extract returns the keys of a request of the right arity, or none if their count is invalid.
func (k Keys) Extract(request protocol.Request) [][]byte {
	switch {
	case k.First == 0:
		return nil
	case k.IsCounted:
		if n, ok := protocol.ParseUint(request[k.First-1]); ok && n <= uint64(len(request)-k.First) {
			return request[k.First:][:n]
		}
		return nil
	case k.Last < 0:
		return request[k.First : len(request)+k.Last+1]
	}
	return request[k.First : k.Last+1]
}

// RedisName returns the name as Redis reports it: ping, or client|id.
func (spec *Spec) RedisName() string { return strings.ToLower(strings.ReplaceAll(spec.Name, " ", "|")) }

// Synopsis returns the name and the syntax.
func (spec *Spec) Synopsis() string { return strings.TrimSpace(spec.Name + " " + spec.Syntax) }

// IsWrite reports whether the command may append to the log.
func (spec *Spec) IsWrite() bool { return spec.Access == service.Write }

// IsExclusive reports whether the command holds the state lock exclusively.
func (spec *Spec) IsExclusive() bool { return spec.IsWrite() || spec.Access == service.WriteCache }

// IsData reports whether every node that is up to date would give the same reply.
func (spec *Spec) IsData() bool {
	return spec.Access != service.NoAccess && spec.Flags&(OfNode|Broadcast|AfterBarrier) == 0
}

// AcceptsArity reports whether a request may have argumentCount arguments, including the name.
func (spec *Spec) AcceptsArity(argumentCount int) bool {
	return argumentCount == spec.Arity || spec.Arity < 0 && argumentCount >= -spec.Arity
}

// AddDemand adds a request of this command to the demand of its transaction.
func (spec *Spec) AddDemand(demand *service.Demand, request protocol.Request) {
	if spec.Flags&Grows != 0 {
		demand.GrowingItems += len(request)
	}
	if !spec.IsWrite() {
		return
	}
	if demand.AddWrite(request); spec.EstimateDemand != nil {
		spec.EstimateDemand(demand, spec, request)
	} else {
		demand.AddMembers(max(len(request)-2, 1))
	}
}
