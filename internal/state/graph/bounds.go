package graph

import (
	"tlcache/internal/state/record"
	"tlcache/internal/storage/sets"
)

// FollowBounds limit which tweets of its source a follow includes.
type FollowBounds struct {
	// Bounded indicates that only tweets with ids above Since are included, and tweets with
	// generated ids above GeneratedSince.
	Bounded bool
	Since   uint64
	// GeneratedSince is at most Since. It is lower if the source had a tweet with an id
	// ahead of the id generator when it was followed with SINCEID NOW.
	GeneratedSince uint64
}

// Includes reports whether the follow includes the tweet with id.
func (b FollowBounds) Includes(id uint64, isGenerated bool) bool {
	return !b.Bounded || id > b.Since || isGenerated && id > b.GeneratedSince
}

// BoundsOf returns the bounds in a Follow record.
func BoundsOf(r *record.Record) FollowBounds {
	b := FollowBounds{Bounded: r.Has(record.Bounded), Since: r.ID, GeneratedSince: r.ID}
	if r.Has(record.GeneratedID) {
		b.GeneratedSince = r.Count
	}
	return b
}

// SetIn encodes b in the Follow record r.
func (b FollowBounds) SetIn(r *record.Record) {
	r.Options, r.ID, r.Count = 0, 0, 0
	if b.Bounded {
		r.Options, r.ID = record.Bounded, b.Since
	}
	if b.Bounded && b.GeneratedSince < b.Since {
		r.Options, r.Count = record.Bounded|record.GeneratedID, b.GeneratedSince
	}
}

// A Bound is one of the two bounds of a follow, as it is stored.
type Bound struct{ Source, Since uint64 }

// TimelineBounds are the bounds of one timeline's follows.
type TimelineBounds struct{ all, generated sets.Set[Bound] }

// Bounds returns the bounds of a timeline's follows.
func (g *Graph) Bounds(timeline uint32) TimelineBounds {
	return TimelineBounds{g.bounds.GetSet(uint64(timeline)), g.generatedBounds.GetSet(uint64(timeline))}
}

// Get returns the bounds of the follow of source.
func (b TimelineBounds) Get(source uint32) FollowBounds {
	bound, ok := b.all.Get(uint64(source))
	if !ok {
		return FollowBounds{}
	}
	generated, ok := b.generated.Get(uint64(source))
	if !ok {
		generated = bound
	}
	return FollowBounds{Bounded: true, Since: bound.Since, GeneratedSince: generated.Since}
}

func (b TimelineBounds) add(source uint32, bounds FollowBounds) {
	b.all.Add(Bound{uint64(source), bounds.Since})
	if bounds.GeneratedSince < bounds.Since {
		b.generated.Add(Bound{uint64(source), bounds.GeneratedSince})
	}
}

func (b TimelineBounds) remove(source uint32) {
	b.all.Remove(uint64(source))
	b.generated.Remove(uint64(source))
}
