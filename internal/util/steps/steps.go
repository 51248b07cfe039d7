// Package steps divides a long operation that holds a lock into steps of bounded work.
package steps

// bytesPerItem is how many bytes take about as long to copy as one item takes to visit.
const bytesPerItem = 256

// A Limiter counts the work of an operation in items, each of about one CPU cache miss, and pauses
// the operation after each step. A nil Limiter never pauses.
type Limiter struct {
	// ShouldCancel, unless nil, reports whether the operation should give way to a more urgent one.
	ShouldCancel func() bool

	itemsPerStep, itemCount int
	pause                   func()
}

// NewLimiter returns a Limiter that calls pause after itemsPerStep items. pause releases the lock
// and takes it again, so anything that the lock guards may change during a call.
func NewLimiter(itemsPerStep int, pause func()) *Limiter {
	return &Limiter{itemsPerStep: itemsPerStep, pause: pause}
}

// IsCanceled reports whether the operation should end at the next point at which it can.
func (l *Limiter) IsCanceled() bool { return l != nil && l.ShouldCancel != nil && l.ShouldCancel() }

// AddItems counts work. It does not pause.
func (l *Limiter) AddItems(count int) {
	if l != nil {
		l.itemCount += count
	}
}

// AddBytes counts the work of copying or scanning size bytes. It does not pause.
func (l *Limiter) AddBytes(size int) { l.AddItems(size / bytesPerItem) }

// PauseIfDue pauses if the current step is complete. The caller must hold no pointer into the data
// that the lock guards.
func (l *Limiter) PauseIfDue() {
	if l != nil && l.itemCount >= l.itemsPerStep {
		l.itemCount = 0
		l.pause()
	}
}
