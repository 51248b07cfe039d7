package feed

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

type emptyDisk struct{}

func (emptyDisk) Get([]byte, func([]byte)) error { return nil }

// newFollowSet returns a set of n sources: 0, stride, 2*stride and so on.
func newFollowSet(t *testing.T, n, stride uint32) sets.Set[uint32] {
	a := arena.New()
	t.Cleanup(a.Close)
	set := sets.NewFamily[uint32](rows.Open(rows.Config{Arena: a, DirtySet: checkpoint.NewDirtySet(), Disk: emptyDisk{}}), rows.Follows).GetSet(0)
	for i := range n {
		set.Add(i * stride)
	}
	return set
}

func (b *backlog) countItems() (n int) {
	for _, q := range b.queues {
		n += 1 + len(q.posts)
	}
	return n
}

// appendPostsSince may report an incomplete result, but a complete result has every post.
func TestBacklogNeverOmitsPostsFromCompleteResult(t *testing.T) {
	const steps = 2000
	// appendPostsSince iterates over a small follow set, and looks sources up in a large one.
	followers := []sets.Set[uint32]{newFollowSet(t, 1, 1), newFollowSet(t, 4, 3), newFollowSet(t, 400, 2)}
	for seed, c := range []struct {
		sources      uint32
		limit        int
		dropsNothing bool
	}{{50, 2 * steps, true}, {50, 100, false}, {2, 2 * steps, false}, {2, 300, false}, {5, 0, false}} {
		t.Run(fmt.Sprintf("seed %d %+v", seed, c), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(uint64(seed), 0))
			pulledOneIn := 3 + 30*(seed%2)
			var b backlog
			var undelivered []post
			for position := uint64(1); position <= steps; position++ {
				p, fannedOut := post{position: position, source: rng.Uint32N(c.sources)}, rng.IntN(pulledOneIn) > 0
				var recipients []uint32
				for timeline, follows := range followers {
					if follows.Has(uint64(p.source)) {
						recipients = append(recipients, uint32(timeline))
					}
				}
				if b.add(p, fannedOut, recipients, c.limit); !fannedOut {
					p.tag = pulled
				}
				undelivered = append(undelivered, p)
				if i := len(undelivered) - 1 - rng.IntN(min(len(undelivered), 20)); undelivered[i].tag != pulled {
					b.removeDelivered(undelivered[i].source, undelivered[i].position)
					undelivered = slices.Delete(undelivered, i, i+1)
				}
				if held := b.countItems(); held > c.limit || held != b.size {
					t.Fatalf("position %d: the backlog has %d posts and queues and size %d, expected equal values of at most %d", position, held, b.size, c.limit)
				}

				timeline := rng.IntN(len(followers))
				follows, synced := followers[timeline], position-rng.Uint64N(min(position+1, 1<<rng.IntN(12)))
				var actual, expected []uint64
				for _, p := range undelivered {
					if p.position > synced && follows.Has(uint64(p.source)) {
						expected = append(expected, p.position)
					}
				}
				if len(expected) > 0 && !b.mayHavePostsFor(uint32(timeline), synced) {
					t.Fatalf("position %d: mayHavePostsFor(%d, %d) = false, expected true for the posts %v", position, timeline, synced, expected)
				}
				missed, complete := b.appendPostsSince(nil, synced, follows, nil)
				for _, p := range missed {
					actual = append(actual, p.position)
				}
				slices.Sort(actual)
				mustBeComplete := c.dropsNothing && len(expected) <= maxPull || synced >= b.latestPosition()
				if (complete || mustBeComplete) && (!complete || !slices.Equal(actual, expected)) {
					t.Fatalf("position %d: appendPostsSince(%d) for %d follows = %v, %t; expected %v", position, synced, follows.Len(), actual, complete, expected)
				}
			}
		})
	}
}

func TestBacklogEmptiesAsPostsAreDelivered(t *testing.T) {
	var b backlog
	for position := range uint64(100) {
		b.add(post{position: position + 1, source: uint32(position % 7)}, true, [][]uint32{nil, {1, 2}}[position%2], 1000)
	}
	for _, position := range rand.New(rand.NewPCG(1, 0)).Perm(100) {
		b.removeDelivered(uint32(position%7), uint64(position+1))
	}
	if b.countItems() != 0 || b.latestPosition() != 0 {
		t.Errorf("the backlog has %d posts and queues and latest position %d, expected 0 and 0", b.countItems(), b.latestPosition())
	}
	b.add(post{position: 101}, true, []uint32{2, 3}, 1000)
	if b.mayHavePostsFor(1, 0) || !b.mayHavePostsFor(2, 0) {
		t.Errorf("after a post for timelines 2 and 3, mayHavePostsFor is %t for 1 and %t for 2; expected false and true", b.mayHavePostsFor(1, 0), b.mayHavePostsFor(2, 0))
	}
}

func TestPulledSourceDoesNotDisplaceOtherSources(t *testing.T) {
	const inactive, celebrity, limit = 0, 1, 2 * maxPull
	var b backlog
	b.add(post{position: 1, source: inactive}, true, nil, limit)
	for position := range uint64(10 * limit) {
		b.add(post{position: position + 2, source: celebrity}, false, nil, limit)
	}
	if missed, complete := b.appendPostsSince(nil, 0, newFollowSet(t, 1, 1), nil); len(missed) != 1 || !complete {
		t.Errorf("the inactive source's follower gets %d posts, complete %t; expected 1, true", len(missed), complete)
	}
}

func TestBacklogMatchingIsBounded(t *testing.T) {
	const queueCount = maxMatchedFollows / followsPerQueue
	var b backlog
	for i := range uint32(2 * queueCount) { // no follow set has an odd source
		b.add(post{position: uint64(i) + 1, source: 2*i + 1}, false, nil, 1<<20)
	}
	for _, c := range []struct {
		followCount uint32
		position    uint64
		expected    bool
	}{{maxMatchedFollows, 0, true}, {maxMatchedFollows + 1, queueCount, true}, {maxMatchedFollows + 1, 0, false}} {
		if _, complete := b.appendPostsSince(nil, c.position, newFollowSet(t, c.followCount, 2), nil); complete != c.expected {
			t.Errorf("appendPostsSince(%d) for %d follows is complete = %t, expected %t", c.position, c.followCount, complete, c.expected)
		}
	}
}
