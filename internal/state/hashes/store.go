// Package hashes stores Redis hashes in rows.
//
// Each hash has a head row. A small hash is a list in that row, in insertion order. A large hash is
// split into buckets, which are loaded, saved and evicted independently. The concurrency rules of
// package rows apply.
package hashes

import (
	"tlcache/internal/state/keyspace"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

// The first byte of a key in the HashFields table.
const (
	// The hash's key follows. Indexing by name instead of by number saves most commands the cache
	// misses of a keyspace lookup.
	headPrefix = iota
	// The hash's number and the bucket's start follow, big-endian.
	bucketPrefix
)

// The first byte of a row.
const (
	formList = iota
	formLarge
)

// A hash stays small at least as long as Redis would preserve its insertion order: up to 512
// fields, with up to 64 bytes in each field and each value.
const (
	maxSmallFields = 512
	maxSmallBytes  = maxSmallFields * 2 * (1 + 64)
)

// A Store holds all hashes.
type Store struct {
	keys   *keyspace.Keyspace
	table  *rows.Table
	starts sets.Family[uint64] // a large hash's number → the starts of its buckets
}

// Open returns the hashes stored in c.
func Open(c *rows.Cache, keys *keyspace.Keyspace) *Store {
	return &Store{keys, c.OpenTable(rows.HashFields, rows.WriteBack), sets.NewFamily[uint64](c, rows.HashOrder)}
}

// Find returns the hash that key holds at the Unix millisecond now. It is empty if
// the key is missing or has expired.
func (s *Store) Find(key []byte, now int64) (Hash, error) {
	if s.keys.HasExpired(key, now) {
		return Hash{}, nil
	}
	return s.findStored(key)
}

func (s *Store) findStored(key []byte) (Hash, error) {
	var buffer headKey
	h := Hash{s, s.table.Find(buffer.encode(key))}
	if !h.exists() {
		if _, taken := s.keys.FindStored(key); taken {
			return Hash{}, keyspace.ErrWrongKind
		}
	}
	return h, nil
}

// Prefetch prefetches the head rows of up to rows.MaxBatchLookups hashes.
func (s *Store) Prefetch(g *rows.LookupBatch, keys [][]byte) {
	const typicalRowBytes = 64
	var buffer headKey
	for _, key := range keys {
		g.Add(s.table, buffer.encode(key))
	}
	g.Prefetch(typicalRowBytes)
}

// Set sets field to value in the hash at key, and reports whether the field is new.
func (s *Store) Set(key, field, value []byte) (added bool, err error) {
	var buffer headKey
	name := buffer.encode(key)
	h := Hash{s, s.table.Find(name)}
	if !h.exists() {
		if _, err := s.keys.Ensure(key, keyspace.Hash); err != nil {
			return false, err
		}
		h.head = s.table.Create(name)
	}
	if h.isLarge() {
		return h.setInBucket(field, value), nil
	}
	added = s.put(h.head, field, value)
	if l := listOf(h.head); len(l) > maxSmallBytes || added && l.count() > maxSmallFields {
		k, _ := s.keys.FindStored(key)
		h.makeLarge(k.Number)
	}
	return added, nil
}

// Delete removes field and reports whether it existed. Removing the last field removes key.
func (s *Store) Delete(key, field []byte) (removed bool, err error) {
	h, err := s.findStored(key)
	if err != nil {
		return false, err
	}
	if h.isLarge() {
		removed = h.removeFromBucket(field)
	} else {
		removed = s.remove(h.head, field)
	}
	if removed && h.Len() == 0 {
		k, _ := s.keys.FindStored(key)
		s.Drop(key, k)
	}
	return removed, nil
}

// Drop implements keyspace.Owner. It leaves the buckets to Reclaim.
func (s *Store) Drop(key []byte, k keyspace.Key) (needsReclaim bool) {
	if h, _ := s.findStored(key); h.exists() { // missing only after a failed read
		needsReclaim = h.isLarge()
		s.table.Resize(h.head, 0)
	}
	s.keys.Remove(key, k)
	return needsReclaim
}

// itemsPerBucket is the cost of a bucket in Reclaim. It allows for a large value, which the undo log
// copies if it is resident.
const itemsPerBucket = 8

// Reclaim implements keyspace.Owner. It deletes buckets without loading them.
func (s *Store) Reclaim(number uint32, limit int) (isDone bool) {
	starts := s.starts.GetSet(uint64(number))
	batch := starts.CollectFirst(max(limit/itemsPerBucket, 1))
	rows.ForEach(s.table, len(batch), func(i int) {
		key := encodeBucketKey(number, batch[i])
		s.table.DeleteExisting(key[:])
		starts.Remove(batch[i])
	})
	return starts.Len() == 0
}

// A headKey is a stack buffer for the row key of the longest key that commands accept.
type headKey [1 + 512]byte

func (k *headKey) encode(key []byte) []byte { return append(append(k[:0], headPrefix), key...) }
