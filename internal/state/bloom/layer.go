package bloom

import "math"

// RedisBloom's constants, which differ slightly from the exact values.
const (
	ln2        = 0.693147180559945
	ln2Squared = 0.480453013918201
)

// A layer's bits are split into pages of 1<<shift bits, one row each.
//
// The bits of one item are spread over the whole layer. In a small layer, small
// pages would save no disk I/O and cost a row lookup per probe. In a large layer,
// they limit how much one item loads and dirties.
const (
	coarseShift    = 19 + 3 // 512 KiB
	fineShift      = 12 + 3 // 4 KiB
	maxCoarsePages = 4
)

// A layer is one plain Bloom filter. Its layout is part of the data format.
type layer struct {
	bits        uint64 // a multiple of 64
	reciprocal  uint64 // MaxUint64 / bits
	items       uint64
	capacity    uint64
	errorRate   float64
	bitsPerItem float64
	hashes      uint32
	firstPage   uint32 // page numbers are consecutive across a filter's layers
}

// newLayer computes the size of a layer. It only multiplies and divides floats, so
// no compiler can change the rounding with a fused multiply-add.
func newLayer(capacity uint64, errorRate float64) (layer, error) {
	if capacity == 0 || errorRate == 0 {
		return layer{}, errCannotSize
	}
	bitsPerItem := -log(errorRate) / ln2Squared
	bits := float64(capacity) * bitsPerItem
	if bits > 8*MaxBytes {
		return layer{}, errTooLarge
	}
	return layer{
		bits:        (uint64(bits) + 63) &^ 63,
		capacity:    capacity,
		errorRate:   errorRate,
		bitsPerItem: bitsPerItem,
		hashes:      uint32(computeHashCount(bitsPerItem)),
	}, nil
}

func computeHashCount(bitsPerItem float64) float64 { return math.Ceil(ln2 * bitsPerItem) }

func (l *layer) bytes() uint64 { return l.bits / 8 }

func (l *layer) isCoarse() bool { return l.bits <= maxCoarsePages<<coarseShift }

func (l *layer) pageShift() uint8 {
	if l.isCoarse() {
		return coarseShift
	}
	return fineShift
}

// locateBit returns the page that contains bitIndex, and the bit's index within
// it.
func (l *layer) locateBit(bitIndex uint64) (page uint32, bit uint) {
	shift := l.pageShift()
	return l.firstPage + uint32(bitIndex>>shift), uint(bitIndex & (1<<shift - 1))
}

// endPage returns the number of the layer's last page, plus 1.
func (l *layer) endPage() uint32 {
	last, _ := l.locateBit(l.bits - 1)
	return last + 1
}

func (l *layer) pageBytes(page uint32) int {
	fullPageBytes := uint64(1) << l.pageShift() / 8
	return int(min(fullPageBytes, l.bytes()-uint64(page-l.firstPage)*fullPageBytes))
}
