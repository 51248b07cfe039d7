package hashes

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tlcache/internal/state/keyspace"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
)

var key = []byte("post:1")

type emptyDisk struct{}

func (emptyDisk) Get([]byte, func([]byte)) error { return nil }

type fixture struct {
	*Store
	t     *testing.T
	cache *rows.Cache
}

func newFixture(t *testing.T) fixture {
	a := arena.New()
	t.Cleanup(a.Close)
	c := rows.Open(rows.Config{Arena: a, DirtySet: checkpoint.NewDirtySet(), Disk: emptyDisk{}})
	return fixture{Open(c, keyspace.Open(c)), t, c}
}

func (f fixture) requireNoError(done bool, err error) bool {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
	return done
}

func (f fixture) set(field, value string) bool {
	return f.requireNoError(f.Set(key, []byte(field), []byte(value)))
}

func (f fixture) delete(field string) bool { return f.requireNoError(f.Delete(key, []byte(field))) }

func (f fixture) fill(n int) {
	for i := range n {
		f.set(fmt.Sprint(i), "1")
	}
}

func (f fixture) hash() Hash {
	h, err := f.Find(key, 0)
	f.requireNoError(true, err)
	return h
}

func (f fixture) expectNoRows() {
	f.t.Helper()
	order := f.cache.OpenTable(rows.HashOrder, rows.WriteBack)
	if f.keys.Len()+f.table.Len()+order.Len() != 0 {
		f.t.Fatalf("%d keys, %d lists and %d set nodes remain, expected none", f.keys.Len(), f.table.Len(), order.Len())
	}
}

func TestHashMatchesMapModel(t *testing.T) {
	for seed, fields := range []int{3, 50, 2000} {
		t.Run(fmt.Sprint(fields, " fields"), func(t *testing.T) {
			f, r, expected := newFixture(t), rand.New(rand.NewPCG(uint64(seed), 0)), map[string]string{}
			lengths := []int{0, 1, 1, 2, 8, 127, 128, 2 * maxBucketBytes}
			for step := range 5000 {
				field := strings.TrimLeft(fmt.Sprint(r.IntN(fields)), "0") // "0" becomes the empty field
				old, existed := expected[field]
				if actual, ok := f.hash().Get([]byte(field)); string(actual) != old || ok != existed {
					t.Fatalf("step %d: %q is %q, %v; expected %q, %v", step, field, actual, ok, old, existed)
				}
				var found bool
				if r.IntN(3) == 0 {
					found = f.delete(field)
					delete(expected, field)
				} else {
					expected[field] = strings.Repeat(fmt.Sprint(step%10), lengths[r.IntN(len(lengths))])
					found = !f.set(field, expected[field])
				}
				if n := f.hash().Len(); found != existed || n != len(expected) {
					t.Fatalf("step %d: found %q: %v, and left %d fields; expected %v and %d", step, field, found, n, existed, len(expected))
				}
			}
			actual := map[string]string{}
			for field, value := range f.hash().All {
				actual[string(field)] = string(value)
			}
			if !maps.Equal(actual, expected) {
				t.Fatalf("All yielded %d fields that differ from the %d expected", len(actual), len(expected))
			}
			for field := range expected {
				f.delete(field)
			}
			f.expectNoRows()
		})
	}
}

func TestSmallHashIsOneRowInOrder(t *testing.T) {
	f := newFixture(t)
	var expected, actual []string
	for i := range maxSmallFields {
		expected = append(expected, fmt.Sprintf("%064d", maxSmallFields-i))
		f.set(expected[i], expected[i])
	}
	for field := range f.hash().All {
		actual = append(actual, string(field))
	}
	if !slices.Equal(actual, expected) || f.table.Len() != 1 {
		t.Fatalf("%d rows hold %v, expected one row in insertion order", f.table.Len(), actual)
	}
	if f.set(expected[0], expected[0]+"0"); !f.hash().isLarge() {
		t.Fatal("one more byte left the hash small")
	}
}

func TestLargeHashIsSplitIntoBoundedBuckets(t *testing.T) {
	f := newFixture(t)
	if f.fill(maxSmallFields); f.hash().isLarge() {
		t.Fatalf("%d fields made the hash large", maxSmallFields)
	}
	if f.fill(maxSmallFields + 1); !f.hash().isLarge() {
		t.Fatal("one more field left the hash small")
	}
	f.fill(20_000)
	f.hash().visitLists(0, func(start uint64, l list) bool {
		if len(l) > maxBucketBytes || len(l) < maxBucketBytes/3 {
			t.Errorf("bucket %#x has %d bytes, expected %d to %d", start, len(l), maxBucketBytes/3, maxBucketBytes)
		}
		return true
	})
	k, _ := f.keys.FindStored(key)
	for isDone := !f.Drop(key, k); !isDone; {
		isDone = f.Reclaim(k.Number, keyspace.ReclaimStepItems)
	}
	f.expectNoRows()
}

func TestScanVisitsPermanentFieldsOnce(t *testing.T) {
	const permanentCount, batch = 100, 100
	f := newFixture(t)
	f.fill(maxSmallFields + 1)
	for i := permanentCount; i <= maxSmallFields; i++ {
		f.delete(fmt.Sprint(i))
	}
	visits := map[string]int{}
	for cursor, step := uint64(0), 0; cursor != 0 || step == 0; step++ {
		cursor = f.hash().Scan(cursor, 1, func(field, _ []byte) { visits[string(field)]++ })
		for i := range batch { // buckets split in even steps and empty in odd ones
			if field := fmt.Sprint(step/2, ":", i); step%2 == 0 {
				f.set(field, strings.Repeat("v", 40))
			} else {
				f.delete(field)
			}
		}
	}
	for i := range permanentCount {
		if n := visits[fmt.Sprint(i)]; n != 1 {
			t.Errorf("field %d was visited %d times, expected once", i, n)
		}
	}
}

func TestRejectsOtherKinds(t *testing.T) {
	f := newFixture(t)
	_, err := f.keys.Ensure(key, keyspace.Timeline)
	f.requireNoError(true, err)
	_, findErr := f.Find(key, 0)
	_, setErr := f.Set(key, nil, nil)
	_, deleteErr := f.Delete(key, nil)
	for _, err := range []error{findErr, setErr, deleteErr} {
		if !errors.Is(err, keyspace.ErrWrongKind) {
			t.Errorf("got %v, expected %v", err, keyspace.ErrWrongKind)
		}
	}
}

func TestUpdatingFieldDoesNotAllocate(t *testing.T) {
	for _, fields := range []int{3, 2 * maxSmallFields} {
		f, field := newFixture(t), []byte("1")
		f.fill(fields)
		allocations := testing.AllocsPerRun(100, func() {
			old, _ := f.hash().Get(field)
			f.requireNoError(f.Set(key, field, []byte{old[0] ^ 1}))
		})
		if allocations != 0 {
			t.Errorf("%v allocations with %d fields, expected 0", allocations, fields)
		}
	}
}
