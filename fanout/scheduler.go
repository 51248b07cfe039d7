package fanout

import (
	"math"
	"slices"
	"time"
)

const (
	// maxRotating is how many large posts advance in round-robin order. It exceeds one
	// so that a very large post does not block the others, and is small because in-order
	// insertion into timelines is cheapest.
	maxRotating = 4

	// batchGap is the minimum interval between batches that are not full. A single post
	// is sent immediately, while a steady low rate costs one NATS round trip per
	// interval instead of one per post.
	batchGap = time.Millisecond

	// lossTimeout is how long a chunk may stay in NATS.
	lossTimeout = time.Second
)

// A lane is a class of work. Lanes are served in round-robin order to avoid
// starvation.
type lane int

const (
	laneSmall lane = iota
	laneLarge
	laneRetry
	lanes
)

// A scheduler selects the next chunk to send and (in outcome.go) records its
// outcome. It has no lock, goroutine, socket or timer: its owner calls it at each
// event and at the time that wakeAt returns.
//
//	        next           claim              apply
//	offer -------> in NATS -----> with a worker ----> takeApplied, retireReported
//	          ^     |    |          |
//	          | requeue  '-- fail --'
//	          |     |         |
//	          '- retries <- backing off, or dead until retryDead
type scheduler struct {
	cfg Config
	now func() time.Time

	small      fifo[job]
	filling    *job      // the last job of small, while it accepts posts
	fillUntil  time.Time // filling is not sent before this time
	rotating   fifo[job] // large posts under way
	large      fifo[job] // large posts that wait to join them
	retries    fifo[chunk]
	turn       lane
	lastChunk  uint64
	inFlight   []*chunk
	backingOff [maxRetries]fifo[chunk] // one for each delay, so each is in order of time
	dead       []*chunk
	applied    []*job // not yet reported to the Target

	observer Observer // of the posts being offered, or nil

	pending pendingList
	held    int   // posts pending or dead
	counts  Stats // except Dead and Lag
}

// offer queues p unless MaxPending posts are held. If p joins a waiting batch,
// needsWake is false: the results of next and wakeAt are unchanged.
func (s *scheduler) offer(p Post) (ok, needsWake bool) {
	if s.held >= s.cfg.MaxPending {
		return false, false
	}
	s.held++
	s.counts.Pending++

	j := s.filling
	if j == nil || len(j.posts) == maxParts || p.Followers > s.cfg.ChunkFollowers-j.followers {
		j, needsWake = new(job), true
		s.pending.add(j, s.now())
		switch {
		case p.Followers <= s.cfg.ChunkFollowers:
			s.small.push(j)
			s.filling = j
		case len(s.rotating) < maxRotating:
			s.rotating.push(j)
		default:
			s.large.push(j)
		}
	}
	j.posts = append(j.posts, p)
	j.followers += p.Followers
	if s.observer != nil {
		j.observe(s.observer)
	}
	return true, needsWake
}

// addWaiter returns a waiter for the posts offered so far. It closes the current batch,
// so that it is sent without delay and contains no later post.
func (s *scheduler) addWaiter() *waiter {
	s.filling = nil
	return s.pending.addWaiter()
}

// next returns a chunk to send, or nil. If uncut is true, the chunk covers all
// remaining followers of a large post, and the caller must call cut before the next
// call. That is a separate step because it calls the Target without the lock.
func (s *scheduler) next() (c *chunk, uncut bool) {
	now := s.now()
	s.endBackoffs(now)
	if !s.canSend() {
		return nil, false
	}
	for range lanes {
		turn := s.turn
		s.turn = (turn + 1) % lanes
		if c := s.nextIn(turn, now); c != nil {
			c.at, c.claimed = now.Add(lossTimeout), false
			s.inFlight = append(s.inFlight, c)
			return c, turn == laneLarge
		}
	}
	return nil, false
}

func (s *scheduler) canSend() bool {
	return !s.counts.Paused && len(s.inFlight) < s.cfg.maxInFlight()
}

func (s *scheduler) nextIn(l lane, now time.Time) *chunk {
	var j *job
	switch {
	case l == laneRetry && len(s.retries) > 0:
		return s.retries.pop()
	case l == laneLarge && len(s.rotating) > 0:
		j = s.rotating[0]
	case l == laneSmall && len(s.small) > 0:
		if s.small[0] == s.filling {
			if now.Before(s.fillUntil) {
				return nil
			}
			s.filling = nil
		}
		j = s.small.pop()
		j.planned = true
		s.fillUntil = now.Add(batchGap)
	default:
		return nil
	}
	s.lastChunk++
	return j.newChunk(s.lastChunk)
}

// cut ends an uncut chunk at follower number to.
func (s *scheduler) cut(c *chunk, to uint32) {
	j := s.rotating.pop()
	to = max(to, j.from) // make progress even if Split does not
	c.parts[0].To = to
	c.at = s.now().Add(lossTimeout) // Split may have been slow
	if to < math.MaxUint32 {
		j.from = to + 1
		s.rotating.push(j)
		return
	}
	j.planned = true
	if len(s.large) > 0 {
		s.rotating.push(s.large.pop())
	}
}

// wakeAt returns the earliest time at which the result of next or listOverdue
// changes without another event, or the zero time if there is none.
func (s *scheduler) wakeAt() (at time.Time) {
	consider := func(t time.Time) {
		if at.IsZero() || t.Before(at) {
			at = t
		}
	}
	if s.filling != nil && s.canSend() {
		consider(s.fillUntil)
	}
	for _, q := range s.backingOff {
		if len(q) > 0 {
			consider(q[0].at)
		}
	}
	if i := slices.IndexFunc(s.inFlight, func(c *chunk) bool { return !c.claimed }); i >= 0 {
		consider(s.inFlight[i].at)
	}
	return at
}

func (s *scheduler) stats() Stats {
	stats := s.counts
	stats.Dead = len(s.dead)
	if j := s.pending.oldest(); j != nil {
		stats.Lag = s.now().Sub(j.since)
	}
	return stats
}

// A fifo is a first-in, first-out queue.
type fifo[T any] []*T

func (q *fifo[T]) push(v *T) { *q = append(*q, v) }

func (q *fifo[T]) pop() *T {
	v := (*q)[0]
	(*q)[0] = nil // or the array would keep v alive
	*q = (*q)[1:]
	return v
}
