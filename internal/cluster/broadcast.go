package cluster

import (
	"context"
	"sync/atomic"
)

// A broadcast wakes all goroutines that wait for a change.
type broadcast struct{ next atomic.Pointer[chan struct{}] }

func (b *broadcast) notify() {
	if waited := b.next.Swap(nil); waited != nil {
		close(*waited)
	}
}

// await blocks until condition is true or ctx ends, and reports whether it is true.
func (b *broadcast) await(ctx context.Context, condition func() bool) bool {
	for !condition() {
		raised := b.next.Load()
		if raised == nil {
			b.next.CompareAndSwap(nil, new(make(chan struct{})))
		} else if !condition() {
			select {
			case <-*raised:
			case <-ctx.Done():
				return false
			}
		}
	}
	return true
}
