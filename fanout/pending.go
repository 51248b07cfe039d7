package fanout

import (
	"container/list"
	"slices"
	"time"
)

// A pendingList lists the pending jobs, oldest first, and releases their waiters. The
// zero value is empty.
type pendingList struct {
	jobs    list.List
	serial  uint64 // of the job added last
	waiters []*waiter
}

// A waiter waits for every job up to a serial number.
type waiter struct {
	serial uint64
	done   chan struct{}
}

func (l *pendingList) add(j *job, now time.Time) {
	l.serial++
	j.entry, j.serial, j.since = l.jobs.PushBack(j), l.serial, now
}

func (l *pendingList) remove(j *job) {
	l.jobs.Remove(j.entry)
	j.entry = nil
	l.release()
}

// oldest returns nil if no job is pending.
func (l *pendingList) oldest() *job {
	if e := l.jobs.Front(); e != nil {
		return e.Value.(*job)
	}
	return nil
}

// addWaiter returns a waiter for the jobs that are pending now.
func (l *pendingList) addWaiter() *waiter {
	w := &waiter{serial: l.serial, done: make(chan struct{})}
	l.waiters = append(l.waiters, w)
	l.release()
	return w
}

// removeWaiter removes a waiter whose Wait has been canceled.
func (l *pendingList) removeWaiter(w *waiter) {
	l.waiters = slices.DeleteFunc(l.waiters, func(v *waiter) bool { return v == w })
}

func (l *pendingList) release() {
	oldest, n := l.oldest(), 0
	for n < len(l.waiters) && (oldest == nil || l.waiters[n].serial < oldest.serial) {
		close(l.waiters[n].done)
		n++
	}
	l.waiters = slices.Delete(l.waiters, 0, n)
}
