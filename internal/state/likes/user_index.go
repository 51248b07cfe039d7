package likes

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
	"tlcache/internal/util/keyhash"
)

// A userIndex finds the likes of one user at a cost that does not depend on the
// likes of others.
//
// A sorted set for each user would cost every like a random row read and write. So
// the sets are the leaves of a buffer tree: a like is appended to one of a few
// root buffers, which stay in the CPU cache and are chosen by a hash of the user,
// and a full buffer moves its likes to its children in bulk. A user's likes are in one
// buffer on each level and in the user's set.
//
// Adding and removing a like append the same item. A like exists if the index holds
// it an odd number of times, and pairs cancel when they meet in a full buffer.
type userIndex struct {
	// buffers maps a bufferID to a bufferHeader followed by the items of the last,
	// partial chunk, and a bufferID and a chunk index to the items of a full chunk.
	buffers *rows.Table
	leaves  sets.Family[uint64] // user → tweets
}

// These constants are part of the data format.
const (
	rootBits    = 3 // of the user's hash, which select a buffer on level 0
	bitsPerNext = 6 // the additional bits on each further level
	childCount  = 1 << bitsPerNext
	levelCount  = 4

	itemBytes       = 16
	chunkItems      = 64
	fullHeadBytes   = (1 + chunkItems) * itemBytes
	minBufferChunks = 32
)

type like struct{ tweet, user uint64 }

func (l like) compare(other like) int {
	return cmp.Or(cmp.Compare(l.tweet, other.tweet), cmp.Compare(l.user, other.user))
}

// A bufferHeader has the size of a like, so that a head row is an array of likes.
type bufferHeader struct {
	fullChunks uint64
	_          uint64
}

// A bufferID is a 1 bit followed by the bits of the hash that select the buffer.
type bufferID uint32

func bufferOf(user uint64, level int) bufferID {
	hash := (user ^ user>>32) * 0x9e3779b97f4a7c15
	bitCount := rootBits + level*bitsPerNext
	return bufferID(1<<bitCount | hash>>(64-bitCount))
}

// capacityChunks differs between siblings. They fill at the same rate, so with one
// capacity a single like would flush many of them.
func (b bufferID) capacityChunks() uint64 { return minBufferChunks + uint64(b%childCount) }

func (b bufferID) headKey() []byte {
	return binary.BigEndian.AppendUint32(make([]byte, 0, 4), uint32(b))
}

func (b bufferID) chunkKey(index uint64) []byte { return rows.EncodeKey(uint64(b)<<32 | index) }

func openUserIndex(c *rows.Cache) userIndex {
	return userIndex{c.OpenTable(rows.LikeBuffers, rows.WriteAround), sets.NewFamily[uint64](c, rows.UserLikes)}
}

// toggle records that l was added or removed.
func (x userIndex) toggle(l like) { x.insert(bufferOf(l.user, 0), 0, []like{l}) }

// insert appends items to a buffer, and flushes it if that fills it.
func (x userIndex) insert(buffer bufferID, level int, items []like) {
	if x.append(buffer, items) < buffer.capacityChunks() {
		return
	}
	remaining := cancelPairs(x.read(buffer))
	x.clear(buffer)
	switch {
	case len(remaining) <= minBufferChunks*chunkItems/2:
		x.append(buffer, remaining)
	case level == levelCount-1:
		rows.Gather(len(remaining), func(i int) { x.leaves.GetSet(remaining[i].user).Has(remaining[i].tweet) })
		for _, l := range remaining {
			if leaf := x.leaves.GetSet(l.user); !leaf.Remove(l.tweet) {
				leaf.Add(l.tweet)
			}
		}
	default:
		groups := groupByChild(remaining, level+1)
		rows.ForEach(x.buffers, childCount, func(index int) { x.insert(buffer<<bitsPerNext|bufferID(index), level+1, groups[index]) })
	}
}

// groupByChild splits the items of one buffer by the index of their buffer on childLevel.
func groupByChild(items []like, childLevel int) (groups [childCount][]like) {
	var counts [childCount]int
	for _, l := range items {
		counts[bufferOf(l.user, childLevel)%childCount]++
	}
	free := make([]like, len(items))
	for index, count := range counts {
		groups[index], free = free[:0:count], free[count:]
	}
	for _, l := range items {
		group := &groups[bufferOf(l.user, childLevel)%childCount]
		*group = append(*group, l)
	}
	return groups
}

