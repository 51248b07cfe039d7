package keyspace

import (
	"bytes"

	"tlcache/internal/state/record"
	"tlcache/internal/state/walk"
	"tlcache/internal/storage/sets"
)

// Walk calls walkContents for each key that has not expired, and then emits its
// expiry. walkContents returns false if it omits the key.
func Walk(w *walk.Walker, getKeys func() *Keyspace, walkContents func(key []byte, k Key) bool) {
	walk.ForEach(w, func() sets.Set[uint32] { return getKeys().Numbers() }, func(number uint32) {
		keys := getKeys()
		key := bytes.Clone(keys.Name(number))
		if k, ok := keys.Find(key, w.Now); ok && walkContents(key, k) && k.Value.ExpiresAt != 0 {
			w.Emit(record.Record{Op: OpExpire, Key: key, Time: k.Value.ExpiresAt})
		}
	})
}
