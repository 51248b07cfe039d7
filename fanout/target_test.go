package fanout

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"testing"
)

// post returns a post whose source is its follower count, which is all that
// split needs to know: the followers are numbered from zero.
func post(position uint64, followers int) Post {
	return Post{Position: position, Source: uint32(followers), Tweet: 100 + position, Followers: followers}
}

func split(source, from uint32, n int) uint32 {
	if end := from + uint32(n); end < source {
		return end - 1
	}
	return math.MaxUint32
}

func countFollowers(parts []Part) (followers int) {
	for _, p := range parts {
		followers += int(min(uint64(p.To)+1, uint64(p.Source)) - uint64(p.From))
	}
	return followers
}

// A recorder is a Target that records its calls.
type recorder struct {
	before func([]Part) error // if set, runs first in Deliver and may fail it

	mu        sync.Mutex // as the engine's: every method takes it
	parts     map[uint64][]Part
	delivered map[uint64]int
}

func newRecorder() *recorder {
	return &recorder{parts: map[uint64][]Part{}, delivered: map[uint64]int{}}
}

func (r *recorder) Split(source, from uint32, n int) uint32 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return split(source, from, n)
}

func (r *recorder) Deliver(parts []Part) (int, error) {
	if r.before != nil {
		if err := r.before(parts); err != nil {
			return 0, err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range parts {
		r.parts[p.Position] = append(r.parts[p.Position], p)
	}
	return countFollowers(parts), nil
}

func (r *recorder) Delivered(posts []Post) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range posts {
		r.delivered[p.Position]++
	}
}

// expectDelivered checks that these posts and no others were reported, once
// each, and that their parts cover every follower number once.
func (r *recorder) expectDelivered(t *testing.T, posts ...Post) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.delivered) != len(posts) {
		t.Fatalf("%d posts were reported, expected %d", len(r.delivered), len(posts))
	}
	for _, p := range posts {
		if n := r.delivered[p.Position]; n != 1 {
			t.Fatalf("%+v was reported %d times, expected once", p, n)
		}
		parts := r.parts[p.Position]
		slices.SortFunc(parts, func(a, b Part) int { return cmp.Compare(a.From, b.From) })
		next, tiled := uint64(0), true
		for _, part := range parts {
			tiled = tiled && uint64(part.From) == next && part.Source == p.Source
			next = uint64(part.To) + 1
		}
		if !tiled || next != math.MaxUint32+1 {
			t.Fatalf("%+v was delivered as %+v, expected every follower once", p, parts)
		}
	}
}
