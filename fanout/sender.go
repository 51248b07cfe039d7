package fanout

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"

	"tlcache/fanout/internal/queue"
	"tlcache/internal/util/sleep"
)

// The redial delay doubles between these bounds.
const (
	minRedial = 10 * time.Millisecond
	maxRedial = time.Second
)

var errLost = errors.New("lost in NATS: sent but never received")

// runSender maintains a NATS session and sends chunks through it until the
// Dispatcher closes. After any session error it requeues the chunks in NATS and
// opens a new session with a new stream. It raises dialed after each attempt.
func (d *Dispatcher) runSender(ctx context.Context, dialed sleep.Signal) {
	outage := false
	redial := backoff.ExponentialBackOff{InitialInterval: minRedial, MaxInterval: maxRedial, Multiplier: 2}
	for {
		session, err := d.queue.Open(ctx, d.receive)
		d.update(func(s *scheduler) { s.counts.Connected = err == nil })
		dialed.Raise()
		if err == nil {
			if outage {
				d.cfg.Log.Info("fan-out reached NATS")
			}
			outage = false
			redial.Reset()
			err = (&sender{Dispatcher: d, session: session, maxMessageParts: countFittingParts(session.MaxPayload())}).serve(ctx)
			d.update(func(s *scheduler) {
				s.counts.Connected = false
				s.requeueInFlight()
			})
			if d.isClosing() {
				session.RemoveStream(ctx)
			}
			session.Close()
		}
		if !outage && !d.isClosing() {
			outage = true
			d.cfg.Log.Warn("fan-out is waiting for NATS", "error", err)
		}
		select {
		case <-time.After(redial.NextBackOff()):
		case <-d.closing:
			return
		}
	}
}

// A sender sends chunks through one session.
type sender struct {
	*Dispatcher
	session *queue.Session
	buf     []byte
	sent    int // chunks

	maxMessageParts int
}

// serve returns when the session breaks or the Dispatcher closes.
func (s *sender) serve(ctx context.Context) error {
	// A running timer is only moved earlier: an occasional spurious wake-up is cheaper
	// than a reset for every chunk.
	timer := time.NewTimer(0)
	defer timer.Stop()
	var timerAt time.Time
	for {
		if err := s.sendReady(ctx); err != nil {
			return err
		}
		s.mu.Lock()
		at := s.sched.wakeAt()
		s.mu.Unlock()
		if !at.IsZero() && (timerAt.IsZero() || at.Before(timerAt)) {
			timerAt = at
			timer.Reset(time.Until(at))
		}

		select {
		case <-s.wakeSender:
		case <-timer.C:
			timerAt = time.Time{}
			s.mu.Lock()
			late := s.sched.listOverdue()
			s.mu.Unlock()
			if err := s.handleUndelivered(ctx, errLost, late...); err != nil {
				return err
			}
		case err := <-s.session.Broken():
			return err
		case <-s.closing:
			return ErrClosed
		}
	}
}

// sendReady sends at most maxInFlight ready chunks, so that serve can handle its
// other events. If capacity has been freed meanwhile, wakeSender has been raised.
func (s *sender) sendReady(ctx context.Context) error {
	for range s.cfg.maxInFlight() {
		c, retry := s.takeChunk()
		if c == nil {
			break
		}
		m := message{run: s.run, chunk: c.id, parts: c.parts[:min(len(c.parts), s.maxMessageParts)]}
		s.buf = m.appendTo(s.buf[:0])

		// A first attempt needs no acknowledgment, since the chunk's arrival confirms it. A
		// retry waits for the stream's reply, to obtain the reason for a rejection.
		var err error
		if retry {
			err = s.session.PublishConfirmed(ctx, s.buf)
		} else {
			err = s.session.Publish(s.buf)
		}
		if err != nil {
			if err := s.handleUndelivered(ctx, err, c); err != nil {
				return err
			}
		}
		if s.sent++; s.sent%s.cfg.maxInFlight() == 0 {
			s.yielder.Yield()
		}
	}
	return nil
}

// takeChunk returns the next chunk, cut to size, and whether it has failed before.
func (s *sender) takeChunk() (c *chunk, retry bool) {
	s.mu.Lock()
	c, uncut := s.sched.next()
	retry = c != nil && c.failures > 0
	s.mu.Unlock()
	if uncut {
		to := s.target.Split(c.parts[0].Source, c.parts[0].From, s.cfg.ChunkFollowers)
		s.mu.Lock()
		s.sched.cut(c, to)
		s.mu.Unlock()
	}
	return c, retry
}

// handleUndelivered handles chunks that were not received. If the session is valid, it records a
// failed attempt for each; otherwise it returns the session's error.
func (s *sender) handleUndelivered(ctx context.Context, cause error, chunks ...*chunk) error {
	if len(chunks) == 0 {
		return nil
	}
	if err := s.session.Check(ctx); err != nil {
		return err
	}
	for _, c := range chunks {
		s.fail(c, false, cause)
	}
	return nil
}
