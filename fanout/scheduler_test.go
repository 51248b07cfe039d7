package fanout

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

var errBroken = errors.New("broken")

// A stepper drives a scheduler as the Dispatcher does, with a manual clock.
type stepper struct {
	scheduler
	clock  time.Time
	target *recorder
}

func newStepper() *stepper {
	s := &stepper{clock: time.Unix(1, 0), target: newRecorder()}
	s.cfg = Config{ChunkFollowers: 10, Workers: 1, MaxPending: 1000, Backoff: time.Minute}
	s.now = func() time.Time { return s.clock }
	return s
}

func (s *stepper) advance(d time.Duration) { s.clock = s.clock.Add(d) }

func (s *stepper) send() *chunk {
	c, uncut := s.next()
	if uncut {
		s.cut(c, split(c.parts[0].Source, c.parts[0].From, s.cfg.ChunkFollowers))
	}
	return c
}

func (s *stepper) deliver(c *chunk) {
	_, _ = s.target.Deliver(c.parts)
	s.apply(c)
}

func (s *stepper) report() {
	jobs := s.takeApplied()
	for _, j := range jobs {
		s.target.Delivered(j.posts)
	}
	s.retireReported(jobs)
}

// drain applies chunks one by one while any is ready, and returns the
// positions in each.
func (s *stepper) drain() (chunks [][]uint64) {
	for c := s.send(); c != nil; c = s.send() {
		var positions []uint64
		for _, p := range c.parts {
			positions = append(positions, p.Position)
		}
		chunks = append(chunks, positions)
		s.deliver(c)
	}
	s.report()
	return chunks
}

// kill fails the next chunk until it is dead. No other may be ready.
func (s *stepper) kill() {
	for c := s.send(); !s.fail(c, errBroken); c = s.send() {
		s.clock = c.at
	}
}

func (w *waiter) isReleased() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

func expectEqual[T any](t *testing.T, what string, got, expected T) {
	t.Helper()
	if !reflect.DeepEqual(got, expected) {
		t.Fatalf("%s: got %+v, expected %+v", what, got, expected)
	}
}

func TestChunkOrder(t *testing.T) {
	for name, tc := range map[string]struct {
		followers []int
		chunks    string
	}{
		"small posts share a chunk up to its size": {[]int{4, 0, 6, 1, 10}, "[[0 1 2] [3] [4]]"},
		"one follower more makes a post large":     {[]int{10, 11}, "[[0] [1] [1]]"},
		"small and large posts take turns":         {[]int{40, 10, 10}, "[[1] [0] [2] [0] [0] [0]]"},
		"a few large posts advance together":       {[]int{20, 20, 20, 30, 20}, "[[0] [1] [2] [3] [0] [1] [2] [3] [4] [3] [4]]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStepper()
			var posts []Post
			for i, n := range tc.followers {
				posts = append(posts, post(uint64(i), n))
				s.offer(posts[i])
			}
			s.addWaiter()
			expectEqual(t, "chunks", fmt.Sprint(s.drain()), tc.chunks)
			s.target.expectDelivered(t, posts...)
		})
	}
}

func TestBatchFitsAMessage(t *testing.T) {
	s := newStepper()
	for i := range maxParts + 1 {
		s.offer(post(uint64(i), 0))
	}
	expectEqual(t, "parts in the first chunk", len(s.send().parts), maxParts)
}

func TestLowPostRateIsBatched(t *testing.T) {
	s := newStepper()
	s.offer(post(1, 1))
	expectEqual(t, "a lone post", s.drain(), [][]uint64{{1}})

	s.offer(post(2, 1))
	_, needsWake := s.offer(post(3, 1))
	expectEqual(t, "wake-up from joining a batch", needsWake, false)
	expectEqual(t, "within the gap", s.drain(), nil)
	expectEqual(t, "wake time", s.wakeAt(), s.clock.Add(batchGap))
	s.advance(batchGap)
	expectEqual(t, "after the gap", s.drain(), [][]uint64{{2, 3}})

	s.offer(post(4, 1))
	s.addWaiter()
	s.offer(post(5, 1))
	expectEqual(t, "for a waiter", s.drain(), [][]uint64{{4}})
}

func TestSmallPostOvertakesLargePosts(t *testing.T) {
	s := newStepper()
	for i := range 10 {
		s.offer(post(uint64(i), 1_000_000))
	}
	for s.send() != nil {
		continue
	}
	expectEqual(t, "chunks planned", int(s.lastChunk), s.cfg.maxInFlight())

	s.offer(post(10, 1))
	expectEqual(t, "wake time at the in-flight limit", s.wakeAt(), s.clock.Add(lossTimeout))
	s.deliver(s.inFlight[0])
	expectEqual(t, "next chunk", s.send().parts, []Part{{Position: 10, Source: 1, To: math.MaxUint32}})
}

func TestCutAlwaysAdvances(t *testing.T) {
	s := newStepper()
	s.offer(post(1, 100))
	s.send()
	c, _ := s.next()
	s.cut(c, 0)
	expectEqual(t, "range after a cut before its start", s.send().parts[0].From, 11)
}

