package sets_test

import (
	"bytes"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"tlcache/durable/store"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

// A fixture is a row cache whose disk is a map.
type fixture struct {
	*rows.Cache
	t     *testing.T
	disk  map[string][]byte
	reads int
	full  bool
}

func newFixture(t *testing.T) *fixture {
	r := &fixture{t: t, disk: map[string][]byte{}}
	r.reopen()
	return r
}

func (r *fixture) reopen() {
	a := arena.New()
	r.t.Cleanup(a.Close)
	r.Cache = rows.Open(rows.Config{
		Arena: a, DirtySet: checkpoint.NewDirtySet(), Disk: r,
		ReportFailure: func(err error) { r.t.Fatal(err) }, IsFull: func() bool { return r.full },
	})
	r.SetExclusive(true)
}

func (r *fixture) Get(key []byte, found func([]byte)) error {
	r.reads++
	if value, ok := r.disk[string(key)]; ok {
		found(value)
	}
	return nil
}

// save runs a checkpoint, and calls betweenSteps between its steps.
func (r *fixture) save(betweenSteps func()) (rowsWritten int) {
	batch := checkpoint.NewBatch(r.Arena)
	defer batch.Free()
	r.DirtySet.StartCheckpoint(batch)
	r.SaveTableSizes(batch)
	for !r.DirtySet.Capture(16) {
		betweenSteps()
	}
	for row := range batch.Sorted(func() {}) {
		if rowsWritten++; row.Op == store.Delete {
			delete(r.disk, string(row.Key))
		} else {
			r.disk[string(row.Key)] = bytes.Clone(row.Value)
		}
	}
	for !r.DirtySet.Release(16) {
		betweenSteps()
	}
	return rowsWritten
}

func (r *fixture) evict() {
	r.Arena.StartCompaction()
	for shard := range rows.ShardCount {
		r.Evict(shard, nil)
		r.Evict(shard, nil) // the first CLOCK pass only clears reference bits
		r.Compact(shard, nil)
	}
	r.Arena.FinishCompaction()
}

func doNothing() {}

func openSet[T any](r *fixture) *sets.Set[T] {
	return new(sets.NewFamily[T](r.Cache, rows.Likes).GetSet(7))
}

// A leaf holds two wideItem values, so a thousand of them need three tree levels.
type wideItem struct {
	key, value uint64
	_          [992]byte
}

// A modelTest applies the same operations to a set and to a map.
type modelTest struct {
	*fixture
	seed     uint64
	rng      *rand.Rand
	expected map[uint64]uint64
}

// randomKey returns a random key near 0 or MaxUint64, where key arithmetic could wrap.
func (mt *modelTest) randomKey() uint64 { return mt.rng.Uint64N(2000) - 1000 }

func (mt *modelTest) change(removePercent int) {
	set, item := openSet[wideItem](mt.fixture), wideItem{key: mt.randomKey(), value: mt.rng.Uint64()}
	_, existed := mt.expected[item.key]
	switch {
	case mt.rng.IntN(100) < removePercent:
		if got := set.Remove(item.key); got != existed {
			mt.t.Fatalf("seed %d: Remove(%d) = %t, expected %t", mt.seed, item.key, got, existed)
		}
		delete(mt.expected, item.key)
	case item.value%2 == 0:
		set.Put(item)
		mt.expected[item.key] = item.value
	case set.Add(item) == existed:
		mt.t.Fatalf("seed %d: Add(%d) = %t, expected %t", mt.seed, item.key, existed, !existed)
	case !existed:
		mt.expected[item.key] = item.value
	}
}

func (mt *modelTest) check() {
	// When the cache is full, a reader gets rows that are not cached.
	mt.full = mt.rng.IntN(2) == 0
	mt.SetExclusive(false)
	defer mt.SetExclusive(true)
	set, keys := openSet[wideItem](mt.fixture), slices.Sorted(maps.Keys(mt.expected))
	expectKeys := func(method string, key uint64, got []wideItem, expected []uint64) {
		var gotKeys []uint64
		for i := range got {
			if gotKeys = append(gotKeys, got[i].key); got[i].value != mt.expected[got[i].key] {
				mt.t.Fatalf("seed %d: key %d has value %d, expected %d", mt.seed, got[i].key, got[i].value, mt.expected[got[i].key])
			}
		}
		if !slices.Equal(gotKeys, expected) {
			mt.t.Fatalf("seed %d: %s(%d) has keys %v, expected %v", mt.seed, method, key, gotKeys, expected)
		}
	}
	if set.Len() != len(keys) {
		mt.t.Fatalf("seed %d: Len() = %d, expected %d", mt.seed, set.Len(), len(keys))
	}
	scanned := make([]wideItem, 0, len(keys))
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		cursor = set.Scan(cursor, 37, func(item wideItem) { scanned = append(scanned, item) })
	}
	expectKeys("Scan", 0, scanned, keys)
	for _, key := range []uint64{0, math.MaxUint64, mt.randomKey(), mt.randomKey(), mt.randomKey(), mt.randomKey()} {
		i, found := slices.BinarySearch(keys, key)
		if set.Has(key) != found {
			mt.t.Fatalf("seed %d: Has(%d) = %t, expected %t", mt.seed, key, !found, found)
		}
		from := set.LeafItemsFrom(key)
		expectKeys("LeafItemsFrom", key, from, keys[i:min(i+max(len(from), 1), len(keys))])
		if found {
			i++
		}
		upTo := set.LeafItemsUpTo(key)
		expectKeys("LeafItemsUpTo", key, upTo, keys[max(i-max(len(upTo), 1), 0):i])
		if first := key - 40; first < key {
			j, _ := slices.BinarySearch(keys, first)
			expectKeys("LeavesInRange up to", key, slices.Concat(slices.Collect(set.LeavesInRange(first, key))...), keys[j:i])
		}
	}
}

