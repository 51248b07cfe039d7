package feed

import (
	"errors"
	"time"

	"tlcache/timelinecache"
)

// DefaultScanTimeout is the default of Config.ScanTimeout.
const DefaultScanTimeout = 3 * time.Second

// ErrScanTimeout means that a read exceeded Config.ScanTimeout. The read fails instead of returning
// an incomplete page.
var ErrScanTimeout = errors.New("the read exceeded the scan timeout")

// A TimeoutError is ErrScanTimeout with the progress that the read has made. Repeating the read with
// the span FromFirstMatch, and with the count MatchCount unless that is 0, returns a page or fails
// with a smaller span or count.
type TimeoutError struct {
	// Rest is the part of the span that the read has not decided. It is not empty.
	Rest timelinecache.Span
	// MatchCount is the number of entries before Rest that the query selects.
	MatchCount int
	firstMatch uint64
}

func (e *TimeoutError) Error() string { return ErrScanTimeout.Error() }
func (e *TimeoutError) Unwrap() error { return ErrScanTimeout }

// FromFirstMatch returns Rest, extended to the first entry that the query selects.
func (e *TimeoutError) FromFirstMatch() timelinecache.Span {
	span := e.Rest
	switch {
	case e.MatchCount == 0:
	case span.OldestFirst:
		span.Min = e.firstMatch
	default:
		span.Max = e.firstMatch
	}
	return span
}

// addContinuation converts ErrScanTimeout to the TimeoutError of a read that has found r.page before
// rest. It returns other errors unchanged.
func (r *Reader) addContinuation(err error, rest timelinecache.Span) error {
	if !errors.Is(err, ErrScanTimeout) {
		return err
	}
	timeout := &TimeoutError{Rest: rest, MatchCount: len(r.page)}
	if len(r.page) > 0 {
		timeout.firstMatch = r.page[0].ID
	}
	return timeout
}

const (
	// maxLockedScanTime is how long a read may run under the engine's lock.
	maxLockedScanTime = time.Millisecond

	// A unit of work is a visit of one entry or listing, which takes about ten nanoseconds.
	workPerLookup     = 8
	workPerClockCheck = 2048
)

// A timer limits the duration of one read. It starts at the first merge or after workPerClockCheck,
// so that short reads from the rings never read the clock.
type timer struct {
	deadline        time.Time
	uncheckedWork   int
	isExpired       bool
	ignoresDeadline bool
}

func (t *timer) isPastDeadline() bool { return t.isExpired && !t.ignoresDeadline }

// AddWork counts work that belongs to the last opened read, in visits of one entry. It aborts a read
// that has held the engine's lock for too long, with a rows.Miss.
func (r *Reader) AddWork(units int) {
	if r.uncheckedWork += units; r.uncheckedWork >= workPerClockCheck {
		r.checkClock()
	}
}

// checkClock moves a read to a read view after maxLockedScanTime, and there sets isExpired after
// Config.ScanTimeout.
func (r *Reader) checkClock() {
	r.uncheckedWork = 0
	if now := time.Now(); r.deadline.IsZero() {
		timeout := r.feed.EffectiveScanTimeout()
		if r.feed.rows.IsNonBlocking() {
			timeout = min(timeout, maxLockedScanTime)
		}
		r.deadline = now.Add(timeout)
	} else if now.After(r.deadline) {
		if r.merger.miss != nil { // the time was spent on misses, and their rows load in parallel
			panic(r.merger.takeMiss())
		}
		r.feed.rows.RequireReadView()
		r.isExpired = true
	}
}
