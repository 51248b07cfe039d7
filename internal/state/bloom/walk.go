package bloom

import (
	"bytes"

	"tlcache/internal/state/record"
	"tlcache/internal/state/walk"
)

// walkChunkBytes is the maximum size of the chunk in an emitted record.
const walkChunkBytes = 48 << 10

// WalkKey emits the header of the filter at key, and then its nonzero chunks.
func WalkKey(w *walk.Walker, getStore func() *Store, key []byte) {
	var chunk []byte
	for offset := uint64(0); ; offset += uint64(len(chunk)) {
		f, err := getStore().Find(key, w.Now)
		if !w.Check(err) {
			return
		}
		if offset == 0 {
			w.Emit(record.Record{Op: OpCreateFilter, Key: key, Text: f.EncodeHeader()})
		}
		size := min(f.ChunkBytes(offset), walkChunkBytes)
		if size == 0 {
			return
		}
		chunk = append(chunk[:0], make([]byte, size)...)
		if f.ReadChunk(offset, chunk); bytes.Count(chunk, []byte{0}) < size {
			w.Emit(record.Record{Op: OpLoadFilter, Key: key, Count: offset, Text: chunk})
		}
	}
}
