package bloom

import (
	"math"
	"math/bits"

	"tlcache/internal/state/keyspace"
	"tlcache/internal/storage/rows"
)

// The header row of a dropped filter moves to this page number, where its bitmap lists the pages that
// are left.
const retiredHeaderPage = math.MaxUint32

// Drop implements keyspace.Owner.
func (s *Store) Drop(key []byte, k keyspace.Key) (needsReclaim bool) {
	header := s.headers.Get(key)
	if needsReclaim = len(header) > 0; needsReclaim { // false only after a failed read
		copy(s.pages.Resize(s.pages.Create(encodePageKey(k.Number, retiredHeaderPage)), len(header)), header)
		s.headers.DeleteExisting(key)
	}
	s.keys.Remove(key, k)
	return needsReclaim
}

// Reclaim implements keyspace.Owner. It deletes pages without loading them. An item is the size of a
// fine page, since the undo log copies a resident page.
func (s *Store) Reclaim(number uint32, limit int) (isDone bool) {
	f := Filter{store: s, row: s.pages.Find(encodePageKey(number, retiredHeaderPage))}
	if len(f.row.Value()) == 0 { // only after a failed read
		return true
	}
	f.bindRow(f.row.Value())
	pages, isDone := f.listStoredPages(limit << fineShift / 8)
	rows.ForEach(s.pages, len(pages), func(i int) {
		s.pages.DeleteExisting(encodePageKey(number, pages[i]))
		*rows.Edit[byte](s.pages, f.row, f.getStoredOffset()+int(pages[i]/8)) &^= 1 << (pages[i] % 8)
	})
	if isDone {
		s.pages.Resize(f.row, 0)
	}
	return isDone
}

// listStoredPages returns the first stored pages, until their size reaches limitBytes.
func (f *Filter) listStoredPages(limitBytes int) (pages []uint32, isComplete bool) {
	layers := f.layers
	for i, mask := range f.stored {
		for ; mask != 0; mask &= mask - 1 {
			if limitBytes <= 0 {
				return pages, false
			}
			page := uint32(8*i + bits.TrailingZeros8(mask))
			for page >= layers[0].endPage() {
				layers = layers[1:]
			}
			pages, limitBytes = append(pages, page), limitBytes-layers[0].pageBytes(page)
		}
	}
	return pages, true
}
