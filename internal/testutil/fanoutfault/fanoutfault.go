// Package fanoutfault injects delivery failures into fan-out, for tests.
package fanoutfault

import "tlcache/fanout"

// NewWrapper returns a decorator for daemon.Config.WrapFanoutTarget. The decorated target calls
// inject before each delivery of a chunk, and fails the delivery if inject returns an error.
// inject must be safe for concurrent use.
func NewWrapper(inject func() error) func(fanout.Target) fanout.Target {
	return func(target fanout.Target) fanout.Target { return faultyTarget{target, inject} }
}

type faultyTarget struct {
	fanout.Target
	inject func() error
}

func (t faultyTarget) Deliver(parts []fanout.Part) (int, error) {
	if err := t.inject(); err != nil {
		return 0, err
	}
	return t.Target.Deliver(parts)
}
