// Package keyhash hashes keys for in-memory tables, with a random seed so that
// clients cannot choose colliding keys.
package keyhash

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// A Hasher is a seeded hash function.
type Hasher struct {
	seed   maphash.Seed
	secret [3]uint64
}

// New returns a Hasher with a random seed.
func New() Hasher {
	return Hasher{maphash.MakeSeed(), [3]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64()}}
}

// HashUint64s hashes a, b and c.
func (h *Hasher) HashUint64s(a, b, c uint64) uint64 {
	hi, lo := bits.Mul64(a^h.secret[0], b^h.secret[1])
	hi, lo = bits.Mul64(hi^lo, c^h.secret[2])
	return hi ^ lo
}

// HashBytes hashes key. Keys of 8 to 16 bytes, the common case, avoid the call to
// maphash.
func (h *Hasher) HashBytes(key []byte) uint64 {
	if n := len(key); 8 <= n && n <= 16 {
		return h.HashUint64s(binary.LittleEndian.Uint64(key), binary.LittleEndian.Uint64(key[n-8:]), uint64(n))
	}
	return maphash.Bytes(h.seed, key)
}
