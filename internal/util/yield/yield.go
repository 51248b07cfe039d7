// Package yield lets client requests run during long background work.
//
// The Go runtime polls sockets only when a processor has no runnable goroutine, or
// otherwise every 10 to 20 ms. A fan-out backlog or a checkpoint is always
// runnable, so on one core every request would wait that long. runtime.Gosched
// does not help, because the caller stays runnable, and a sleep either ends before
// the poll or idles for a millisecond. Waiting on a pipe that is already readable
// blocks exactly until the next poll.
package yield

import (
	"errors"
	"os"
	"syscall"
)

// A Yielder is safe for concurrent use. Each poll resumes one of its callers, in order of arrival, so
// a request waits for one step of background work however many operations share the Yielder.
type Yielder struct {
	turn chan struct{} // a fair lock; that of a file lets one caller starve the others
	r, w *os.File
	raw  syscall.RawConn // of r
}

// New returns a Yielder, which must be closed.
func New() (*Yielder, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	raw, err := r.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, r.Close(), w.Close())
	}
	return &Yielder{turn: make(chan struct{}, 1), r: r, w: w, raw: raw}, nil
}

// Yield returns once the runtime has polled the network, or immediately on a
// system that cannot poll pipes. Errors are ignored: they affect only latency.
func (y *Yielder) Yield() {
	y.turn <- struct{}{}
	defer func() { <-y.turn }()
	var (
		b       [1]byte
		written bool
	)
	// Read waits for the poller each time the function returns false.
	_ = y.raw.Read(func(uintptr) (done bool) {
		if written {
			return true
		}
		_, err := y.w.Write(b[:])
		written = err == nil
		return !written
	})
	if written {
		_, _ = y.r.Read(b[:])
	}
}

// Close releases the pipe.
func (y *Yielder) Close() {
	y.r.Close()
	y.w.Close()
}
