// Package graph stores the sources, the timelines that follow them, and the authors that each
// timeline mutes. Timelines and sources are identified by number. The concurrency rules of package
// rows apply.
package graph

import (
	"bytes"
	"strconv"

	"tlcache/internal/storage/names"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

// MaxFollows is the maximum number of sources that one timeline may follow.
const MaxFollows = 250_000

// Activity holds a source's post counter.
type Activity struct {
	_     uint64 // format 1: the largest id posted
	Posts uint64 // all posts, including deleted ones
}

// A Source is a source's number and its Activity. Its first follow or post creates it. It is
// removed with its last follower, unless it has ever had a post.
type Source = names.Entry[Activity]

// A Graph holds all follows and mutes.
type Graph struct {
	meta            *rows.Table
	sources         names.Registry[Activity]
	follows         sets.Family[uint32] // timeline → sources
	bounds          sets.Family[Bound]  // timeline → FollowBounds.Since of its bounded follows
	generatedBounds sets.Family[Bound]  // timeline → FollowBounds.GeneratedSince, where lower than Since
	followers       sets.Family[uint32] // source → timelines
	mutes           sets.Family[uint64] // timeline → authors
}

// Open returns the graph stored in c.
func Open(c *rows.Cache) *Graph {
	return &Graph{
		meta: c.Meta(),
		sources: names.New[Activity](c, names.Tables{
			Entries: rows.Sources, Names: rows.SourceNames, Numbers: rows.SourceNumbers, Counters: rows.SourceCounters,
		}),
		follows:         sets.NewFamily[uint32](c, rows.Follows),
		bounds:          sets.NewFamily[Bound](c, rows.FollowBounds),
		generatedBounds: sets.NewFamily[Bound](c, rows.GeneratedIDBounds),
		followers:       sets.NewFamily[uint32](c, rows.Followers),
		mutes:           sets.NewFamily[uint64](c, rows.Mutes),
	}
}

// IsGroup reports whether name is the name of a group source. An author's source is named by the
// author's id in decimal, without leading zeros.
func IsGroup(name []byte) bool { return bytes.IndexByte(name, ':') >= 0 }

// FindSource returns the source with name.
func (g *Graph) FindSource(name []byte) (Source, bool) { return g.sources.Find(name) }

// FindAuthor returns an author's source.
func (g *Graph) FindAuthor(author uint64) (Source, bool) {
	return g.sources.Find(strconv.AppendUint(make([]byte, 0, 20), author, 10))
}

// SourceName returns the name of the source with the given number.
func (g *Graph) SourceName(source uint32) []byte { return g.sources.Name(source) }

// Follows returns the sources that a timeline follows.
func (g *Graph) Follows(timeline uint32) sets.Set[uint32] { return g.follows.GetSet(uint64(timeline)) }

// Followers returns the timelines that follow a source.
func (g *Graph) Followers(source uint32) sets.Set[uint32] { return g.followers.GetSet(uint64(source)) }

// Mutes returns the authors that timeline mutes. The caller may modify the set.
func (g *Graph) Mutes(timeline uint32) sets.Set[uint64] { return g.mutes.GetSet(uint64(timeline)) }

// PrefetchFollows prefetches the follow sets of up to rows.MaxBatchLookups timelines.
func (g *Graph) PrefetchFollows(group *rows.LookupBatch, timelines []uint64) {
	var first [rows.MaxBatchLookups]uint64
	g.follows.Prefetch(group, timelines, first[:])
}

// PrefetchFollowers prefetches the rows needed to find up to rows.MaxBatchLookups sources by name
// and to add timelines[i] to the followers of names[i]. It appends each source's probable number to
// sources.
func (g *Graph) PrefetchFollowers(group *rows.LookupBatch, sources []uint64, names [][]byte, timelines []uint64) []uint64 {
	sources = g.sources.Prefetch(group, sources, names)
	g.followers.Prefetch(group, sources, timelines)
	return sources
}

// EnsureSource returns the source with name, and creates it if necessary.
func (g *Graph) EnsureSource(name []byte) (Source, error) {
	if source, ok := g.sources.Find(name); ok {
		return source, nil
	}
	source, err := g.sources.Add(name, Activity{})
	if err == nil {
		g.followers.MarkEmpty(uint64(source.Number))
	}
	return source, err
}

// CountPost increments the post count of the source with name, and returns the source.
func (g *Graph) CountPost(name []byte) (Source, error) {
	source, err := g.EnsureSource(name)
	if err == nil {
		source.Value.Posts++
		g.sources.Update(name, source)
	}
	return source, err
}

// MarkWithoutFollows declares that a timeline has no follows, which saves disk reads.
func (g *Graph) MarkWithoutFollows(timeline uint32) {
	g.follows.MarkEmpty(uint64(timeline))
	g.bounds.MarkEmpty(uint64(timeline))
	g.generatedBounds.MarkEmpty(uint64(timeline))
}

// MarkWithoutMutes declares that a timeline has no mutes, which saves a disk read.
func (g *Graph) MarkWithoutMutes(timeline uint32) { g.mutes.MarkEmpty(uint64(timeline)) }

// Follow adds a follow and reports whether it is new.
func (g *Graph) Follow(timeline, source uint32, bounds FollowBounds) bool {
	if follows := g.Follows(timeline); !follows.Add(source) {
		return false
	}
	followers := g.Followers(source)
	followers.Add(timeline)
	if bounds.Bounded {
		g.Bounds(timeline).add(source, bounds)
	}
	return true
}

// Unfollow removes a follow and reports whether there was one.
func (g *Graph) Unfollow(timeline, source uint32) bool {
	if follows := g.Follows(timeline); !follows.Remove(uint64(source)) {
		return false
	}
	g.Bounds(timeline).remove(source)
	g.removeFollower(timeline, source)
	return true
}

func (g *Graph) removeFollower(timeline, source uint32) {
	followers := g.Followers(source)
	if followers.Remove(uint64(timeline)); followers.Len() > 0 {
		return
	}
	name := bytes.Clone(g.sources.Name(source))
	if found, ok := g.sources.Find(name); ok && found.Value.Posts == 0 {
		g.sources.Remove(name, source)
	}
}
