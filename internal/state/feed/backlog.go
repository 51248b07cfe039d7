package feed

import (
	"sort"

	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/sets"
	"tlcache/timelinecache"
)

// maxPull is the maximum number of posts that a read pulls into a window. With more, rebuilding the
// window is cheaper, so it also limits the pulled posts kept for one source.
const maxPull = 256

const (
	// maxMatchedFollows bounds the time for which a read matches follows against the backlog, under the
	// engine's lock. Beyond it, the window is rebuilt on a read view.
	maxMatchedFollows = 1 << 15
	followsPerQueue   = 8
)

// The backlog holds the posts that some window may lack: those whose fan-out is unfinished, and
// pulled posts, which are never fanned out. It drops posts to stay bounded. A window that was
// synced before a dropped post is rebuilt, so dropping costs time but not correctness.
type backlog struct {
	queues         map[uint32]*sourceQueue // by source
	newest, oldest *sourceQueue            // ends of a linked list ordered by sourceQueue.latest
	queueCounts    [1 << 14]uint32         // by hash of source; a zero avoids a map lookup
	size           int                     // number of posts plus number of queues
	droppedAt      uint64                  // like sourceQueue.droppedAt, for all sources
	recipients     recipientFilter
	unhides        unhideLog
}

// A sourceQueue holds one source's posts in the backlog.
type sourceQueue struct {
	source       uint32
	posts        []post // sorted by position
	pulledCount  int    // number of posts that are not fanned out
	latest       uint64 // position of the last post added
	droppedAt    uint64 // position of the last post dropped undelivered
	newer, older *sourceQueue
	inline       [1]post // initial storage of posts; most queues never hold a second post
}

type post struct {
	listing  tweets.Listing
	position uint64
	source   uint32
	tag      filterTag
}

func (p *post) toCachePost() timelinecache.Post {
	return timelinecache.Post{Entry: entryOf(&p.listing), Position: p.position, Source: p.source, Conditional: p.listing.Kind == tweets.ReplyToOther}
}

// latestPosition returns a position after which the backlog has no post, held or dropped, and no unhide.
func (b *backlog) latestPosition() uint64 {
	if b.newest == nil {
		return max(b.droppedAt, b.unhides.latest)
	}
	return max(b.newest.latest, b.droppedAt, b.unhides.latest)
}

// mayHavePostsFor reports whether the window of timeline, synced to position, may lack a post. It
// has no false negatives.
func (b *backlog) mayHavePostsFor(timeline uint32, position uint64) bool {
	return position < b.droppedAt || position < b.latestPosition() && b.recipients.mayInclude(timeline, position)
}

// add adds p, and drops the oldest queues while b.size exceeds limit. followers lists the followers
// of p's source, or is nil if they are too many.
func (b *backlog) add(p post, fannedOut bool, followers []uint32, limit int) {
	p.tag = b.recipients.add(p.position, fannedOut, followers)
	q := b.queues[p.source]
	if q != nil {
		b.unlink(q)
	} else {
		if b.queues == nil {
			b.queues = map[uint32]*sourceQueue{}
		}
		q = &sourceQueue{source: p.source}
		q.posts = q.inline[:0]
		b.queues[p.source] = q
		*b.queueCountSlot(p.source)++
		b.size++
	}
	b.pushNewest(q)
	q.posts, q.latest = append(q.posts, p), p.position
	b.size++
	if p.tag == pulled {
		q.pulledCount++
	}
	// Older posts that are being fanned out are dropped too: a window that could lack them was
	// synced before the dropped pulled post, and so is rebuilt.
	for q.pulledCount > maxPull {
		if q.posts[0].tag == pulled {
			q.pulledCount--
		}
		q.droppedAt = q.posts[0].position
		b.removePost(q, 0)
	}
	for b.size > limit {
		b.droppedAt = max(b.droppedAt, b.oldest.latest)
		b.removeQueue(b.oldest)
	}
}

