package bloom

import (
	"math"

	"github.com/bits-and-blooms/bloom/v3"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
)

// A filter's header row contains its settings, its layers, oldest first, and a
// bitmap of the pages that are stored. An all-zero page therefore uses no storage,
// and neither a lookup nor a deletion reads it from disk.
type settings struct {
	number    uint32 // of the key
	layers    uint32
	options   uint32
	expansion uint32
}

// A Filter is a handle to one filter. It is valid until the engine's lock is
// released or the next record is applied. The zero Filter is empty.
//
// The bloom library operates on pages in place, with bit indexes from Hash,
// because its own hashing differs from RedisBloom's. Wrapping bloom.From in a
// helper would allocate.
type Filter struct {
	store *Store
	row   *rows.Row

	// Views of the row.
	settings *settings
	layers   []layer
	stored   []byte

	pageCache [maxCoarsePages]cachedPage // direct-mapped by page number, to avoid row lookups
}

type cachedPage struct {
	page uint32
	row  *rows.Row
}

// bindRow points the views of f at value. It must be called again after the row is
// resized, which may move the value.
func (f *Filter) bindRow(value []byte) {
	f.settings = &arena.View[settings](value)[0]
	value = value[arena.SizeOf[settings]():]
	end := int(f.settings.layers) * arena.SizeOf[layer]()
	f.layers, f.stored = arena.View[layer](value[:end]), value[end:]
}

// Totals returns the sums over the layers.
func (f *Filter) Totals() Totals { return sumLayers(f.layers) }

// Expansion returns the capacity ratio between consecutive layers, and whether the
// filter scales.
func (f *Filter) Expansion() (factor uint32, scales bool) {
	return f.settings.expansion, f.settings.options&nonScaling == 0
}

func (f *Filter) add(h Hash) (added bool, err error) {
	if f.hasGathered(h) {
		return false, nil
	}
	if l := f.newestLayer(); l.items >= l.capacity {
		if err := f.grow(); err != nil {
			return false, err
		}
	}
	l := rows.Edit[layer](f.store.headers, f.row, f.getStoredOffset()-arena.SizeOf[layer]())
	l.items++
	rows.Gather(int(l.hashes), func(i int) {
		page, _ := l.locateBit(h.bitIndex(uint32(i), l))
		f.findPage(page)
	})
	for i := range l.hashes {
		page, bit := l.locateBit(h.bitIndex(i, l))
		bloom.From(arena.View[uint64](f.editPage(l, page, int(bit/64*8), 8)), 1).BitSet().Set(bit % 64)
	}
	return true, nil
}

func (f *Filter) newestLayer() *layer { return &f.layers[len(f.layers)-1] }

func (f *Filter) grow() error {
	factor, scales := f.Expansion()
	if !scales {
		return errFull
	}
	next, err := newLayer(f.newestLayer().capacity*uint64(factor), f.newestLayer().errorRate/2)
	if err != nil {
		return err
	}
	totals := f.Totals()
	if err := totals.addChecked(&next); err != nil {
		return err
	}
	f.appendLayer(next)
	return nil
}

func (f *Filter) appendLayer(l layer) {
	l.reciprocal = math.MaxUint64 / l.bits
	if len(f.layers) > 0 {
		l.firstPage = f.newestLayer().endPage()
	}
	oldStored := len(f.stored)
	layersEnd := f.getStoredOffset()
	newStored := int(l.endPage()+63) / 64 * 8
	value := f.store.headers.Resize(f.row, layersEnd+arena.SizeOf[layer]()+newStored)

	stored := value[len(value)-newStored:]
	copy(stored, value[layersEnd:][:oldStored])
	clear(stored[oldStored:])
	copy(value[layersEnd:], arena.Bytes(&l))
	arena.View[settings](value)[0].layers++
	f.bindRow(value)
}

// getStoredOffset returns the offset of f.stored in the header row.
func (f *Filter) getStoredOffset() int { return len(f.row.Value()) - len(f.stored) }

func (f *Filter) isStored(page uint32) bool { return f.stored[page/8]&(1<<(page%8)) != 0 }

func encodePageKey(number, page uint32) []byte {
	return rows.EncodeKey(uint64(number)<<32 | uint64(page))
}

// findPage returns the row of page, or nil if the page is not stored (all zeros).
func (f *Filter) findPage(page uint32) *rows.Row {
	cached := &f.pageCache[page%uint32(len(f.pageCache))]
	if cached.row == nil || cached.page != page {
		if !f.isStored(page) {
			return nil
		}
		*cached = cachedPage{page, f.store.pages.Find(encodePageKey(f.settings.number, page))}
	}
	return cached.row
}

// editPage returns n bytes at offset in page for modification in place, creating the page
// if necessary.
func (f *Filter) editPage(l *layer, page uint32, offset, n int) []byte {
	pages := f.store.pages
	if row := f.findPage(page); row != nil {
		return pages.Splice(row, offset, offset+n, n)
	}
	*rows.Edit[byte](f.store.headers, f.row, f.getStoredOffset()+int(page/8)) |= 1 << (page % 8)
	bits := pages.Resize(pages.Create(encodePageKey(f.settings.number, page)), l.pageBytes(page))
	clear(bits)
	return bits[offset:][:n]
}
