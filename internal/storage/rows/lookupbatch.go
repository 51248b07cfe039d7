package rows

import (
	"tlcache/internal/storage/arena"
)

// MaxBatchLookups is the maximum number of lookups in a [LookupBatch].
const MaxBatchLookups = 32

// LookupBatch looks up several rows at once. Each lookup takes three dependent cache
// misses: the index slot, the row and its value. One pass per level lets the
// misses of all lookups overlap. The zero value is empty.
type LookupBatch struct {
	n       int
	tables  [MaxBatchLookups]*Table
	indexes [MaxBatchLookups]*arena.Index[*Row]
	hashes  [MaxBatchLookups]uint32
	rows    [MaxBatchLookups]*Row
}

// Add adds a lookup of key in t and returns its index. g must not be full.
func (g *LookupBatch) Add(t *Table, key []byte) int {
	s, hash := t.cache.locate(t.id, key)
	g.tables[g.n], g.indexes[g.n], g.hashes[g.n] = t, &s.index, hash
	g.n++
	return g.n - 1
}

// Prefetch prefetches the resident rows and the first valueBytes of their values into
// the CPU cache. The next Add starts a new batch.
func (g *LookupBatch) Prefetch(valueBytes int) {
	var prefetcher arena.Prefetcher
	for i, index := range g.indexes[:g.n] {
		index.AddPrefetch(&prefetcher, g.hashes[i])
	}
	prefetcher.Prefetch()
	for i, index := range g.indexes[:g.n] {
		g.rows[i] = index.First(g.hashes[i])
	}
	prefetchRows(g.rows[:g.n], valueBytes)
	g.n = 0
}

// prefetchRows prefetches rows, which may be nil, and the first valueBytes of
// their values.
func prefetchRows(rows []*Row, valueBytes int) {
	var prefetcher arena.Prefetcher
	for _, r := range rows {
		if r != nil {
			arena.AddPrefetch(&prefetcher, r)
		}
	}
	prefetcher.Prefetch()
	for _, r := range rows {
		value := r.Value()
		prefetcher.AddBytes(value[:min(len(value), valueBytes)])
	}
	prefetcher.Prefetch()
}

// FindResident returns the row that [LookupBatch.Prefetch] found for lookup i, whose key is
// key. A nil result does not mean that the row is absent; Find determines that.
func (g *LookupBatch) FindResident(i int, key []byte) *Row {
	r := g.rows[i]
	if r == nil || !r.matches(g.tables[i].id, key) {
		return nil
	}
	r.markUsed()
	return r
}

// Find is Table.Find for lookup i, after [LookupBatch.Prefetch].
func (g *LookupBatch) Find(i int, key []byte) *Row {
	if g.rows[i] == nil && g.tables[i].nonResident.Load() == 0 {
		return nil
	}
	if r := g.FindResident(i, key); r != nil {
		return r
	}
	return g.tables[i].Find(key)
}
