package arena_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"tlcache/internal/storage/arena"
)

func newArena(t *testing.T) *arena.Arena {
	a := arena.New()
	t.Cleanup(a.Close)
	return a
}

// A vecWithModel is a Vec and its expected contents on the Go heap.
type vecWithModel struct {
	actual   arena.Vec[byte]
	expected []byte
}

func (w *vecWithModel) resize(a *arena.Arena, n int, fill byte) {
	kept := min(n, len(w.expected))
	w.expected = append(w.expected[:kept], bytes.Repeat([]byte{fill}, n-kept)...)
	w.actual.Resize(a, n)
	copy(w.actual.Slice()[kept:], w.expected[kept:])
}

func checkVecs(vecs []vecWithModel) error {
	for i := range vecs {
		if w := &vecs[i]; !bytes.Equal(w.actual.Slice(), w.expected) {
			return fmt.Errorf("object %d is %d bytes that start %.16x, expected %d that start %.16x", i, w.actual.Len(), w.actual.Slice(), len(w.expected), w.expected)
		}
	}
	return nil
}

func compactVecs(a *arena.Arena, vecs []vecWithModel) {
	a.StartCompaction()
	for i := range vecs {
		vecs[i].actual.Compact(a)
	}
	a.FinishCompaction()
}

func TestObjectsKeepTheirContents(t *testing.T) {
	a := newArena(t)
	var workers sync.WaitGroup
	for seed := range uint64(3) {
		workers.Go(func() {
			rng, vecs := rand.New(rand.NewPCG(seed, 0)), make([]vecWithModel, 300)
			for step := range 3000 {
				// Sizes cover every size class, and exceed the largest.
				limit := 1 << rng.IntN(15)
				if step%50 == 0 {
					limit = 1 << (15 + rng.IntN(8))
				}
				vecs[rng.IntN(len(vecs))].resize(a, rng.IntN(limit), byte(step))
				if seed == 0 && step%500 == 0 { // one compaction at a time
					compactVecs(a, vecs)
				}
			}
			if err := checkVecs(vecs); err != nil {
				t.Errorf("seed %d: %v", seed, err)
			}
			for i := range vecs {
				vecs[i].actual.Free(a)
			}
		})
	}
	workers.Wait()
	if a.UnmapEmptySegments(); a.LiveBytes() != 0 || a.MappedBytes() != 0 {
		t.Errorf("after freeing everything, %d bytes are live and %d mapped", a.LiveBytes(), a.MappedBytes())
	}
}

func TestCompactionUnmapsMemory(t *testing.T) {
	a, rng, vecs := newArena(t), rand.New(rand.NewPCG(1, 0)), make([]vecWithModel, 40_000)
	for i := range vecs {
		vecs[i].resize(a, 1+rng.IntN(1500), byte(i))
	}
	for i := range vecs {
		if i%10 != 0 {
			vecs[i].resize(a, 0, 0)
		}
	}
	before := a.MappedBytes()
	compactVecs(a, vecs)
	if err := checkVecs(vecs); err != nil {
		t.Error(err)
	}
	if limit := a.LiveBytes() + 4<<20; a.MappedBytes() > limit {
		t.Errorf("compaction reduced mapped bytes from %d to %d, expected at most %d", before, a.MappedBytes(), limit)
	}
}

func TestAllocClearsReusedMemory(t *testing.T) {
	a := newArena(t)
	arena.Alloc[[4]uint64](a, []byte("keeps the span in use"))
	for range 3 {
		const key = "a key of equal length"
		p := arena.Alloc[[4]uint64](a, []byte(key))
		if tail := arena.Tail(p, len(key)); *p != [4]uint64{} || string(tail) != key {
			t.Fatalf("Alloc(%q) = %v then %q, expected zeros then the key", key, *p, tail)
		}
		*p = [4]uint64{1, 2, 3, 4}
		arena.Free(a, p)
	}
}

func TestIndexAgreesWithMap(t *testing.T) {
	for name, hash := range map[string]func(uint32) uint32{
		"spread":    func(v uint32) uint32 { return v * 0x9e3779b1 },
		"colliding": func(v uint32) uint32 { return v % 7 },
		"wrapping":  func(v uint32) uint32 { return -(v % 19) },
	} {
		t.Run(name, func(t *testing.T) {
			a, rng, expected := newArena(t), rand.New(rand.NewPCG(1, 0)), map[uint32]bool{}
			var index arena.Index[uint32]
			for step := range 10_000 {
				v := rng.Uint32N(300)
				if actual := slices.Contains(slices.Collect(index.Candidates(hash(v))), v); actual != expected[v] {
					t.Fatalf("step %d: %d is a candidate: %t, expected %t", step, v, actual, expected[v])
				}
				if expected[v] {
					index.Delete(hash(v), v)
					delete(expected, v)
				} else {
					index.Insert(a, hash(v), v)
					expected[v] = true
				}
				if step%200 != 0 {
					continue
				}
				var swept []uint32
				all, stride := slices.Sorted(maps.Keys(expected)), 1+rng.Uint32N(5)
				index.Sweep(a, nil, func(v *uint32) bool {
					swept = append(swept, *v)
					return *v%stride == 0
				})
				if slices.Sort(swept); !slices.Equal(swept, all) {
					t.Fatalf("step %d: Sweep visited %v, expected %v", step, swept, all)
				}
				maps.DeleteFunc(expected, func(v uint32, _ bool) bool { return v%stride != 0 })
				if actual, kept := slices.Sorted(index.All), slices.Sorted(maps.Keys(expected)); !slices.Equal(actual, kept) || index.Len() != len(kept) {
					t.Fatalf("step %d: Sweep left %d values %v, expected %v", step, index.Len(), actual, kept)
				}
			}
			if index.Sweep(a, nil, func(*uint32) bool { return false }); a.LiveBytes() != 0 {
				t.Errorf("an emptied index holds %d bytes", a.LiveBytes())
			}
		})
	}
}