func TestSetAgreesWithMap(t *testing.T) {
	for seed := range uint64(2) {
		mt := &modelTest{newFixture(t), seed, rand.New(rand.NewPCG(seed, 0)), map[uint64]uint64{}}
		for round, removePercent := range []int{0, 10, 50, 100, 100, 100, 20, 90, 0} {
			change := func() { mt.change(removePercent) }
			for range 1200 {
				change()
			}
			mt.save(func() {
				if change(); mt.rng.IntN(30) == 0 {
					mt.evict()
				}
			})
			if mt.evict(); round%3 == 1 {
				mt.save(doNothing)
				mt.reopen()
			}
			mt.check()
		}

		mt.save(doNothing)
		if got, expected := mt.OpenTable(rows.Likes, 0).Len(), len(mt.disk)-1; got != int64(expected) {
			t.Errorf("seed %d: the table counts %d rows, expected the %d on disk", seed, got, expected)
		}
		mt.evict()
		if seed == 0 {
			openSet[wideItem](mt.fixture).Clear()
		} else {
			for key := range mt.expected {
				openSet[wideItem](mt.fixture).Remove(key)
			}
		}
		mt.save(doNothing)
		mt.evict()
		if size := mt.OpenTable(rows.Likes, 0).Len(); size != 0 || len(mt.disk) != 1 || mt.Arena.LiveBytes() != 0 {
			t.Errorf("seed %d: an emptied set leaves %d rows counted, %d on disk and %d bytes in memory",
				seed, size, len(mt.disk)-1, mt.Arena.LiveBytes())
		}
	}
}

func TestBytesPerItem(t *testing.T) {
	const n = 10_000
	const fullLeaf = 254
	for _, c := range []struct {
		order string
		key   func(i uint64) uint64
		limit float64
	}{
		{"ascending", func(i uint64) uint64 { return i }, 11},
		{"descending", func(i uint64) uint64 { return n - i }, 14},
		{"scattered", func(i uint64) uint64 { return i * 0x9e3779b97f4a7c15 }, 12},
		{"descending above a full leaf", func(i uint64) uint64 {
			if i < fullLeaf {
				return i
			}
			return 2*n - i
		}, 14},
	} {
		r := newFixture(t)
		set := openSet[uint64](r)
		for i := range uint64(n) {
			set.Add(c.key(i))
		}
		if got := float64(r.Arena.LiveBytes()) / n; got > c.limit {
			t.Errorf("8-byte keys added %s take %.1f bytes each, expected at most %g", c.order, got, c.limit)
		}
	}
}

func TestChangeAccessesOnePathOfLargeSet(t *testing.T) {
	r := newFixture(t)
	set := openSet[wideItem](r)
	for key := range uint64(2000) {
		set.Add(wideItem{key: key})
	}
	r.save(doNothing)
	r.reopen()
	r.reads = 0
	openSet[wideItem](r).Remove(1234)
	// The writes are the leaf, the root (its count) and the table sizes.
	if writes := r.save(doNothing); r.reads != 3 || writes != 3 {
		t.Errorf("removing one item read %d rows and wrote %d, expected 3 and 3", r.reads, writes)
	}
}