// find returns the queue and index of a post. ok is false if the post was delivered or dropped.
func (b *backlog) find(source uint32, position uint64) (q *sourceQueue, i int, ok bool) {
	if q = b.queues[source]; q != nil {
		i = q.indexAfter(position) - 1
		ok = i >= 0 && q.posts[i].position == position
	}
	return q, i, ok
}

// removeDelivered removes a post that fan-out has delivered to every window.
func (b *backlog) removeDelivered(source uint32, position uint64) {
	if q, i, ok := b.find(source, position); ok {
		if b.removePost(q, i); len(q.posts) == 0 && q.droppedAt == 0 {
			b.removeQueue(q)
		}
	}
}

// appendPostsSince appends to dst the posts after position whose source is in follows. complete is
// false if there are more than maxPull, if some were dropped, or if finding them would take long. It
// omits a source if isExcluded, unless nil, is true for one of its posts.
func (b *backlog) appendPostsSince(dst []*post, position uint64, follows sets.Set[uint32], isExcluded func(*post) bool) (_ []*post, complete bool) {
	if position < b.droppedAt {
		return dst, false
	}
	appendMissed := func(q *sourceQueue) bool {
		missed := q.posts[q.indexAfter(position):]
		if isExcluded != nil && len(missed) > 0 && isExcluded(&missed[0]) {
			return true
		}
		if position < q.droppedAt || len(dst)+len(missed) > maxPull {
			return false
		}
		for i := range missed {
			dst = append(dst, &missed[i])
		}
		return true
	}
	// Iterate over whichever is cheaper: the queues with posts after position, or follows. One
	// queue costs about as much as followsPerQueue follows.
	q := b.newest
	for steps := min(follows.Len(), maxMatchedFollows) / followsPerQueue; q != nil && q.latest > position && steps >= 0; q, steps = q.older, steps-1 {
		if follows.Has(uint64(q.source)) && !appendMissed(q) {
			return dst, false
		}
	}
	if q == nil || q.latest <= position {
		return dst, true
	}
	if follows.Len() > maxMatchedFollows {
		return dst, false
	}
	dst = dst[:0]
	for run := range follows.LeavesInRange(0, 1<<32) {
		for _, source := range run {
			if *b.queueCountSlot(source) == 0 {
				continue
			}
			if q := b.queues[source]; q != nil && q.latest > position && !appendMissed(q) {
				return dst, false
			}
		}
	}
	return dst, true
}

// indexAfter returns the index of the first post after position.
func (q *sourceQueue) indexAfter(position uint64) int {
	return sort.Search(len(q.posts), func(i int) bool { return q.posts[i].position > position })
}

// removePost removes q.posts[i]. It shifts the posts before i, since i is usually small.
func (b *backlog) removePost(q *sourceQueue, i int) {
	b.recipients.remove(q.posts[i].tag)
	copy(q.posts[1:], q.posts[:i])
	q.posts = q.posts[1:]
	b.size--
}

func (b *backlog) removeQueue(q *sourceQueue) {
	for i := range q.posts {
		b.recipients.remove(q.posts[i].tag)
	}
	b.unlink(q)
	delete(b.queues, q.source)
	*b.queueCountSlot(q.source)--
	b.size -= 1 + len(q.posts)
}

func (b *backlog) queueCountSlot(source uint32) *uint32 { return &b.queueCounts[source*0x9e3779b1>>18] }

func (b *backlog) pushNewest(q *sourceQueue) {
	if q.newer, q.older = nil, b.newest; b.newest != nil {
		b.newest.newer = q
	} else {
		b.oldest = q
	}
	b.newest = q
}

func (b *backlog) unlink(q *sourceQueue) {
	if q.newer != nil {
		q.newer.older = q.older
	} else {
		b.newest = q.older
	}
	if q.older != nil {
		q.older.newer = q.newer
	} else {
		b.oldest = q.newer
	}
}
