package arena

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"tlcache/internal/util/cpushard"
)

const (
	pageBytes       = 64 << 10
	segmentBytes    = 2 << 20 // one huge page
	pagesPerSegment = segmentBytes / pageBytes
	allPages        = 1<<pagesPerSegment - 1
)

// A pageAllocator maps memory from the operating system, and divides it into spans.
type pageAllocator struct {
	mappedBytes atomic.Int64
	largeBytes  atomic.Int64 // the total size of largeObjects
	// byAddress is a chained hash table of segments. It is modified under mu, and read without it.
	byAddress [4096]atomic.Pointer[segment]
	_         [cpushard.PaddingBytes]byte

	mu               sync.Mutex
	segments         []*segment // filled from the front, so that the last ones can be unmapped
	firstFreeSegment int        // no earlier segment has a free page
	mayHaveEmpty     bool       // a segment has become empty since removeEmptySegments

	largeObjects map[unsafe.Pointer]mapping // objects larger than maxClassBytes
}

// A segment is a mapping aligned to segmentBytes, so masking an address gives the
// base of its segment.
type segment struct {
	mapping
	next      atomic.Pointer[segment] // in its chain of pageAllocator.byAddress
	index     int                     // index in pageAllocator.segments
	freePages uint32                  // one bit per page
	spans     [pagesPerSegment]*span  // indexed by first page
}

func (a *pageAllocator) getChain(p unsafe.Pointer) *atomic.Pointer[segment] {
	return &a.byAddress[uintptr(p)/segmentBytes%uintptr(len(a.byAddress))]
}

// findSpan returns the span of the allocated object p, or nil if p is nil or in largeObjects. It
// takes no lock, because a span does not change while it has an object.
func (a *pageAllocator) findSpan(p unsafe.Pointer) *span {
	for seg := a.getChain(p).Load(); seg != nil; seg = seg.next.Load() {
		if offset := uintptr(p) - uintptr(seg.base); offset < segmentBytes {
			return seg.spans[offset/pageBytes]
		}
	}
	return nil
}

func (a *pageAllocator) allocSpan(class int) *span {
	a.mu.Lock()
	defer a.mu.Unlock()
	pages := classes[class].pages
	for index := a.firstFreeSegment; ; index++ {
		if index == len(a.segments) {
			a.addSegmentLocked()
		}
		seg := a.segments[index]
		if seg.freePages == 0 && index == a.firstFreeSegment {
			a.firstFreeSegment++
		}
		runStarts := seg.freePages
		for i := 1; i < pages; i++ {
			runStarts &= seg.freePages >> i
		}
		if runStarts != 0 {
			s := &span{segment: seg, firstPage: bits.TrailingZeros32(runStarts), class: class, openIndex: -1}
			seg.freePages &^= makePageMask(pages) << s.firstPage
			seg.spans[s.firstPage] = s
			return s
		}
	}
}

func (a *pageAllocator) freeSpan(s *span) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s.segment.spans[s.firstPage] = nil
	s.segment.freePages |= makePageMask(classes[s.class].pages) << s.firstPage
	a.firstFreeSegment = min(a.firstFreeSegment, s.segment.index)
	a.mayHaveEmpty = a.mayHaveEmpty || s.segment.freePages == allPages
}

func (a *pageAllocator) addSegmentLocked() {
	seg := &segment{mapping: a.mapBytes(segmentBytes), index: len(a.segments), freePages: allPages}
	a.segments = append(a.segments, seg)
	chain := a.getChain(seg.base)
	seg.next.Store(chain.Load())
	chain.Store(seg)
}

// removeEmptySegments returns the segments that have no span, which the caller must unmap.
func (a *pageAllocator) removeEmptySegments() (removed []*segment) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.mayHaveEmpty {
		return nil
	}
	// No segment before firstFreeSegment is empty.
	kept := slices.DeleteFunc(a.segments[a.firstFreeSegment:], func(seg *segment) bool {
		if seg.freePages != allPages {
			return false
		}
		link := a.getChain(seg.base)
		for link.Load() != seg {
			link = &link.Load().next
		}
		link.Store(seg.next.Load())
		removed = append(removed, seg)
		return true
	})
	for i, seg := range kept {
		seg.index = a.firstFreeSegment + i
	}
	a.segments, a.mayHaveEmpty = a.segments[:a.firstFreeSegment+len(kept)], false
	return removed
}

// appendSpans appends the spans of the segment at index to dst. ok is false if there is no such segment.
func (a *pageAllocator) appendSpans(dst []*span, index int) (_ []*span, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if index >= len(a.segments) {
		return dst, false
	}
	for _, s := range a.segments[index].spans {
		if s != nil {
			dst = append(dst, s)
		}
	}
	return dst, true
}

func (a *pageAllocator) allocLarge(size int) mapping {
	m := a.mapBytes((size + pageBytes - 1) &^ (pageBytes - 1))
	a.largeBytes.Add(int64(m.size))
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.largeObjects == nil {
		a.largeObjects = map[unsafe.Pointer]mapping{}
	}
	a.largeObjects[m.base] = m
	return m
}

func (a *pageAllocator) freeLarge(p unsafe.Pointer) {
	a.mu.Lock()
	m := a.largeObjects[p]
	delete(a.largeObjects, p)
	a.mu.Unlock()
	a.largeBytes.Add(-int64(m.size))
	a.unmap(m)
}

func (a *pageAllocator) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, seg := range a.segments {
		a.unmap(seg.mapping)
	}
	for _, m := range a.largeObjects {
		a.unmap(m)
	}
	clear(a.byAddress[:])
	a.segments, a.largeObjects, a.firstFreeSegment = nil, nil, 0
}

func (a *pageAllocator) mapBytes(size int) mapping {
	a.mappedBytes.Add(int64(size))
	return mapAligned(size)
}

func (a *pageAllocator) unmap(m mapping) {
	m.unmap()
	a.mappedBytes.Add(-int64(m.size))
}

func makePageMask(pages int) uint32 { return uint32(uint64(1)<<pages - 1) }
