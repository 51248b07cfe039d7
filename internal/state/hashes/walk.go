package hashes

import (
	"tlcache/internal/state/record"
	"tlcache/internal/state/walk"
)

// WalkKey emits the fields of the hash at key.
func WalkKey(w *walk.Walker, getStore func() *Store, key []byte) {
	for cursor := uint64(0); ; {
		h, err := getStore().Find(key, w.Now)
		if !w.Check(err) {
			return
		}
		cursor = h.Scan(cursor, 1, func(field, value []byte) {
			w.Emit(record.Record{Op: OpSetField, Key: key, Name: field, Text: value})
		})
		if cursor == 0 {
			return
		}
	}
}
