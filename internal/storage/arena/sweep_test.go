package arena

import (
	"math/rand/v2"
	"slices"
	"testing"

	"tlcache/internal/util/steps"
)

// hashPair gives each two consecutive values the same hash.
func hashPair(v uint32) uint32 {
	mixed := v / 2 * 0x9e3779b1
	return mixed ^ mixed>>15
}

func TestSweepVisitsEachValueOnceWhileTheIndexChanges(t *testing.T) {
	const stableCount, maxTransientCount, itemsPerStep = 1500, 20_000, 40
	for seed := range uint64(4) {
		a, rng := New(), rand.New(rand.NewPCG(seed, 0))
		t.Cleanup(a.Close)
		var index Index[uint32]
		end := uint32(0) // the index holds the values below end
		resizeTo := func(count uint32) {
			for ; end < count; end++ {
				index.Insert(a, hashPair(end), end)
			}
			for ; end > count; end-- {
				index.Delete(hashPair(end-1), end-1)
			}
		}
		resizeTo(stableCount)
		var visitCounts [stableCount]int
		visitsInStep, growthCount, shrinkCount, pausesInResize := 0, 0, 0, 0
		index.Sweep(a, steps.NewLimiter(itemsPerStep, func() {
			if visitsInStep > 2*itemsPerStep { // an item is one hash, which two values share
				t.Fatalf("seed %d: one step visited %d values, expected at most %d", seed, visitsInStep, 2*itemsPerStep)
			}
			if visitsInStep = 0; index.oldSlots.len > 0 {
				pausesInResize++
			}
			before := index.slots.Len()
			switch choice := rng.IntN(20); {
			case choice == 0 && growthCount < 10:
				resizeTo(stableCount + rng.Uint32N(maxTransientCount))
			case choice == 1:
				resizeTo(stableCount)
				index.Compact(a, nil)
			case choice < 6: // stop in the middle of a resize
				for growthCount < 10 && end < maxTransientCount && index.oldSlots.len == 0 {
					resizeTo(end + 1)
				}
			}
			if after := index.slots.Len(); after > before {
				growthCount++
			} else if after < before {
				shrinkCount++
			}
		}), func(v *uint32) bool {
			if visitsInStep++; *v < stableCount {
				visitCounts[*v]++
			}
			return true
		})
		if v := slices.IndexFunc(visitCounts[:], func(count int) bool { return count != 1 }); v >= 0 {
			t.Errorf("seed %d: value %d was visited %d times, expected once", seed, v, visitCounts[v])
		}
		if growthCount == 0 || shrinkCount == 0 || pausesInResize == 0 {
			t.Errorf("seed %d: %d growths, %d shrinks and %d pauses in a resize, expected some of each", seed, growthCount, shrinkCount, pausesInResize)
		}
	}
}

func TestInsertMigratesFewSlots(t *testing.T) {
	const valueCount, maxMigratedSlots = 100_000, 2048 // migrationSlots and the rest of one cluster
	a, rng := New(), rand.New(rand.NewPCG(1, 0))
	t.Cleanup(a.Close)
	var index Index[uint32]
	countUnmigrated := func() int { return max(index.oldSlots.Len()-int(index.migratedCount), 0) }
	for v := range uint32(valueCount) {
		slotCount, unmigrated := index.slots.Len(), countUnmigrated()
		if index.Insert(a, hashPair(v), v); index.slots.Len() > slotCount && slotCount > maxRehashSlots {
			unmigrated += slotCount
		}
		if migrated := unmigrated - countUnmigrated(); migrated > maxMigratedSlots {
			t.Fatalf("insertion %d migrated %d slots, expected at most %d", v, migrated, maxMigratedSlots)
		}
		earlier := rng.Uint32N(v + 1)
		if hash := hashPair(earlier); index.FirstPointer(hash) == nil || !slices.Contains(slices.Collect(index.Candidates(hash)), earlier) {
			t.Fatalf("value %d is missing after insertion %d", earlier, v)
		}
		index.Delete(hashPair(earlier), earlier)
		index.Insert(a, hashPair(earlier), earlier)
	}
	if actual := len(slices.Collect(index.All)); actual != valueCount || index.Len() != valueCount {
		t.Errorf("All yields %d values and Len is %d, expected %d", actual, index.Len(), valueCount)
	}
}