func TestBackoffThenDeadLetter(t *testing.T) {
	s := newStepper()
	s.offer(Post{Position: 1, Source: 1, Tweet: 7})
	s.offer(Post{Position: 1, Source: 2, Tweet: 7})
	s.offer(Post{Position: 2, Source: 1, Tweet: 8})
	w := s.addWaiter()
	for _, delay := range []time.Duration{time.Minute, 2 * time.Minute, 4 * time.Minute} {
		expectEqual(t, "dead-lettered", s.fail(s.send(), errLost), false)
		expectEqual(t, "wake time", s.wakeAt(), s.clock.Add(delay))
		s.advance(delay - 1)
		expectEqual(t, "chunk before the delay ends", s.send(), nil)
		s.advance(1)
	}
	expectEqual(t, "stats before the last attempt", s.stats(), Stats{Retries: 3, Pending: 3, Lag: 7 * time.Minute})
	expectEqual(t, "dead-lettered", s.fail(s.send(), errBroken), true)
	expectEqual(t, "released", w.isReleased(), true)
	expectEqual(t, "stats", s.stats(), Stats{Retries: 3, Dead: 1})
	expectEqual(t, "dead letters", s.deadLetters(5), []DeadLetter{{Chunk: 1, Tweets: []uint64{7, 8}, Attempts: 4, Error: "broken", At: s.clock}})
	expectEqual(t, "dead letters for a negative count", len(s.deadLetters(-1)), 0)
	expectEqual(t, "wake time", s.wakeAt(), time.Time{})
}

func TestDeadPostsAreHeldUntilDelivered(t *testing.T) {
	s := newStepper()
	s.cfg.MaxPending = 1
	p := post(1, 20)
	s.offer(p)
	s.deliver(s.send())
	s.kill()
	s.report()
	s.target.expectDelivered(t)
	ok, _ := s.offer(post(2, 1))
	expectEqual(t, "offer beside a dead post", ok, false)

	expectEqual(t, "requeued", s.retryDead(), 1)
	w := s.addWaiter()
	s.deliver(s.send())
	expectEqual(t, "released before the report", w.isReleased(), false)
	s.report()
	expectEqual(t, "released", w.isReleased(), true)
	s.target.expectDelivered(t, p)
	ok, _ = s.offer(post(2, 1))
	expectEqual(t, "offer afterwards", ok, true)
}

func TestOnlyChunksInNATSAreLostOrRecalled(t *testing.T) {
	s := newStepper()
	s.offer(post(1, 20))
	working, sent := s.send(), s.send()
	expectEqual(t, "claim with other parts", s.claim(working.id, sent.parts), nil)
	expectEqual(t, "claim", s.claim(working.id, working.parts), working)
	expectEqual(t, "second claim", s.claim(working.id, working.parts), nil)

	s.advance(lossTimeout - 1)
	expectEqual(t, "overdue early", s.listOverdue(), nil)
	s.advance(1)
	expectEqual(t, "overdue", s.listOverdue(), []*chunk{sent})

	s.requeueInFlight()
	expectEqual(t, "claim after recall", s.claim(sent.id, sent.parts), nil)
	expectEqual(t, "resent", s.send(), sent)
	expectEqual(t, "failures", sent.failures, 0)
	expectEqual(t, "in flight", s.inFlight, []*chunk{working, sent})
}

// Whatever happens, a waiter is released only for finished posts, and once the
// faults stop, waking only at wakeAt delivers every post exactly once.
func TestRandomEvents(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, s := rand.New(rand.NewPCG(seed, 0)), newStepper()
			s.cfg.MaxPending = 30
			var posts []Post
			isDead := map[Post]bool{}
			waiters := map[*waiter]int{} // to the number of posts before it
			for range 1000 {
				switch event := rng.IntN(20); {
				case event < 2:
					p := post(uint64(len(posts)), rng.IntN(1+rng.IntN(40)))
					if ok, _ := s.offer(p); ok {
						posts = append(posts, p)
					}
				case event < 8:
					if s.send() != nil && s.counts.Paused {
						t.Fatal("sent a chunk while paused")
					}
				case event < 14 && len(s.inFlight) > 0:
					c := s.inFlight[rng.IntN(len(s.inFlight))]
					if rng.IntN(3) == 0 {
						s.deliver(c)
					} else if s.fail(c, errBroken) {
						for _, p := range c.job.posts {
							isDead[p] = true
						}
					}
				case event == 14:
					s.advance(time.Duration(rng.IntN(5)) * time.Minute)
				case event == 15:
					s.report()
				case event == 16:
					s.counts.Paused = rng.IntN(4) == 0
				case event == 17:
					s.requeueInFlight()
				case event == 18 && rng.IntN(4) == 0:
					s.retryDead()
				case event == 19:
					waiters[s.addWaiter()] = len(posts)
				}
				for w, n := range waiters {
					if !w.isReleased() {
						continue
					}
					for _, p := range posts[:n] {
						if s.target.delivered[p.Position] == 0 && !isDead[p] {
							t.Fatalf("a waiter was released before %+v finished", p)
						}
					}
					delete(waiters, w)
				}
			}

			s.counts.Paused = false
			s.requeueInFlight()
			s.retryDead()
			for s.drain(); !s.wakeAt().IsZero(); s.drain() {
				s.clock = s.wakeAt()
			}
			s.target.expectDelivered(t, posts...)
			expectEqual(t, "held, pending and waiting", [3]int{s.held, s.counts.Pending, len(s.pending.waiters)}, [3]int{})
		})
	}
}
