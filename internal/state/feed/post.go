package feed

import (
	"iter"
	"math"
	"slices"
	"sync"

	"tlcache/fanout"
	"tlcache/internal/state/graph"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
	"tlcache/internal/util/slot"
	"tlcache/timelinecache"
)

// A Dispatcher accepts posts for fan-out, and later causes calls of Deliver and Delivered for them.
// Offer returns false if it rejects the post.
type Dispatcher interface {
	Offer(fanout.Post) bool
	Observe(fanout.Observer)
}

// StartFanout sets the dispatcher. No timeline may be read before the call, because earlier posts
// are not added to the backlog, which is correct only while no window exists.
func (f *Feed) StartFanout(d Dispatcher) { f.dispatch = d }

// Post stores the tweet of r, which ends at position in the log, and offers it for fan-out. Every
// later read finds the tweet, in a window or in the backlog.
func (f *Feed) Post(r *record.Record, position uint64) error {
	t, err := f.tweets.Post(r)
	if err != nil || f.dispatch == nil {
		return err
	}
	f.invalidateLookups(r.ID)
	for i, source := range t.Sources {
		p := uncommittedPost{
			post:      post{listing: t.ListingIn(graph.IsGroup(r.Sources[i]), r.ID), position: position, source: source},
			followers: f.graph.Followers(source),
		}
		if f.rows.CanRollBack() {
			f.uncommittedPosts = append(f.uncommittedPosts, p)
		} else {
			f.startFanout(&p)
		}
	}
	if !r.Has(record.IsImported) {
		f.announcePost(r, t)
	}
	return nil
}

// An uncommittedPost may still be rolled back, so it is not in the backlog yet.
type uncommittedPost struct {
	post
	followers sets.Set[uint32]
	observer  fanout.Observer
}

// ObservePost attaches o to the fan-out of the uncommitted post that ends at position.
func (f *Feed) ObservePost(position uint64, o fanout.Observer) {
	for i := len(f.uncommittedPosts) - 1; i >= 0 && f.uncommittedPosts[i].position == position; i-- {
		f.uncommittedPosts[i].observer = o
	}
}

func (f *Feed) startFanout(p *uncommittedPost) {
	count := p.followers.Len()
	if count == 0 {
		return
	}
	if p.observer != nil {
		f.dispatch.Observe(p.observer)
		defer f.dispatch.Observe(nil)
	}
	fannedOut := count <= f.PullThreshold &&
		f.dispatch.Offer(fanout.Post{Position: p.position, Source: p.source, Tweet: p.listing.ID, Followers: count})
	f.backlog.add(p.post, fannedOut, p.followers.SingleLeafItems(), f.BacklogPosts)
}

// followsUncommittedPost reports whether timeline may follow the source of a post that neither its
// window nor the backlog has.
func (f *Feed) followsUncommittedPost(timeline uint32) bool {
	const maxCheckedPosts = 64
	return len(f.uncommittedPosts) > maxCheckedPosts || slices.ContainsFunc(f.uncommittedPosts, func(p uncommittedPost) bool {
		return f.graph.Follows(timeline).Has(uint64(p.source))
	})
}

// invalidateLookups invalidates the cached visibilities that depend on whether the tweet with id is stored.
func (f *Feed) invalidateLookups(id uint64) {
	if id <= f.largestLookup.Load() {
		f.Cache.InvalidateVisibility(id)
	}
}

// Split returns the end of the range of timeline numbers that starts at from and holds about n
// followers of source.
func (f *Feed) Split(source, from uint32, n int) (to uint32) {
	f.graph.Followers(source).PrefetchFrom(new(rows.LookupBatch), uint64(from))
	for run := range f.iterateFollowers(source, from, math.MaxUint32) {
		if n < len(run) {
			return run[n] - 1
		}
		n -= len(run)
	}
	return math.MaxUint32
}

// iterateFollowers yields the followers of source in [from, to], one leaf at a time. It does not
// load leaves that lie entirely in partitions with no window, such as those of other nodes.
func (f *Feed) iterateFollowers(source, from, to uint32) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		followers := f.graph.Followers(source)
		for next := uint64(from); next <= uint64(to); {
			if partition := slot.PartitionOfNumber(uint32(next)); !f.Cache.HasWindows(partition) {
				next = uint64(partition+1) << slot.NumberBits
				continue
			}
			run := followers.LeafItemsInRange(next, uint64(to))
			if len(run) == 0 || !yield(run) {
				return
			}
			next = uint64(run[len(run)-1]) + 1
		}
	}
}

type deliveryScratch struct {
	batch timelinecache.Batch
	posts []deliveredPost
}

type deliveredPost struct {
	*post
	// For a reply to another author: the key and number of its author's home timeline,
	// if that exists.
	homeKey []byte
	home    uint32
}

func (f *Feed) prepareDelivery(p *post) deliveredPost {
	if p.listing.Kind == tweets.ReplyToOther {
		key := graph.AppendHomeKey(nil, p.listing.Author)
		if k, ok := f.keys.FindStored(key); ok {
			return deliveredPost{p, key, k.Number}
		}
	}
	return deliveredPost{post: p}
}

var deliveryScratches = sync.Pool{New: func() any { return new(deliveryScratch) }}

// Deliver adds the posts in parts to the windows of their sources' current followers, and returns
// the number of entries added. With a miss, it has skipped some windows, and must be repeated once
// those rows are loaded.
func (f *Feed) Deliver(parts []fanout.Part) (added int, miss *rows.Miss) {
	s := deliveryScratches.Get().(*deliveryScratch)
	rows.Gather(len(parts), func(index int) {
		part := parts[index]
		q, i, ok := f.backlog.find(part.Source, part.Position)
		if !ok {
			return
		}
		s.posts = append(s.posts, f.prepareDelivery(&q.posts[i]))
		s.batch.AddPost(q.posts[i].toCachePost())
		for run := range f.iterateFollowers(part.Source, part.From, part.To) {
			s.batch.AddTimelines(run)
		}
	})
	added = f.Cache.Deliver(&s.batch, func(timeline uint32, i int) (reaches bool) {
		p := &s.posts[i]
		var key []byte // needed only for the home timeline of the post's author
		if timeline == p.home {
			key = p.homeKey
		}
		miss = miss.Merge(rows.Try(func() { reaches = f.reachesFollower(f.getFollower(timeline, key), p.source, &p.listing) }))
		return reaches
	})
	clear(s.posts)
	s.posts = s.posts[:0]
	deliveryScratches.Put(s)
	return added, miss
}

// Delivered removes posts from the backlog once fan-out has delivered them to every window.
func (f *Feed) Delivered(posts []fanout.Post) {
	for _, p := range posts {
		f.backlog.removeDelivered(p.Source, p.Position)
	}
}
