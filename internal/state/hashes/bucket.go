package hashes

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

// A bucket holds the fields whose digests are from its start up to the next bucket's start. It is
// split when it exceeds maxBucketBytes, and deleted when it is empty.
const maxBucketBytes = 512

// A header is the head row of a large hash.
type header struct {
	form   uint8
	_      [3]byte
	number uint32 // the key's number
	fields int64
}

// digestField determines the stored order of fields, so it cannot be seeded. It is cryptographic so
// that a client cannot choose many colliding fields, which no split could separate.
func digestField(field []byte) uint64 {
	sum := sha256.Sum256(field)
	return binary.BigEndian.Uint64(sum[:])
}

func (h Hash) header() *header { return &arena.View[header](h.head.Value())[0] }

func (h Hash) starts() sets.Set[uint64] { return h.store.starts.GetSet(uint64(h.header().number)) }

// findBucketStart returns the start of the bucket for field. For a digest below the first bucket it
// returns 0, where a bucket may not exist yet.
func (h Hash) findBucketStart(field []byte) uint64 {
	if starts := h.starts().LeafItemsUpTo(digestField(field)); len(starts) > 0 {
		return starts[len(starts)-1]
	}
	return 0
}

func encodeBucketKey(number uint32, start uint64) (key [1 + 4 + 8]byte) {
	key[0] = bucketPrefix
	binary.BigEndian.PutUint32(key[1:], number)
	binary.BigEndian.PutUint64(key[5:], start)
	return key
}

func (h Hash) bucket(start uint64) *rows.Row {
	key := encodeBucketKey(h.header().number, start)
	return h.store.table.Find(key[:])
}

// addBucket creates the bucket at start, which must not exist, and returns its row.
func (h Hash) addBucket(start uint64) *rows.Row {
	starts := h.starts()
	starts.Add(start)
	key := encodeBucketKey(h.header().number, start)
	return h.store.table.Create(key[:])
}

func (h Hash) addFieldCount(change int64) {
	rows.Edit[header](h.store.table, h.head, 0).fields += change
}

func (h Hash) makeLarge(number uint32) {
	entries := sortedEntries(listOf(h.head))
	h.store.table.Resize(h.head, arena.SizeOf[header]())
	*h.header() = header{form: formLarge, number: number, fields: int64(len(entries))}
	h.store.starts.MarkEmpty(uint64(number))
	h.distributeEntries(h.addBucket(0), entries)
}

func (h Hash) setInBucket(field, value []byte) (added bool) {
	start := h.findBucketStart(field)
	bucket := h.bucket(start)
	if len(bucket.Value()) == 0 {
		bucket = h.addBucket(start)
	}
	if added = h.store.put(bucket, field, value); added {
		h.addFieldCount(1)
	}
	if l := listOf(bucket); len(l) > maxBucketBytes && l.count() > 1 {
		h.distributeEntries(bucket, sortedEntries(l))
	}
	return added
}

func (h Hash) removeFromBucket(field []byte) bool {
	start := h.findBucketStart(field)
	bucket := h.bucket(start)
	if !h.store.remove(bucket, field) {
		return false
	}
	h.addFieldCount(-1)
	if len(listOf(bucket)) == 0 {
		h.store.table.Resize(bucket, 0)
		starts := h.starts()
		starts.Remove(start)
	}
	return true
}

type entry struct {
	digest       uint64
	field, value []byte
}

// sortedEntries returns a copy of the fields and values in l, sorted by digest.
func sortedEntries(l list) []entry {
	entries := make([]entry, 0, l.count())
	for field, value := range slices.Clone(l).all {
		entries = append(entries, entry{digestField(field), field, value})
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.digest, b.digest) })
	return entries
}

// distributeEntries replaces the contents of bucket with entries, which are sorted by digest. It
// splits them into new buckets as maxBucketBytes requires.
func (h Hash) distributeEntries(bucket *rows.Row, entries []entry) {
	size := 0
	for _, e := range entries {
		size += packedBytes(e.field, e.value)
	}
	for i := max(len(entries)/2, 1); size > maxBucketBytes && i < len(entries); i++ {
		if start := entries[i].digest; start != entries[i-1].digest {
			h.distributeEntries(bucket, entries[:i])
			h.distributeEntries(h.addBucket(start), entries[i:])
			return
		}
	}
	dst := h.store.splice(bucket, 0, len(listOf(bucket)), size)
	for _, e := range entries {
		dst = dst.append(e.field).append(e.value)
	}
}
