package bloom

import (
	"slices"

	"github.com/bits-and-blooms/bloom/v3"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
)

// A lookup's cost is mostly cache misses. They overlap only if no row lookup,
// which may lock, and no unpredictable branch separates them, so bits are probed
// in batches.
const batchProbes = 8

// Has reports whether an item may have been added.
func (f *Filter) Has(h Hash) bool {
	for i := range slices.Backward(f.layers) {
		if f.hasInLayer(&f.layers[i], h) {
			return true
		}
	}
	return false
}

// HasEach sets results[i], which must be false, to Has(hashes[i]). It tests all items in one layer
// before the next, so that a read view copies each coarse page once.
func (f *Filter) HasEach(hashes []Hash, results []bool) {
	for layerIndex := range slices.Backward(f.layers) {
		l := &f.layers[layerIndex]
		rows.Gather(len(hashes), func(i int) { results[i] = results[i] || f.hasInLayer(l, hashes[i]) })
	}
}

// hasGathered is Has for a write, which cannot move to a read view. It misses the pages of all layers in
// the same load round.
func (f *Filter) hasGathered(h Hash) (has bool) {
	rows.Gather(len(f.layers), func(i int) { has = has || f.hasInLayer(&f.layers[len(f.layers)-1-i], h) })
	return has
}

func (f *Filter) hasInLayer(l *layer, h Hash) bool {
	if l.isCoarse() {
		return f.hasInCoarseLayer(l, h)
	}
	return f.hasInFineLayer(l, h)
}

// hasInCoarseLayer looks up all pages of l before probing. It tests the bits directly,
// because the library's Test branches on every bit.
func (f *Filter) hasInCoarseLayer(l *layer, h Hash) bool {
	var pages [maxCoarsePages][]uint64
	for i := range l.endPage() - l.firstPage {
		pages[i] = arena.View[uint64](f.findPage(l.firstPage + i).Value())
	}
	for first := uint32(0); first < l.hashes; first += batchProbes {
		all := uint64(1)
		for i, end := first, min(first+batchProbes, l.hashes); i < end; i++ {
			bitIndex := h.bitIndex(i, l)
			words := pages[bitIndex>>coarseShift]
			if words == nil {
				return false
			}
			all &= words[bitIndex%(1<<coarseShift)/64] >> (bitIndex % 64)
		}
		if all == 0 {
			return false
		}
	}
	return true
}

// hasInFineLayer needs a row lookup per probe, so its first batch has only two probes,
// which rule out most absent items.
func (f *Filter) hasInFineLayer(l *layer, h Hash) bool {
	var batch [batchProbes]struct {
		row *rows.Row
		bit uint
	}
	for i, size := uint32(0), uint32(2); i < l.hashes; size = batchProbes {
		probes := batch[:min(size, l.hashes-i)]
		rows.Gather(len(probes), func(j int) {
			page, bit := l.locateBit(h.bitIndex(i+uint32(j), l))
			probes[j].row, probes[j].bit = f.findPage(page), bit
		})
		i += uint32(len(probes))
		for _, p := range probes {
			if !bloom.From(arena.View[uint64](p.row.Value()), 1).BitSet().Test(p.bit) {
				return false
			}
		}
	}
	return true
}
