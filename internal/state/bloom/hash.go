package bloom

import (
	"encoding/binary"
	"math/bits"
)

const murmurFactor = 0xc6a4a7935bd1e995

// A Hash is an item's hash for all filters. Its ith bit index in a layer is (start
// + i*step) mod layer.bits, in wrapping arithmetic.
type Hash struct{ start, step uint64 }

// HashItem hashes an item as RedisBloom does.
func HashItem(item []byte) Hash {
	start := murmur64A(item, murmurFactor)
	return Hash{start, murmur64A(item, start)}
}

// bitIndex returns the ith bit index of h in l. It uses no division and no branch,
// either of which would cost more than the rest of a probe.
func (h Hash) bitIndex(i uint32, l *layer) uint64 {
	n := h.start + uint64(i)*h.step
	quotient, _ := bits.Mul64(n, l.reciprocal) // exact, or one too small
	remainder := n - (quotient+1)*l.bits
	return remainder + l.bits&uint64(int64(remainder)>>63)
}

// murmur64A is Austin Appleby's MurmurHash64A.
func murmur64A(data []byte, seed uint64) uint64 {
	shiftMix := func(x uint64) uint64 { return x ^ x>>47 }
	h := seed ^ uint64(len(data))*murmurFactor
	for ; len(data) >= 8; data = data[8:] {
		h ^= shiftMix(binary.LittleEndian.Uint64(data)*murmurFactor) * murmurFactor
		h *= murmurFactor
	}
	if len(data) > 0 {
		for i, b := range data {
			h ^= uint64(b) << (8 * i)
		}
		h *= murmurFactor
	}
	return shiftMix(shiftMix(h) * murmurFactor)
}
