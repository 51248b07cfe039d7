package fanout

import (
	"fmt"
	"runtime/debug"
	"time"

	"tlcache/fanout/internal/queue"
)

// A task is a chunk that came back from NATS.
type task struct {
	chunk *chunk
	parts []Part // a copy, so that the Target cannot modify the parts of a retry
	msg   queue.Message
}

// receive passes a message from NATS to the workers, or drops it if it matches no
// chunk in flight. It never blocks on a worker, so the sender can distinguish a lost
// chunk from a slow one.
func (d *Dispatcher) receive(msg queue.Message) {
	var c *chunk
	m, err := decodeMessage(msg.Data())
	if err == nil && m.run == d.run {
		d.mu.Lock()
		c = d.sched.claim(m.chunk, m.parts)
		d.mu.Unlock()
	}
	if c == nil {
		d.cfg.Log.Debug("fan-out dropped an unknown message", "chunk", m.chunk, "error", err)
		msg.Ack()
		return
	}
	d.work <- task{chunk: c, parts: append(m.parts, c.parts[len(m.parts):]...), msg: msg}
}

func (d *Dispatcher) runWorker() {
	for {
		select {
		case t := <-d.work:
			d.runTask(t)
		case <-d.closing:
			return
		}
	}
}

func (d *Dispatcher) runTask(t task) {
	attempt := t.chunk.attempt() // only its worker changes a claimed chunk
	attempt.Received = time.Now()
	n, err := d.deliver(t.parts)
	attempt.Entries = n
	t.chunk.job.report(attempt, err)
	t.msg.Ack() // even after a failure: a retry is a new message
	d.update(func(s *scheduler) {
		s.counts.Deliveries += uint64(n) // a retry will not count these again
		if err == nil {
			s.apply(t.chunk)
		}
	})
	if err != nil {
		d.fail(t.chunk, true, err)
	}
}

func (d *Dispatcher) deliver(parts []Part) (n int, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v", v)
			d.cfg.Log.Error("fan-out delivery panicked", "error", err, "stack", string(debug.Stack()))
		}
	}()
	return d.target.Deliver(parts)
}

// runReporter reports applied posts to the Target. Posts that complete during one
// call are batched into the next, so a contended Target gets larger batches.
func (d *Dispatcher) runReporter() {
	var posts []Post
	for {
		select {
		case <-d.wakeReporter:
		case <-d.closing:
			return
		}
		d.mu.Lock()
		jobs := d.sched.takeApplied()
		d.mu.Unlock()
		if len(jobs) == 0 {
			continue
		}
		posts = posts[:0]
		for _, j := range jobs {
			posts = append(posts, j.posts...)
		}
		d.target.Delivered(posts)
		d.mu.Lock()
		d.sched.retireReported(jobs)
		d.mu.Unlock()
	}
}
