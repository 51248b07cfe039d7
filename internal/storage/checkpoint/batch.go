package checkpoint

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"

	"tlcache/durable/store"
	"tlcache/internal/storage/arena"
)

const chunkBytes = 64 << 10

// A Batch holds the row copies that a checkpoint will write. They are stored in
// the arena, so they count against the memory budget and create no garbage.
type Batch struct {
	arena  *arena.Arena
	chunks []arena.Vec[byte]
	rows   arena.Vec[batchRow]
	size   int // of all keys and values
}

// A batchRow locates a key, followed by its value, in a chunk.
type batchRow struct {
	prefix        [2]uint64 // first 16 bytes of the key, which decide most comparisons
	chunk, offset uint32
	valueBytes    uint32
	keyBytes      uint16
	op            store.Op
	nextKeyByte   byte // 17th key byte: a non-root set node has a 17-byte key
}

// NewBatch returns an empty batch, which must be freed.
func NewBatch(a *arena.Arena) *Batch { return &Batch{arena: a} }

// reserveRows preallocates capacity for rowCount more rows, to avoid copying b.rows as
// it grows.
func (b *Batch) reserveRows(rowCount int) { b.rows.Reserve(b.arena, b.rows.Len()+rowCount) }

// Add adds a row and returns its value for the caller to fill.
func (b *Batch) Add(op store.Op, key []byte, valueBytes int) []byte {
	size := len(key) + valueBytes
	b.size += size
	last := len(b.chunks) - 1
	if last < 0 || b.chunks[last].Len()+size > b.chunks[last].Cap() {
		b.chunks = append(b.chunks, arena.Vec[byte]{})
		last++
		b.chunks[last].Reserve(b.arena, max(size, chunkBytes))
	}
	chunk := &b.chunks[last]
	offset := chunk.Len()
	chunk.Resize(b.arena, offset+size)
	copy(chunk.Slice()[offset:], key)

	var prefix [17]byte
	copy(prefix[:], key)
	n := b.rows.Len()
	b.rows.Resize(b.arena, n+1)
	b.rows.Slice()[n] = batchRow{
		[2]uint64{binary.BigEndian.Uint64(prefix[:]), binary.BigEndian.Uint64(prefix[8:])},
		uint32(last), uint32(offset), uint32(valueBytes), uint16(len(key)), op, prefix[16],
	}
	return chunk.Slice()[offset+len(key):]
}

// Sorted yields the rows in key order. For a duplicate key it yields only the row
// added last. It can run for a long time, so it calls pause periodically.
func (b *Batch) Sorted(pause func()) iter.Seq[store.Row] {
	return func(yield func(store.Row) bool) {
		rows, steps := b.rows.Slice(), 0
		slices.SortFunc(rows, func(x, y batchRow) int {
			if steps++; steps%4096 == 0 {
				pause()
			}
			if x.prefix[0] != y.prefix[0] {
				return cmp.Compare(x.prefix[0], y.prefix[0])
			} else if x.prefix[1] != y.prefix[1] {
				return cmp.Compare(x.prefix[1], y.prefix[1])
			}
			return b.compareAfterPrefix(&x, &y)
		})
		var prefetcher arena.Prefetcher
		for i, r := range rows {
			if i%arena.PrefetcherCapacity == 0 {
				pause()
				for _, next := range rows[i:min(i+arena.PrefetcherCapacity, len(rows))] {
					arena.AddPrefetch(&prefetcher, &b.chunks[next.chunk].Slice()[next.offset&^3])
				}
				prefetcher.Prefetch()
			}
			row := b.row(r)
			replaced := i+1 < len(rows) && rows[i+1].prefix == r.prefix && bytes.Equal(b.row(rows[i+1]).Key, row.Key)
			if !replaced && !yield(row) {
				return
			}
		}
	}
}

// Free releases the batch's memory.
func (b *Batch) Free() {
	for i := range b.chunks {
		b.chunks[i].Free(b.arena)
	}
	b.rows.Free(b.arena)
}

func (b *Batch) row(r batchRow) store.Row {
	data := b.chunks[r.chunk].Slice()[r.offset:]
	return store.Row{Op: r.op, Key: data[:r.keyBytes], Value: data[r.keyBytes:][:r.valueBytes]}
}

// compareAfterPrefix orders rows with equal prefixes by key, then by insertion order.
func (b *Batch) compareAfterPrefix(x, y *batchRow) int {
	if x.nextKeyByte != y.nextKeyByte {
		return cmp.Compare(x.nextKeyByte, y.nextKeyByte)
	}
	return cmp.Or(bytes.Compare(b.row(*x).Key, b.row(*y).Key), cmp.Compare(x.chunk, y.chunk), cmp.Compare(x.offset, y.offset))
}
