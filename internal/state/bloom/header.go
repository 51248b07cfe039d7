package bloom

import (
	"encoding/binary"
	"math"
)

// A header describes a filter without its bits. It is the first chunk of a
// RedisBloom dump, and the payload of the record that creates a filter. Its
// layout, little-endian:
//
//	0 items u64    8 layers u32    12 options u32    16 expansion u32
//
// and then, for each layer:
//
//	 0 bytes u64    8 bits u64      16 items u64      24 error rate f64
//	32 bits per item f64            40 hashes u32     44 capacity u64
//	52 log2(bits) u8, or 0 where bits is exact
const (
	headerPrefixBytes = 20
	headerLayerBytes  = 53
)

// Bits of settings.options.
const (
	exactBits = 1 << iota
	capacityInBits
	wideHashes
	nonScaling

	knownOptions  = exactBits | capacityInBits | wideHashes | nonScaling
	currentLayout = exactBits | wideHashes
)

var le = binary.LittleEndian

// Params are the user's parameters for a new filter.
type Params struct {
	ErrorRate  float64 // between 0 and 1
	Capacity   uint64
	Expansion  uint32
	NonScaling bool
}

// maxErrorRate caps Params.ErrorRate, as in RedisBloom.
const maxErrorRate = 0.25

// EncodeHeader returns the header of an empty filter.
func (p Params) EncodeHeader() ([]byte, error) {
	s, errorRate := settings{options: currentLayout, expansion: p.Expansion}, min(p.ErrorRate, maxErrorRate)
	if p.NonScaling || p.Expansion == 0 {
		s.options |= nonScaling
	} else {
		errorRate /= 2 // later layers share the other half
	}
	first, err := newLayer(p.Capacity, errorRate)
	if err != nil {
		return nil, err
	}
	return encodeHeader(s, []layer{first}), nil
}

// CheckHeader validates header and its limits, and returns its totals. It does not
// allocate.
func CheckHeader(header []byte) (t Totals, err error) {
	if len(header) < headerPrefixBytes+headerLayerBytes {
		return t, ErrBadDump
	}
	s := decodeSettings(header)
	switch {
	case uint64(len(header)) != headerPrefixBytes+uint64(s.layers)*headerLayerBytes, s.options&^knownOptions != 0:
		return t, ErrBadDump
	case s.options&^nonScaling != currentLayout:
		return t, errOldDump
	}
	for i := range int(s.layers) {
		l, err := decodeLayer(header, i)
		if err == nil {
			err = t.addChecked(&l)
		}
		if err != nil {
			return t, err
		}
	}
	if t.Items != le.Uint64(header) {
		return t, ErrBadDump
	}
	return t, nil
}

func decodeSettings(header []byte) settings {
	return settings{layers: le.Uint32(header[8:]), options: le.Uint32(header[12:]), expansion: le.Uint32(header[16:])}
}

func decodeLayer(header []byte, i int) (layer, error) {
	b := header[headerPrefixBytes+i*headerLayerBytes:]
	l := layer{
		bits:        le.Uint64(b[8:]),
		items:       le.Uint64(b[16:]),
		errorRate:   math.Float64frombits(le.Uint64(b[24:])),
		bitsPerItem: math.Float64frombits(le.Uint64(b[32:])),
		hashes:      le.Uint32(b[40:]),
		capacity:    le.Uint64(b[44:]),
	}
	// The comparisons are written so that NaN fails them.
	valid := l.bits > 0 && l.bits%64 == 0 && l.bytes() == le.Uint64(b) &&
		l.items <= l.capacity && l.capacity <= l.bits &&
		l.errorRate > 0 && l.errorRate < 1 &&
		l.hashes > 0 && l.hashes <= maxHashes && float64(l.hashes) == computeHashCount(l.bitsPerItem)
	switch {
	case !valid:
		return l, ErrBadDump
	case b[52] != 0:
		return l, errOldDump
	}
	return l, nil
}

func encodeHeader(s settings, layers []layer) []byte {
	b := make([]byte, 0, headerPrefixBytes+len(layers)*headerLayerBytes)
	b = le.AppendUint64(b, sumLayers(layers).Items)
	b = le.AppendUint32(b, uint32(len(layers)))
	b = le.AppendUint32(b, s.options)
	b = le.AppendUint32(b, s.expansion)
	for _, l := range layers {
		b = le.AppendUint64(b, l.bytes())
		b = le.AppendUint64(b, l.bits)
		b = le.AppendUint64(b, l.items)
		b = le.AppendUint64(b, math.Float64bits(l.errorRate))
		b = le.AppendUint64(b, math.Float64bits(l.bitsPerItem))
		b = le.AppendUint32(b, l.hashes)
		b = le.AppendUint64(b, l.capacity)
		b = append(b, 0)
	}
	return b
}
