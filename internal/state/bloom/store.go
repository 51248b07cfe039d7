// Package bloom stores scalable Bloom filters that are bit-compatible with
// RedisBloom's, so a dump from either loads in the other with the same results.
//
// A filter is a chain of layers: when the newest is full, a larger one with half
// its error rate is appended. A layer's bits are stored in pages that are loaded,
// saved and evicted individually. The concurrency rules are those of package rows.
package bloom

import (
	"tlcache/internal/state/keyspace"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
)

// A Store holds all filters.
type Store struct {
	keys    *keyspace.Keyspace
	headers *rows.Table // key → header row (see settings); keyed by name to save a keyspace lookup
	pages   *rows.Table // key number<<32 | page → bits, least significant first
}

// Open returns the filters stored in c.
func Open(c *rows.Cache, keys *keyspace.Keyspace) *Store {
	return &Store{keys, c.OpenTable(rows.BloomHeaders, rows.WriteBack), c.OpenTable(rows.BloomPages, rows.WriteBack)}
}

// Find returns the filter of key at the time now. If there is none, it returns the
// zero Filter and ErrNotFound or keyspace.ErrWrongKind.
func (s *Store) Find(key []byte, now int64) (f Filter, err error) {
	err = s.bindFilter(&f, key, now)
	return f, err
}

// Has is [Filter.Has] without a copy of the Filter. It is false if key holds no filter.
func (s *Store) Has(key []byte, h Hash, now int64) bool {
	var f Filter
	return s.bindFilter(&f, key, now) == nil && f.Has(h)
}

func (s *Store) bindFilter(f *Filter, key []byte, now int64) error {
	row := s.headers.Find(key)
	if missing := len(row.Value()) == 0; missing || !s.keys.AreAllAlive(now) {
		_, alive, err := s.keys.FindKind(key, keyspace.Bloom, now)
		if err != nil {
			return err
		}
		if missing || !alive {
			return ErrNotFound
		}
	}
	f.store, f.row = s, row
	f.bindRow(row.Value())
	return nil
}

// Create creates a filter from header, with all bits zero.
func (s *Store) Create(key, header []byte) error {
	if _, exists := s.keys.FindStored(key); exists {
		return ErrExists
	}
	totals, err := CheckHeader(header)
	if err != nil {
		return err
	}
	k, err := s.keys.Ensure(key, keyspace.Bloom)
	if err != nil {
		return err
	}
	empty := decodeSettings(header)
	empty.number, empty.layers = k.Number, 0
	f := Filter{store: s, row: s.headers.Create(key)}
	copy(s.headers.Resize(f.row, arena.SizeOf[settings]()), arena.Bytes(&empty))
	for i := range int(totals.Layers) {
		l, _ := decodeLayer(header, i) // checked above
		f.appendLayer(l)
	}
	return nil
}

// Add adds item, and reports whether the filter did not already match it.
func (s *Store) Add(key, item []byte) (added bool, err error) {
	f, err := s.Find(key, s.keys.Clock())
	if err != nil {
		return false, err
	}
	return f.add(HashItem(item))
}

// LoadChunk overwrites a filter's bits with a chunk of a dump.
func (s *Store) LoadChunk(key []byte, offset uint64, chunk []byte) error {
	f, err := s.Find(key, s.keys.Clock())
	if err != nil {
		return err
	}
	if err := f.CheckChunk(offset, chunk); err != nil {
		return err
	}
	f.writeChunk(offset, chunk)
	return nil
}
