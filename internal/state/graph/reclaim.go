package graph

import "tlcache/internal/storage/rows"

// mutesPerFollow is the number of mutes that cost as much to remove as one follow.
const mutesPerFollow = 8

// Reclaim removes up to limit follows of a dropped timeline, or as many mutes as cost the same, and
// reports whether it has neither left.
func (g *Graph) Reclaim(timeline uint32, limit int) (isDone bool) {
	sources := g.Follows(timeline).CollectFirst(limit)
	rows.ForEach(g.meta, len(sources), func(i int) { g.Unfollow(timeline, sources[i]) })
	mutes := g.Mutes(timeline)
	for _, author := range mutes.CollectFirst((limit - len(sources)) * mutesPerFollow) {
		mutes.Remove(author)
	}
	return g.Follows(timeline).Len() == 0 && mutes.Len() == 0
}
