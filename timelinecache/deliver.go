package timelinecache

import (
	"math/bits"
	"slices"

	"tlcache/internal/storage/arena"
	"tlcache/internal/util/slot"
)

// A Post is a tweet to be delivered to windows.
type Post struct {
	Entry    Entry
	Position uint64
	Source   uint32
	// Conditional is set if the post reaches only some of its source's followers.
	Conditional bool
}

// A Batch collects deliveries for one Deliver call. The zero value is empty, and a
// Batch may be reused after Deliver.
type Batch struct {
	posts      []Post
	entries    []Entry
	refs       []ref
	deliveries []delivery
	sortBuffer []delivery
	blocks     [arena.PrefetcherCapacity]*windowBlock
	spills     []spill
	prefetcher arena.Prefetcher
}

// A delivery sends one post to a subset of the 64 timelines of one windowBlock.
type delivery struct {
	timelines uint64 // one bit per timeline
	first     uint32 // first timeline number of the block
	post      uint32
}

// A spill is a post that cannot be staged and must be inserted into a window's
// ring.
type spill struct {
	partition *Partition
	window    *Window
	post      uint32
}

// AddPost adds p to the batch. Later AddTimelines calls apply to it.
func (b *Batch) AddPost(p Post) { b.posts = append(b.posts, p) }

// AddTimelines adds recipients of the last post added. numbers must be ascending,
// within a call and across calls.
func (b *Batch) AddTimelines(numbers []uint32) {
	for len(numbers) > 0 {
		d := delivery{first: numbers[0] &^ 63, post: uint32(len(b.posts) - 1)}
		for ; len(numbers) > 0 && numbers[0]-d.first < 64; numbers = numbers[1:] {
			d.timelines |= 1 << (numbers[0] % 64)
		}
		b.deliveries = append(b.deliveries, d)
	}
}

// Deliver inserts the posts of b into the recipients that have a window, and
// returns the number of entries added. If a post might not reach a timeline, it
// calls reaches with the timeline's number and the post's index in b.
func (c *Cache) Deliver(b *Batch, reaches func(timeline uint32, post int) bool) (added int) {
	b.entries = b.entries[:0]
	for i := range b.posts {
		b.entries = append(b.entries, b.posts[i].Entry)
	}
	b.refs = slices.Grow(b.refs[:0], len(b.posts))[:len(b.posts)]
	c.entries.internAll(b.refs, b.entries)
	if len(b.posts) > 1 {
		b.sortByPartition()
	}
	for rest := b.deliveries; len(rest) > 0; {
		group := c.lockGroup(rest)
		added += c.deliverAndUnlock(b, group, reaches)
		rest = rest[len(group):]
	}
	b.posts, b.deliveries = b.posts[:0], b.deliveries[:0]
	return added
}

// HasWindows reports whether partition has any window to deliver to. It takes no
// lock: a window created concurrently is built from the sources, so it misses no
// post.
func (c *Cache) HasWindows(partition int) bool {
	return c.partitions[partition].windows.count.Load() > 0
}

func (d delivery) partition() int { return slot.PartitionOfNumber(d.first) }

// sortByPartition is a stable counting sort, so each window receives its posts in
// order.
func (b *Batch) sortByPartition() {
	var next [slot.PartitionCount]int32
	for _, d := range b.deliveries {
		next[d.partition()]++
	}
	start := int32(0)
	for i, count := range &next {
		next[i], start = start, start+count
	}
	sorted := slices.Grow(b.sortBuffer[:0], len(b.deliveries))[:len(b.deliveries)]
	for _, d := range b.deliveries {
		sorted[next[d.partition()]] = d
		next[d.partition()]++
	}
	b.deliveries, b.sortBuffer = sorted, b.deliveries
}

// lockGroup locks the partitions of a prefix of deliveries, and returns that
// prefix. A post with few followers has one or two deliveries per partition, too
// few to overlap their cache misses. Only the first lock is blocking, so holding
// several cannot deadlock.
func (c *Cache) lockGroup(deliveries []delivery) []delivery {
	const maxTimelines = 256
	c.partitions[deliveries[0].partition()].Lock()
	n := 1
	for timelines := 0; n < min(len(deliveries), arena.PrefetcherCapacity); n++ {
		last, partition := deliveries[n-1], deliveries[n].partition()
		timelines += bits.OnesCount64(last.timelines)
		if timelines >= maxTimelines || partition != last.partition() && !c.partitions[partition].TryLock() {
			break
		}
	}
	return deliveries[:n]
}

func (c *Cache) unlockGroup(group []delivery) {
	for i, d := range group {
		if i == 0 || d.partition() != group[i-1].partition() {
			c.partitions[d.partition()].Unlock()
		}
	}
}

// deliverAndUnlock performs the deliveries in group and unlocks their partitions.
// Each block and each window costs a cache miss, and each spill another in the
// ring. One pass per level lets the group's misses overlap.
func (c *Cache) deliverAndUnlock(b *Batch, group []delivery, reaches func(uint32, int) bool) (added int) {
	defer c.unlockGroup(group)
	for _, d := range group {
		c.partitions[d.partition()].windows.blocks.AddPrefetch(&b.prefetcher, hashWindowBlock(d.first))
	}
	b.prefetcher.Prefetch()
	for i, d := range group {
		b.blocks[i] = c.partitions[d.partition()].windows.findBlock(d.first)
		if w := b.blocks[i].find(uint32(bits.TrailingZeros64(d.timelines))); w != nil {
			arena.AddPrefetch(&b.prefetcher, w) // the hardware prefetcher loads the rest of the block
		}
	}
	b.prefetcher.Prefetch()
	b.spills = b.spills[:0]
	for i, d := range group {
		added += c.partitions[d.partition()].stage(b, d, b.blocks[i], reaches)
	}
	for spills := range slices.Chunk(b.spills, arena.PrefetcherCapacity) {
		for _, spill := range spills {
			spill.window.ring.addPrefetchEnd(&b.prefetcher, 0)
		}
		b.prefetcher.Prefetch()
		for _, spill := range spills {
			if spill.partition.insert(spill.window, b.refs[spill.post], b.posts[spill.post].Entry.ID) {
				added++
			}
		}
	}
	return added
}

// stage adds the post of d to the windows of block that can stage it, and returns
// their count. It appends the other recipients to b.spills.
func (p *Partition) stage(b *Batch, d delivery, block *windowBlock, reaches func(uint32, int) bool) (added int) {
	present, windows := block.getContents()
	post, entry := &b.posts[d.post], b.refs[d.post]
	author := AuthorFilter(1) << HashAuthor(post.Entry.Author)
	for remaining := d.timelines & present; remaining != 0; remaining &= remaining - 1 {
		w := &windows[bits.OnesCount64(present&(remaining&-remaining-1))]
		switch {
		case post.Position <= w.SyncedAt: // a read has already pulled the post
		case w.CheckedAuthors&author != 0 && p.cache.visibility.isExcluded(d.first+uint32(bits.TrailingZeros64(remaining)), post):
		case w.NeedsReachCheck(post) && !reaches(d.first+uint32(bits.TrailingZeros64(remaining)), int(d.post)):
		case post.Entry.ID > w.ring.newest && w.canStage():
			p.countInsertion(w)
			w.stage(entry, post.Entry.ID)
			added++
		default:
			b.spills = append(b.spills, spill{p, w, d.post})
		}
	}
	return added
}
