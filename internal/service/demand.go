package service

import (
	"maps"
	"slices"

	"tlcache/internal/state/bloom"
	"tlcache/timelinecache"
)

// A write cannot stop half way, and nothing is evicted while it runs. So the memory of a
// large one is estimated first, and either reserved or the write is rejected whole.
const (
	// valueOverheadBytes is the memory that a written value takes beyond its length.
	valueOverheadBytes = 128
	// leafBytes is the memory that a member takes if its leaf is read from the disk.
	leafBytes = 2 << 10
	// smallLoadBytes of timelines fit in the headroom of any budget.
	smallLoadBytes = 2 << 20
)

// A Demand describes the writes of a transaction, for an estimate of their memory.
type Demand struct {
	// GrowingItems counts the items of the operations that add data.
	GrowingItems int

	hasWrites bool
	hasFlush  bool
	bytes     int64
	members   int64
	timelines [][]byte
	filters   map[string]*filterDemand
}

type filterDemand struct {
	itemCount int
	headers   [][]byte // of the filters that the transaction may create at the key
}

// AddWrite adds a write that carries values.
func (d *Demand) AddWrite(values [][]byte) {
	d.hasWrites = true
	for _, value := range values {
		d.bytes += int64(2*len(value) + valueOverheadBytes) // one copy in rows, and one on its way to the log
	}
}

// AddFlush adds a write that deletes all data.
func (d *Demand) AddFlush() { d.hasFlush = true }

// AddMembers adds changes to count members of sets or hashes.
func (d *Demand) AddMembers(count int) { d.members += int64(count) }

// AddTimelines adds changes to the pushed entries of timelines.
func (d *Demand) AddTimelines(keys [][]byte) { d.timelines = append(d.timelines, keys...) }

// AddFilterItems adds itemCount items to a filter. Unless header is nil, the write may create
// the filter from it.
func (d *Demand) AddFilterItems(key []byte, itemCount int, header []byte) {
	if d.filters == nil {
		d.filters = map[string]*filterDemand{}
	}
	f := d.filters[string(key)]
	if f == nil {
		f = new(filterDemand)
		d.filters[string(key)] = f
	}
	if f.itemCount += itemCount; header != nil {
		f.headers = append(f.headers, header)
	}
}

// estimateBytes returns the memory of demand apart from its timelines.
func (s *Session) estimateBytes(demand *Demand) int64 {
	bytes := demand.bytes + min(demand.members, s.state.Rows.CountNonResidentRows())*leafBytes
	keys := slices.Collect(maps.Keys(demand.filters))
	_ = s.tx.ForEach(len(keys), func(i int) error {
		key, filter := keys[i], demand.filters[keys[i]]
		var largest int64
		if len(key) <= MaxKeyBytes {
			f, _ := s.FindFilter([]byte(key))
			largest = f.EstimateFootprint(filter.itemCount)
		}
		for _, header := range filter.headers {
			largest = max(largest, bloom.EstimateHeaderFootprint(header, filter.itemCount))
		}
		bytes += largest
		return nil
	})
	return bytes
}

// loadTimelines checks that timelines fit in memory by loading them, since most are far
// below the cap.
func (s *Session) loadTimelines(keys [][]byte) error {
	if len(keys)*s.state.Feed.Cache.Limit()*timelinecache.EncodedEntryBytes <= smallLoadBytes {
		return nil
	}
	return s.tx.ForEach(len(keys), func(i int) error {
		if len(keys[i]) <= MaxKeyBytes {
			_ = s.state.Feed.Preload(keys[i], s.tx.Now()) // the operation reports a key of another kind
		}
		return s.tx.CheckMemoryLimit()
	})
}
