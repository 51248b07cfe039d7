package arena

import (
	"slices"
	"unsafe"
)

// A spanUsage is a span and its used slots at the start of a compaction.
type spanUsage struct {
	*span
	slotCount    int
	segmentIndex int
}

// StartCompaction starts a compaction. It selects the spans to drain (those beyond what their
// size class needs, and those in the last segments) and stops allocating from
// them. The caller then passes each object to [Move] or calls its Compact method,
// and finally calls [Arena.FinishCompaction]. It holds a mutex for only one span or
// segment at a time, so allocations continue meanwhile.
func (a *Arena) StartCompaction() {
	byClass, usedByClass := a.measureSpans()
	neededSpans := make([]int, len(classes))
	neededPages := 0
	for i, sizeClass := range classes {
		neededSpans[i] = (usedByClass[i] + sizeClass.slots - 1) / sizeClass.slots
		neededPages += neededSpans[i] * sizeClass.pages
	}
	neededSegments := (neededPages + pagesPerSegment - 1) / pagesPerSegment
	for i, spans := range byClass {
		slices.SortStableFunc(spans, func(x, y spanUsage) int { return y.slotCount - x.slotCount })
		kept := 0
		for _, s := range spans {
			if kept < neededSpans[i] && s.segmentIndex < neededSegments {
				kept++
				continue
			}
			a.setDraining(s.span, true)
			a.drainedSpans = append(a.drainedSpans, s.span)
		}
	}
	a.isCompacting.Store(true)
}

func (a *Arena) measureSpans() (byClass [][]spanUsage, usedByClass []int) {
	byClass, usedByClass = make([][]spanUsage, len(classes)), make([]int, len(classes))
	var spans []*span
	for index, ok := 0, true; ok; index++ {
		spans, ok = a.pages.appendSpans(spans[:0], index)
		for _, s := range spans {
			a.pools[s.class].mu.Lock()
			usage := spanUsage{s, s.usedSlots, index}
			a.pools[s.class].mu.Unlock()
			byClass[s.class] = append(byClass[s.class], usage)
			usedByClass[s.class] += usage.slotCount
		}
	}
	return byClass, usedByClass
}

func (a *Arena) setDraining(s *span, isDraining bool) {
	pool := &a.pools[s.class]
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if s.isDraining.Store(isDraining); isDraining {
		pool.closeSpanLocked(s)
	} else if s.usedSlots > 0 { // a span with no object has been freed
		pool.openSpanLocked(s)
	}
}

// FinishCompaction ends the running compaction and unmaps the segments that it emptied.
func (a *Arena) FinishCompaction() {
	a.isCompacting.Store(false)
	for _, s := range a.drainedSpans {
		a.setDraining(s, false)
	}
	a.drainedSpans = nil
	a.UnmapEmptySegments()
}

// Move copies the object *p, frees it and updates *p, if the running compaction is draining its
// span. It returns the number of bytes copied. *p must be nil or the only pointer to the object.
func Move[T any](a *Arena, p **T) (copiedBytes int) {
	if !a.isCompacting.Load() {
		return 0
	}
	old := unsafe.Pointer(*p)
	s := a.pages.findSpan(old)
	if s == nil || !s.isDraining.Load() {
		return 0
	}
	moved, size := a.alloc(classes[s.class].slotBytes)
	copy(bytesAt(moved, size), bytesAt(old, size))
	a.free(old)
	*p = (*T)(moved)
	return size
}