// append adds items to a buffer. It returns the buffer's number of full chunks, or 0 if
// there are no items.
func (x userIndex) append(buffer bufferID, items []like) (fullChunks uint64) {
	if len(items) == 0 {
		return 0
	}
	head := x.buffers.Find(buffer.headKey())
	if len(head.Value()) == 0 {
		head = x.buffers.Create(buffer.headKey())
		clear(x.buffers.Resize(head, itemBytes))
	}
	for len(items) > 0 {
		end := len(head.Value())
		added := x.buffers.Splice(head, end, end, min(len(items)*itemBytes, fullHeadBytes-end))
		items = items[copy(arena.View[like](added), items):]
		if fullChunks = arena.View[bufferHeader](head.Value())[0].fullChunks; len(head.Value()) == fullHeadBytes {
			chunk := x.buffers.Create(buffer.chunkKey(fullChunks))
			copy(x.buffers.Resize(chunk, chunkItems*itemBytes), head.Value()[itemBytes:])
			fullChunks++
			arena.View[bufferHeader](x.buffers.Resize(head, itemBytes))[0].fullChunks = fullChunks
		}
	}
	return fullChunks
}

// read returns a copy of a buffer's items.
func (x userIndex) read(buffer bufferID) (items []like) {
	head := x.buffers.Get(buffer.headKey())
	if len(head) == 0 {
		return nil
	}
	fullChunks := arena.View[bufferHeader](head)[0].fullChunks
	items = make([]like, 0, (fullChunks+1)*chunkItems)
	rows.Gather(int(fullChunks), func(index int) {
		items = append(items, arena.View[like](x.buffers.Get(buffer.chunkKey(uint64(index))))...)
	})
	return append(items, arena.View[like](head)[1:]...)
}

func (x userIndex) clear(buffer bufferID) {
	header, _ := rows.Load[bufferHeader](x.buffers, buffer.headKey())
	for index := range header.fullChunks {
		x.buffers.DeleteExisting(buffer.chunkKey(index))
	}
	x.buffers.Delete(buffer.headKey())
}

// cancelPairs keeps the first of each item that occurs an odd number of times. It uses
// open addressing, which costs a fraction of a map or a sort.
func cancelPairs(items []like) []like {
	slots := make([]int32, 2<<bits.Len(uint(len(items)))) // 1 + an index in items, or 0
	mask, hasher := uint64(len(slots)-1), keyhash.New()
	isOdd := make([]bool, len(items))
	for i, l := range items {
		slot := hasher.HashUint64s(l.tweet, l.user, 1) & mask
		for slots[slot] != 0 && items[slots[slot]-1] != l {
			slot = (slot + 1) & mask
		}
		if slots[slot] == 0 {
			slots[slot] = int32(i + 1)
		}
		isOdd[slots[slot]-1] = !isOdd[slots[slot]-1]
	}
	kept := items[:0]
	for i, l := range items {
		if isOdd[i] {
			kept = append(kept, l)
		}
	}
	return kept
}

// take removes up to limit tweets from the index of a user who adds no more likes,
// and reports whether more may be left. Over all calls it returns every tweet that
// the user likes, and possibly some that the user has unliked.
func (x userIndex) take(user uint64, limit int) (tweets []uint64, more bool) {
	buffersDrained := x.leaves.GetSet(user).Len() == 0
	if buffersDrained {
		x.moveToLeaf(user)
	}
	leaf := x.leaves.GetSet(user)
	tweets = leaf.CollectFirst(limit)
	for _, tweet := range tweets {
		leaf.Remove(tweet)
	}
	return tweets, leaf.Len() > 0 || !buffersDrained
}

// moveToLeaf moves the tweets of user from the buffers to the user's set.
func (x userIndex) moveToLeaf(user uint64) {
	leaf := x.leaves.GetSet(user)
	var itemsByLevel [levelCount][]like
	rows.Gather(levelCount, func(level int) { itemsByLevel[level] = x.read(bufferOf(user, level)) })
	for level, items := range itemsByLevel {
		buffer := bufferOf(user, level)
		if !slices.ContainsFunc(items, func(l like) bool { return l.user == user }) {
			continue
		}
		x.clear(buffer)
		for _, l := range items {
			if l.user == user {
				leaf.Add(l.tweet)
			}
		}
		x.append(buffer, slices.DeleteFunc(items, func(l like) bool { return l.user == user }))
	}
}
