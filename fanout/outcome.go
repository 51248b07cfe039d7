package fanout

import (
	"slices"
	"time"
)

// maxRetries is how often a failed chunk is resent before it is dead-lettered.
const maxRetries = 3

// claim assigns the chunk of a received message to the workers. It returns nil if
// the message is late, duplicated or different from what was sent.
func (s *scheduler) claim(id uint64, parts []Part) *chunk {
	for _, c := range s.inFlight {
		if c.id == id && !c.claimed && slices.Equal(c.parts[:min(len(parts), len(c.parts))], parts) {
			c.claimed = true
			return c
		}
	}
	return nil
}

// listOverdue returns the chunks that have been in NATS for lossTimeout. It excludes
// claimed chunks, because a slow worker does not mean a lost message.
func (s *scheduler) listOverdue() (late []*chunk) {
	now := s.now()
	for _, c := range s.inFlight {
		if !c.claimed && !now.Before(c.at) {
			late = append(late, c)
		}
	}
	return late
}

// requeueInFlight requeues every chunk that is in NATS, without counting an attempt.
func (s *scheduler) requeueInFlight() {
	s.inFlight = slices.DeleteFunc(s.inFlight, func(c *chunk) bool {
		if !c.claimed {
			s.retries.push(c)
		}
		return !c.claimed
	})
}

// apply records that a chunk in flight was applied.
func (s *scheduler) apply(c *chunk) {
	s.removeInFlight(c)
	s.counts.Chunks++
	s.completeChunk(c.job)
}

// fail records a failed attempt of a chunk in flight, and reports whether the chunk
// was dead-lettered.
func (s *scheduler) fail(c *chunk, err error) (isDead bool) {
	s.removeInFlight(c)
	c.err, c.at = err, s.now()
	c.failures++
	if retry := c.failures - 1; retry < maxRetries {
		s.counts.Retries++
		c.at = c.at.Add(s.cfg.Backoff << retry)
		s.backingOff[retry].push(c)
		return false
	}
	s.dead = append(s.dead, c)
	c.job.dead++
	s.completeChunk(c.job)
	return true
}

func (s *scheduler) removeInFlight(c *chunk) {
	i := slices.Index(s.inFlight, c)
	s.inFlight = slices.Delete(s.inFlight, i, i+1)
}

// completeChunk records that one of j's chunks needs no more work.
func (s *scheduler) completeChunk(j *job) {
	j.live--
	switch {
	case j.live > 0 || !j.planned:
	case j.dead > 0:
		s.retire(j)
	default:
		s.applied = append(s.applied, j)
	}
}

func (s *scheduler) retire(j *job) {
	s.counts.Pending -= len(j.posts)
	s.pending.remove(j)
}

// takeApplied returns the jobs to report to the Target. They stay pending until
// retireReported is called, so that no waiter is released before Delivered returns.
func (s *scheduler) takeApplied() []*job {
	jobs := s.applied
	s.applied = nil
	return jobs
}

func (s *scheduler) retireReported(jobs []*job) {
	for _, j := range jobs {
		s.held -= len(j.posts)
		s.retire(j)
	}
}

func (s *scheduler) endBackoffs(now time.Time) {
	for i := range s.backingOff {
		for q := &s.backingOff[i]; len(*q) > 0 && !now.Before((*q)[0].at); {
			s.retries.push(q.pop())
		}
	}
}

func (s *scheduler) deadLetters(n int) []DeadLetter {
	letters := make([]DeadLetter, min(max(n, 0), len(s.dead)))
	for i := range letters {
		letters[i] = s.dead[i].deadLetter()
	}
	return letters
}

// retryDead gives every dead chunk a full set of attempts.
func (s *scheduler) retryDead() int {
	dead, now := s.dead, s.now()
	s.dead = nil
	for _, c := range dead {
		j := c.job
		if j.entry == nil {
			s.counts.Pending += len(j.posts)
			s.pending.add(j, now)
		}
		j.dead--
		j.live++
		c.failures = 0
		s.retries.push(c)
	}
	return len(dead)
}
