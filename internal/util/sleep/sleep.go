// Package sleep blocks a background goroutine for a duration, or until another
// goroutine signals it.
package sleep

import (
	"context"
	"time"
)

// For sleeps for d. If ctx is done first, it returns ctx.Err().
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A Signal wakes the single goroutine that receives from it. It stays raised until
// it is received, and repeated raises are coalesced.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise raises s. It never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
