package timelinecache

import (
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/util/steps"
)

// The methods of this file that take a steps.Limiter are exclusive except while it pauses.

// Evict evicts the timelines of partition that are packed or were not used since
// the last call. Exclusive.
func (c *Cache) Evict(partition int, dirtySet *checkpoint.DirtySet, limiter *steps.Limiter) {
	c.partitions[partition].evictPacked(limiter)
	c.partitions[partition].sweep(dirtySet, limiter, func(t *Timeline) bool {
		used := t.used
		t.used = false
		return !used
	})
}

// EvictIdle evicts the timelines of partition that were last read more than
// idleSeconds before now, in Unix seconds. Exclusive.
func (c *Cache) EvictIdle(partition int, dirtySet *checkpoint.DirtySet, limiter *steps.Limiter, now uint32, idleSeconds int64) {
	p := &c.partitions[partition]
	p.sweep(dirtySet, limiter, func(t *Timeline) bool { return t.isIdle(now, idleSeconds) })
	p.sweepPacked(limiter, func(r packedRecord) bool { return int64(now)-int64(r.readAt()) <= idleSeconds })
}

// EvictIdleWindows is EvictIdle restricted to timelines that have a window.
func (c *Cache) EvictIdleWindows(partition int, dirtySet *checkpoint.DirtySet, limiter *steps.Limiter, now uint32, idleSeconds int64) {
	c.partitions[partition].sweep(dirtySet, limiter, func(t *Timeline) bool { return t.hasWindow && t.isIdle(now, idleSeconds) })
}

func (t *Timeline) isIdle(now uint32, idleSeconds int64) bool {
	if t.readAt == 0 { // never read: idle time is measured from this call
		t.readAt = now
	}
	return int64(now)-int64(t.readAt) > idleSeconds
}

// evictionItems is the work of freeing a timeline, its rings and its window.
const evictionItems = 4

// sweep evicts the timelines for which shouldEvict returns true. It frees only the
// clean ones; dirty ones stay in memory, not resident.
func (p *Partition) sweep(dirtySet *checkpoint.DirtySet, limiter *steps.Limiter, shouldEvict func(*Timeline) bool) {
	p.byKey.Sweep(p.cache.arena, limiter, func(slot **Timeline) bool {
		t := *slot
		if p.cache.isPinned(t) || !shouldEvict(t) {
			return true
		}
		if limiter.AddItems(evictionItems); !dirtySet.IsClean(t.Stamp) {
			p.Evict(t)
			return true
		}
		p.Release(t)
		p.cache.Free(t)
		return false
	})
}

// Clear frees every timeline. Exclusive.
func (c *Cache) Clear() {
	for i := range c.partitions {
		c.partitions[i].clear()
	}
	c.InvalidateAllVisibility()
}

func (p *Partition) clear() {
	p.evictPacked(nil)
	p.byKey.Sweep(p.cache.arena, nil, func(t **Timeline) bool {
		p.Release(*t)
		p.cache.Free(*t)
		return false
	})
	p.windows.compact(p.cache.arena, nil)
}

func (c *Cache) isPinned(t *Timeline) bool {
	if t.Pin != 0 && !c.IsPinActive(t.Pin) {
		t.Pin = 0
	}
	return t.Pin != 0
}

// Compact moves the memory of partition, and its share of the entry table, as the
// arena's running compaction requires. Exclusive.
func (c *Cache) Compact(partition int, dirtySet *checkpoint.DirtySet, limiter *steps.Limiter) {
	p := &c.partitions[partition]
	p.byKey.Sweep(c.arena, limiter, func(slot **Timeline) bool {
		if dirtySet.IsClean((*slot).Stamp) {
			limiter.AddBytes(arena.Move(c.arena, slot))
		}
		limiter.AddBytes((*slot).pushed.refs.Compact(c.arena))
		if w := p.Window(*slot); w != nil {
			limiter.AddItems(1)
			limiter.AddBytes(w.ring.refs.Compact(c.arena))
		}
		return true
	})
	p.windows.compact(c.arena, limiter)
	p.packed.compact(c.arena, limiter)
	c.entries.index[partition].Compact(c.arena, limiter)
	for i := partition; i < len(c.entries.view()); i += len(c.partitions) {
		limiter.AddItems(1)
		limiter.AddBytes(arena.Move(c.arena, &c.entries.view()[i]))
		limiter.PauseIfDue()
	}
}
