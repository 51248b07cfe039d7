package rows

import (
	"sync/atomic"

	"tlcache/internal/storage/arena"
	"tlcache/internal/util/steps"
)

// A Pin marks the data that one operation has loaded. That data is not evicted while the Pin is
// active, so an operation that is retried makes progress however full the cache is.
type Pin uint8

// The range of pins. NoPin is never active.
const (
	NoPin  Pin = 0
	MaxPin Pin = 127
)

type pinTable [MaxPin + 1]atomic.Bool

// SetPinActive activates or deactivates pin. It takes no lock.
func (c *Cache) SetPinActive(pin Pin, isActive bool) { c.activePins[pin].Store(isActive) }

// IsPinActive reports whether data that is marked with pin must stay resident.
func (c *Cache) IsPinActive(pin Pin) bool { return c.activePins[pin].Load() }

// Evict evicts a shard's clean rows that are not pinned and were not read since the last call.
// Like Clip and Compact, it requires exclusive access except while limiter pauses.
func (c *Cache) Evict(shard int, limiter *steps.Limiter) {
	c.shards[shard].index.Sweep(c.Arena, limiter, func(entry **Row) bool {
		r := *entry
		if c.IsPinActive(r.pin()) {
			return true
		}
		if r.isUsed() || !c.DirtySet.IsClean(r.stamp) {
			r.meta.And(^(usedBit | pinMask))
			return true
		}
		c.evict(r)
		limiter.AddItems(1)
		return false
	})
}

// Clip releases the unused capacity of a shard's clean rows.
func (c *Cache) Clip(shard int, limiter *steps.Limiter) {
	c.shards[shard].index.Sweep(c.Arena, limiter, func(r **Row) bool {
		if c.DirtySet.IsClean((*r).stamp) {
			limiter.AddBytes((*r).value.Clip(c.Arena))
		}
		return true
	})
}

// Compact moves a shard's rows as the arena's running compaction requires.
func (c *Cache) Compact(shard int, limiter *steps.Limiter) {
	c.shards[shard].index.Sweep(c.Arena, limiter, func(r **Row) bool {
		if limiter.AddBytes((*r).value.Compact(c.Arena)); c.DirtySet.IsClean((*r).stamp) {
			limiter.AddBytes(arena.Move(c.Arena, r))
		}
		return true
	})
}
