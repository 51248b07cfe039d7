package bloom

import (
	"bytes"
	"iter"
	"slices"

	"tlcache/internal/storage/rows"
)

// A dump is a header followed by the concatenated bytes of the layers, split into
// chunks. An offset is a position in those bytes. No chunk spans two layers.
const maxChunkBytes = 16 << 20

// EncodeHeader returns the first chunk of the filter's dump.
func (f *Filter) EncodeHeader() []byte { return encodeHeader(*f.settings, f.layers) }

// ChunkBytes returns the size of the chunk at offset, or 0 past the end.
func (f *Filter) ChunkBytes(offset uint64) int {
	l, start := f.findLayer(offset)
	if l == nil {
		return 0
	}
	return int(min(l.bytes()-start, maxChunkBytes))
}

// ReadChunk reads the chunk at offset. len(chunk) must be ChunkBytes(offset).
func (f *Filter) ReadChunk(offset uint64, chunk []byte) {
	clear(chunk)
	l, start := f.findLayer(offset)
	for p := range splitChunk(l, start, chunk) {
		if bits := f.findPage(p.page).Value(); len(bits) > 0 {
			copy(p.bytes, bits[p.start:])
		}
	}
}

// CheckChunk returns an error if chunk does not fit in the layer at offset.
func (f *Filter) CheckChunk(offset uint64, chunk []byte) error {
	switch l, start := f.findLayer(offset); {
	case l == nil:
		return errBadOffset
	case uint64(len(chunk)) > l.bytes()-start:
		return errLongChunk
	}
	return nil
}

func (f *Filter) writeChunk(offset uint64, chunk []byte) {
	l, start := f.findLayer(offset)
	segments := slices.Collect(splitChunk(l, start, chunk))
	rows.Gather(len(segments), func(i int) { f.findPage(segments[i].page) })
	for _, p := range segments {
		if f.isStored(p.page) || bytes.Count(p.bytes, []byte{0}) < len(p.bytes) {
			copy(f.editPage(l, p.page, p.start, len(p.bytes)), p.bytes)
		}
	}
}

// findLayer returns the layer that contains offset, or nil, and the offset within
// it.
func (f *Filter) findLayer(offset uint64) (*layer, uint64) {
	for i := range f.layers {
		l := &f.layers[i]
		if offset < l.bytes() {
			return l, offset
		}
		offset -= l.bytes()
	}
	return nil, 0
}

// A pageSegment is the intersection of a chunk and one page.
type pageSegment struct {
	page  uint32
	start int    // offset in the page
	bytes []byte // subslice of the chunk
}

// splitChunk splits chunk, located at offset in l, at page boundaries.
func splitChunk(l *layer, offset uint64, chunk []byte) iter.Seq[pageSegment] {
	return func(yield func(pageSegment) bool) {
		for len(chunk) > 0 {
			page, bit := l.locateBit(8 * offset)
			start := int(bit / 8)
			n := min(len(chunk), l.pageBytes(page)-start)
			if !yield(pageSegment{page, start, chunk[:n]}) {
				return
			}
			offset, chunk = offset+uint64(n), chunk[n:]
		}
	}
}
