// Package arena allocates memory outside the Go heap. The garbage collector
// neither scans nor counts it, so gigabytes of timelines add no collection time
// and need no heap headroom. The memory uses huge pages and is accounted for
// exactly.
//
// Memory is freed manually, and must never contain a pointer into the Go heap. The
// package's helpers let other packages avoid unsafe.
package arena

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"tlcache/internal/util/cpushard"
)

// An Arena is safe for concurrent use. The zero value is not usable.
//
// Each size class has its own mutex and byte count, so allocations of different sizes run in
// parallel. A class's mutex is taken before that of pages.
type Arena struct {
	pools        []spanPool // by size class
	isCompacting atomic.Bool
	drainedSpans []*span // of the running compaction
	pages        pageAllocator
}

// A spanPool holds the spans of one size class.
type spanPool struct {
	mu        sync.Mutex
	openSpans []*span // the spans with a free slot
	liveBytes atomic.Int64
	_         [cpushard.PaddingBytes]byte
}

// A span is a run of pages divided into slots of one size class.
type span struct {
	segment   *segment
	firstPage int
	class     int

	// The mutex of the class's spanPool guards changes to these fields.
	usedSlots      int
	nextUnusedSlot int         // slots from this index on have never been allocated
	openIndex      int         // index in spanPool.openSpans, or -1
	freeListHead   uint32      // 1 + offset of the first free slot, which stores the next link; 0 if none
	isDraining     atomic.Bool // see [Arena.StartCompaction]
}

// New returns an empty arena.
func New() *Arena { return &Arena{pools: make([]spanPool, len(classes))} }

// LiveBytes returns the total size of all allocations that have not been freed. It reads one
// counter for each size class.
func (a *Arena) LiveBytes() int64 {
	total := a.pages.largeBytes.Load()
	for i := range a.pools {
		total += a.pools[i].liveBytes.Load()
	}
	return total
}

// MappedBytes returns the size of the memory mapped from the operating system.
func (a *Arena) MappedBytes() int64 { return a.pages.mappedBytes.Load() }

// alloc allocates at least size bytes, and returns their address and usable size. They are
// zeroed only if size exceeds maxClassBytes.
func (a *Arena) alloc(size int) (unsafe.Pointer, int) {
	if size > maxClassBytes {
		m := a.pages.allocLarge(size)
		return m.base, m.size
	}
	class := findSizeClass(size)
	pool, sizeClass := &a.pools[class], classes[class]
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if len(pool.openSpans) == 0 {
		pool.openSpanLocked(a.pages.allocSpan(class))
	}
	s := pool.openSpans[len(pool.openSpans)-1]
	var p unsafe.Pointer
	if s.freeListHead != 0 {
		p = unsafe.Add(s.base(), s.freeListHead-1)
		s.freeListHead = *(*uint32)(p)
	} else {
		p = unsafe.Add(s.base(), s.nextUnusedSlot*sizeClass.slotBytes)
		s.nextUnusedSlot++
	}
	if s.usedSlots++; s.usedSlots == sizeClass.slots {
		pool.closeSpanLocked(s)
	}
	pool.liveBytes.Add(int64(sizeClass.slotBytes))
	return p, sizeClass.slotBytes
}

func (a *Arena) free(p unsafe.Pointer) {
	s := a.pages.findSpan(p)
	if s == nil {
		a.pages.freeLarge(p)
		return
	}
	pool := &a.pools[s.class]
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.liveBytes.Add(-int64(classes[s.class].slotBytes))
	if s.usedSlots--; s.usedSlots == 0 {
		pool.closeSpanLocked(s)
		a.pages.freeSpan(s)
		return
	}
	*(*uint32)(p) = s.freeListHead
	s.freeListHead = uint32(uintptr(p)-uintptr(s.base())) + 1
	pool.openSpanLocked(s)
}

// UnmapEmptySegments returns empty segments to the operating system. Allocations continue
// meanwhile. It must not run concurrently with [Arena.StartCompaction].
func (a *Arena) UnmapEmptySegments() {
	for _, seg := range a.pages.removeEmptySegments() {
		a.pages.unmap(seg.mapping)
	}
}

// Close unmaps all memory. No allocation may be used afterwards.
func (a *Arena) Close() { a.pages.close() }

func (p *spanPool) openSpanLocked(s *span) {
	if s.openIndex < 0 && !s.isDraining.Load() && s.usedSlots < classes[s.class].slots {
		s.openIndex = len(p.openSpans)
		p.openSpans = append(p.openSpans, s)
	}
}

func (p *spanPool) closeSpanLocked(s *span) {
	if s.openIndex < 0 {
		return
	}
	last := p.openSpans[len(p.openSpans)-1]
	p.openSpans[s.openIndex], last.openIndex = last, s.openIndex
	p.openSpans, s.openIndex = p.openSpans[:len(p.openSpans)-1], -1
}

func (s *span) base() unsafe.Pointer { return unsafe.Add(s.segment.base, s.firstPage*pageBytes) }
