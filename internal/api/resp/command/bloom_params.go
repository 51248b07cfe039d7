package command

import (
	"math"
	"slices"
	"strconv"

	"tlcache/internal/service"
	"tlcache/internal/state/bloom"
	"tlcache/protocol"
)

// The limits and error messages in this file are RedisBloom's, including the errors
// that have no code.
const (
	maxFilterCapacity  = 1 << 30
	maxFilterExpansion = 1 << 15
)

// parseReserve parses the arguments after BF.RESERVE's key. Like RedisBloom, it ignores
// unknown options.
func parseReserve(arguments [][]byte) (p bloom.Params, err error) {
	if len(arguments) > 5 {
		return p, NewArityError("bf.reserve")
	}
	errorRate, ok := parseErrorRate(arguments[0])
	switch {
	case !ok:
		return p, service.Invalidf("bad error rate")
	case !isValidErrorRate(errorRate):
		return p, service.Invalidf("error rate must be in the range (0.000000, 1.000000)")
	}
	capacity, ok := protocol.ParseInt(arguments[1])
	switch {
	case !ok:
		return p, service.Invalidf("bad capacity")
	case !isValidCapacity(capacity):
		return p, service.Invalidf("capacity must be in the range [1, %d]", maxFilterCapacity)
	}

	findOption := func(option string) int {
		return slices.IndexFunc(arguments, func(argument []byte) bool { return IsKeyword(argument, option) })
	}
	p = service.DefaultFilter
	p.ErrorRate, p.Capacity, p.NonScaling = errorRate, uint64(capacity), findOption("NONSCALING") >= 0
	index := findOption("EXPANSION")
	switch index {
	case -1:
		return p, nil
	case len(arguments) - 1:
		return p, service.Invalidf("no expansion")
	}
	expansion, ok := protocol.ParseInt(arguments[index+1])
	switch {
	case !ok:
		return p, service.Invalidf("bad expansion")
	case p.NonScaling && expansion != 0:
		return p, service.Error("Nonscaling filters cannot expand")
	case !isValidExpansion(expansion):
		return p, service.Invalidf("expansion must be in the range [0, %d]", maxFilterExpansion)
	}
	p.Expansion = uint32(expansion)
	return p, nil
}

// parseInsert parses BF.INSERT's options and leaves its items in a. With NOCREATE it
// returns nil.
func parseInsert(a *Args) (*bloom.Params, error) {
	p := service.DefaultFilter
	create := &p
	for !a.AcceptKeyword("ITEMS") {
		switch {
		case a.AcceptKeyword("NOCREATE"):
			create = nil
		case a.AcceptKeyword("NONSCALING"):
			p.NonScaling = true
		case a.AcceptKeyword("ERROR") && a.HasNext():
			errorRate, ok := parseErrorRate(a.Next("error_rate"))
			if !ok || !isValidErrorRate(errorRate) {
				return nil, service.Error("Bad error rate")
			}
			p.ErrorRate = errorRate
		case a.AcceptKeyword("CAPACITY") && a.HasNext():
			capacity, ok := protocol.ParseInt(a.Next("capacity"))
			if !ok || !isValidCapacity(capacity) {
				return nil, service.Error("Bad capacity")
			}
			p.Capacity = uint64(capacity)
		case a.AcceptKeyword("EXPANSION") && a.HasNext():
			expansion, ok := protocol.ParseInt(a.Next("expansion"))
			if !ok || !isValidExpansion(expansion) {
				return nil, service.Error("Bad expansion")
			}
			p.Expansion = uint32(expansion)
		case a.HasNext():
			return nil, service.Error("Unknown argument received")
		default:
			return nil, NewArityError("bf.insert")
		}
	}
	if !a.HasNext() {
		return nil, NewArityError("bf.insert")
	}
	return create, nil
}

func parseErrorRate(argument []byte) (float64, bool) {
	rate, err := strconv.ParseFloat(string(argument), 64)
	return rate, err == nil && !math.IsNaN(rate)
}

func isValidErrorRate(rate float64) bool { return rate > 0 && rate < 1 }
func isValidCapacity(n int64) bool       { return n >= 1 && n <= maxFilterCapacity }
func isValidExpansion(n int64) bool      { return n >= 0 && n <= maxFilterExpansion }

// The following functions implement [Spec.EstimateDemand]. They leave errors in the arguments to
// the handlers.

func estimateAddDemand(demand *service.Demand, _ *Spec, request protocol.Request) {
	demand.AddFilterItems(request[1], len(request)-2, nil)
}

func estimateInsertDemand(demand *service.Demand, _ *Spec, request protocol.Request) {
	params, _ := parseInsert(&Args{Rest: request[2:]})
	demand.AddFilterItems(request[1], len(request)-2, service.EncodeFilterHeaderOrNil(params))
}

func estimateReserveDemand(demand *service.Demand, _ *Spec, request protocol.Request) {
	if params, err := parseReserve(request[2:]); err == nil {
		demand.AddFilterItems(request[1], 0, service.EncodeFilterHeaderOrNil(&params))
	}
}

func estimateLoadDemand(demand *service.Demand, _ *Spec, request protocol.Request) {
	demand.AddFilterItems(request[1], 0, request[3])
}
