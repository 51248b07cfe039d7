// Package fanout delivers posts to their followers' timelines. It splits posts into
// chunks, sends each through a NATS JetStream work queue to parallel workers,
// retries the chunks that fail, and dead-letters those that keep failing.
//
// The [Target] performs deliveries and is responsible for correctness: readers merge
// every post that has not been reported as delivered. No state outlives the process.
// NATS may lose any message, because the process retains each chunk until a worker
// has applied it.
package fanout

import (
	"errors"
	"time"
)

// ErrClosed is returned by a [Dispatcher.Wait] that Close interrupts.
var ErrClosed = errors.New("fan-out is closed")

// A Post is one tweet to be delivered to the followers of one source.
type Post struct {
	Position  uint64 // in the log; the Posts of one tweet share it
	Source    uint32
	Tweet     uint64 // used only to describe dead letters
	Followers int    // count at the time of the post; used only to size chunks
}

// A Part is a post's delivery to one range of followers.
type Part struct {
	Position uint64
	Source   uint32
	From, To uint32 // follower numbers, inclusive
}

// A Target owns the followers and their timelines. Its methods are called
// with no lock of the Dispatcher held, and must not keep the slices they get.
type Target interface {
	// Split returns the end of the range that starts at from and holds about
	// n followers, or math.MaxUint32 when that range reaches the last one.
	Split(source, from uint32, n int) (to uint32)

	// Deliver applies one chunk, whose parts are in the order offered, and
	// returns how many entries went into resident timelines. It runs on
	// parallel workers and sees the same parts again after an error or panic.
	Deliver(parts []Part) (int, error)

	// Delivered reports posts whose parts have all been applied, once each and in any
	// order. Calls do not overlap.
	Delivered(posts []Post)
}

// A DeadLetter describes a chunk that has exhausted its attempts.
type DeadLetter struct {
	Chunk    uint64
	Tweets   []uint64
	Attempts int
	Error    string // of the last attempt
	At       time.Time
}

// Stats is a snapshot of a Dispatcher.
type Stats struct {
	Deliveries uint64 // entries put into resident timelines
	Chunks     uint64 // chunks applied
	Retries    uint64 // failed attempts that were retried

	Pending int // posts with a chunk that is neither applied nor dead
	Dead    int // dead-lettered chunks

	Paused    bool
	Connected bool

	// Lag is the age of the oldest pending post. A dead-lettered post starts
	// again from zero when it is requeued.
	Lag time.Duration
}
