// Package timelinecache stores resident timelines as ring buffers of short
// references into one shared entry table, sorted by id regardless of arrival
// order.
//
// A timeline has two rings. One holds its pushed entries. The other, its window,
// caches the newest tweets of the sources that it follows, and may be dropped at
// any time. Timeline semantics and persistence are left to the caller.
//
// Reads and deliveries run concurrently, each holding the lock of the partition
// that it accesses. Methods documented as "Exclusive" require exclusive access to
// the whole cache and take no lock.
package timelinecache

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"tlcache/internal/storage/arena"
	"tlcache/internal/util/keyhash"
	"tlcache/internal/util/slot"
)

// A Cache holds the resident timelines.
type Cache struct {
	// IsPinActive reports whether timelines with the given Timeline.Pin, which is not 0, must stay resident.
	IsPinActive func(pin uint8) bool

	arena      *arena.Arena
	hasher     keyhash.Hasher
	limit      int // maximum entries per ring
	entries    entryTable
	visibility visibilityCache
	hotBytes   atomic.Int64
	partitions [slot.PartitionCount]Partition
}

// A Partition holds the timelines of a range of consecutive slots.
type Partition struct {
	sync.Mutex
	cache   *Cache
	index   int
	byKey   arena.Index[*Timeline]
	windows windowTable
	packed  packedTable
	hot     map[uint32]*hotKey // by timeline number
	stats   Stats
}

const maxSpinCount = 8192

// Lock spins for a few microseconds, about as long as [Cache.Prefetch] holds a
// partition, before it blocks. Blocking takes far longer, and with two busy cores
// would happen once per pipeline.
func (p *Partition) Lock() {
	for range maxSpinCount {
		if p.TryLock() {
			return
		}
	}
	p.Mutex.Lock()
}

// Stats are counters over the resident timelines.
type Stats struct {
	Timelines     int64
	Entries       int64
	PackedEntries int64 // the subset of Entries in packed timelines
	Rebuilds      int64
	HotHits       int64
}

// New returns an empty cache whose rings hold up to limit entries. isHidden
// evaluates an entry's visibility; the result is cached until [Cache.InvalidateVisibility].
func New(a *arena.Arena, limit int, isHidden func(Entry) (hidden bool)) *Cache {
	c := &Cache{arena: a, hasher: keyhash.New(), limit: limit}
	c.entries.init(a)
	c.visibility.init(isHidden)
	for i := range c.partitions {
		c.partitions[i].cache, c.partitions[i].index = c, i
	}
	return c
}

// Close frees all memory of the cache. Exclusive.
func (c *Cache) Close() {
	for i := range c.partitions {
		if p := &c.partitions[i]; p.stats != (Stats{}) {
			p.clear()
		}
		c.entries.index[i].Free(c.arena)
	}
	for _, block := range c.entries.view() {
		if block != nil {
			arena.Free(c.arena, block)
		}
	}
}

// Limit returns the maximum number of entries per ring.
func (c *Cache) Limit() int { return c.limit }

// SetLimit changes Limit, trims the pushed rings to it and drops every window.
// Exclusive.
func (c *Cache) SetLimit(limit int) {
	for i := range c.partitions {
		p := &c.partitions[i]
		p.evictPacked(nil)
		for t := range p.byKey.All {
			p.DropWindow(t)
			p.stats.Entries -= int64(t.pushed.trim(limit))
		}
	}
	c.limit = limit
}

// Stats returns the sum of the partitions' counters.
func (c *Cache) Stats() (total Stats) {
	for i := range c.partitions {
		p := &c.partitions[i]
		p.Lock()
		total.Timelines += p.stats.Timelines
		total.Entries += p.stats.Entries
		total.PackedEntries += p.stats.PackedEntries
		total.Rebuilds += p.stats.Rebuilds
		total.HotHits += p.stats.HotHits
		p.Unlock()
	}
	return total
}

// Partition returns the partition of key.
func (c *Cache) Partition(key []byte) *Partition { return &c.partitions[slot.Partition(key)] }

// PartitionOf returns the partition of t.
func (c *Cache) PartitionOf(t *Timeline) *Partition {
	return &c.partitions[slot.PartitionOfNumber(t.Number)]
}

// Find returns the timeline of key, unpacking it if necessary, or nil if it is not
// in memory.
func (p *Partition) Find(key []byte) *Timeline {
	hash := p.cache.hashKey(key)
	for t := range p.byKey.Candidates(hash) {
		if bytes.Equal(t.Key(), key) {
			return t
		}
	}
	return p.unpack(key, hash)
}

// Add inserts a resident timeline. pushed must be sorted oldest first.
func (p *Partition) Add(key []byte, number uint32, pushed []Entry) *Timeline {
	t := arena.Alloc[Timeline](p.cache.arena, key)
	t.Number, t.keyBytes = number, uint16(len(key))
	p.fillRing(&t.pushed, pushed, 0)
	p.Attach(t)
	return t
}

// Unlink removes t from the cache and frees its rings. The pointer t remains valid
// until Free.
func (p *Partition) Unlink(t *Timeline) {
	p.Detach(t)
	p.Release(t)
}

// Free releases an unlinked timeline.
func (c *Cache) Free(t *Timeline) { arena.Free(c.arena, t) }

// Release frees the rings of t, which is detached. The pointer t remains valid until Free.
func (p *Partition) Release(t *Timeline) {
	p.Evict(t)
	p.stats.Entries -= int64(t.pushed.len)
	t.pushed.free(p.cache.arena)
	t.unlinked = true
}

func (p *Partition) fillRing(r *ring, oldestFirst []Entry, extraCapacity int) {
	n := len(oldestFirst)
	if n == 0 {
		return
	}
	refs := slices.Grow(make([]ref, 0, 1024), n)[:n] // stack-allocated at the default limit
	p.cache.entries.internAll(refs, oldestFirst)
	r.reserve(p.cache.arena, n+extraCapacity, slices.Max(refs))
	for i, entry := range refs {
		r.refs.Set(i, entry)
	}
	r.len, r.newest = uint32(n), oldestFirst[n-1].ID
	p.stats.Entries += int64(n)
}

func (c *Cache) hashKey(key []byte) uint32 { return uint32(c.hasher.HashBytes(key)) }
