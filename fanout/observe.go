package fanout

import "time"

// An Observer follows a post through fan-out.
type Observer interface {
	// Attempted is called, on any goroutine and with no lock of the Dispatcher
	// held, after each attempt at a chunk that carries the post.
	Attempted(Attempt)
}

// An Attempt is one trip of a chunk through NATS to a worker.
type Attempt struct {
	Chunk   uint64
	Posts   int // that share the chunk
	Retries int // earlier attempts that failed
	Entries int // put into resident timelines, for all those posts
	Err     error

	// Received is when a worker took the chunk, or zero if none did.
	Sent, Received, Ended time.Time
}

// Observe attaches o to the posts offered until the next call, which may pass nil.
// The caller must ensure that no other posts are offered in between.
func (d *Dispatcher) Observe(o Observer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sched.observer = o
}

// observe adds o once, however many sources its tweet has.
func (j *job) observe(o Observer) {
	if n := len(j.observers); n == 0 || j.observers[n-1] != o {
		j.observers = append(j.observers, o)
	}
}

// attempt returns the initial description of the attempt in flight for c.
func (c *chunk) attempt() Attempt {
	return Attempt{Chunk: c.id, Posts: len(c.parts), Retries: c.failures, Sent: c.at.Add(-lossTimeout)}
}

// report ends an attempt. A job's observers are fixed before it is first sent.
func (j *job) report(a Attempt, err error) {
	a.Ended, a.Err = time.Now(), err
	for _, o := range j.observers {
		o.Attempted(a)
	}
}
