package timelinecache

import (
	"sync/atomic"

	"tlcache/internal/util/steps"
)

// A visibilityCache validates the visibility cached in entries. An entry's
// visibility is evaluated on its first read and stored as generation<<1, plus 1 if
// hidden. Hiding a tweet increments generation and stores it in the bucket of the
// tweet's id. That modifies no entry and no timeline, and only entries that hash
// to the same bucket are evaluated again.
type visibilityCache struct {
	isHidden           func(Entry) bool
	isExcluded         func(timeline uint32, p *Post) bool // see Cache.SetExclusionCheck
	generation         uint32
	minValidGeneration uint32 // applies to every entry
	buckets            [1 << visibilityBucketBits]uint32
	// changes counts the invalidations, and does not wrap.
	changes uint64
}

const (
	visibilityBucketBits = 13
	maxGeneration        = 1<<31 - 1
)

// IsHidden reports whether e is hidden. It is valid only for an entry that a Cursor
// returned or that was passed to [Cache.EvaluateVisibility].
func (e *Entry) IsHidden() bool { return e.visibility&1 != 0 }

// SetExclusionCheck sets the function that reports whether a delivery may omit p from the window of
// timeline. It is called only for the window's CheckedAuthors, and must be set if there are any.
func (c *Cache) SetExclusionCheck(isExcluded func(timeline uint32, p *Post) bool) {
	c.visibility.isExcluded = isExcluded
}

// InvalidateVisibility invalidates the cached visibility of the entries with id and of their
// retweets. Exclusive.
func (c *Cache) InvalidateVisibility(id uint64) {
	c.advanceGeneration()
	*c.visibility.bucket(id) = c.visibility.generation
}

// InvalidateAllVisibility invalidates the cached visibility of every entry. Exclusive.
func (c *Cache) InvalidateAllVisibility() {
	c.advanceGeneration()
	c.visibility.minValidGeneration = c.visibility.generation
}

// advanceGeneration stops at maxGeneration, in which no visibility is cached.
func (c *Cache) advanceGeneration() {
	v := &c.visibility
	if v.generation = min(v.generation+1, maxGeneration); v.generation == maxGeneration {
		v.minValidGeneration = maxGeneration
	}
	v.changes++
}

// NeedsVisibilityReset reports whether the generations are exhausted, which slows reads until
// [Cache.ResetVisibility] is called.
func (c *Cache) NeedsVisibilityReset() bool { return c.visibility.generation == maxGeneration }

// ResetVisibility clears the visibility of every entry, and restarts the generations.
// NeedsVisibilityReset must be true. Exclusive, except while limiter pauses.
func (c *Cache) ResetVisibility(limiter *steps.Limiter) {
	c.entries.forEachBlock(limiter, func(index int) {
		if entries := c.entries.view(); entries[index] != nil {
			for offset := range blockEntries {
				entries.at(ref(index*blockEntries + offset)).visibility = 0
			}
			limiter.AddBytes(blockEntries * bytesPerEntry)
		}
	})
	c.visibility.init(c.visibility.isHidden)
}

func (v *visibilityCache) init(isHidden func(Entry) bool) {
	*v = visibilityCache{isHidden: isHidden, isExcluded: v.isExcluded, generation: 1, minValidGeneration: 1, changes: v.changes}
}

func (v *visibilityCache) bucket(id uint64) *uint32 {
	return &v.buckets[id*0x9e3779b97f4a7c15>>(64-visibilityBucketBits)]
}

func (v *visibilityCache) isCurrent(e *Entry) bool {
	generation := e.visibility >> 1
	return generation >= max(v.minValidGeneration, *v.bucket(e.ID)) && (e.RetweetOf == 0 || generation >= *v.bucket(e.RetweetOf))
}

func (v *visibilityCache) refresh(dst, stored *Entry) {
	v.evaluate(dst)
	if v.generation < maxGeneration {
		atomic.StoreUint32(&stored.visibility, dst.visibility)
	}
}

func (v *visibilityCache) evaluate(e *Entry) {
	e.visibility = v.generation << 1
	if v.isHidden(*e) {
		e.visibility |= 1
	}
}

// EvaluateVisibility evaluates and sets the visibility of e, which is not from the cache.
func (c *Cache) EvaluateVisibility(e *Entry) { c.visibility.evaluate(e) }
