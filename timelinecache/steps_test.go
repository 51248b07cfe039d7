package timelinecache

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/util/steps"
)

// The hash tag puts all timelines in one partition.
func formatTaggedKey(i int) string { return fmt.Sprint("{tag}", i) }

func TestStepsOfALargePartitionAreBounded(t *testing.T) {
	const timelineCount, itemsPerStep = 20_000, 256
	dirtySet := checkpoint.NewDirtySet()
	countTimelines := func(r *fixture) int64 { return r.Stats().Timelines }
	pack := func(r *fixture, partition int, limiter *steps.Limiter) {
		r.PackTimelines(partition, dirtySet, limiter, 1000, func([]byte) {})
	}
	evictIdle := func(r *fixture, partition int, limiter *steps.Limiter) {
		r.EvictIdle(partition, dirtySet, limiter, 5000, -1)
	}
	for name, c := range map[string]struct {
		isPacked bool
		run      func(r *fixture, partition int, limiter *steps.Limiter)
		// measure changes by one for each timeline or entry that run processes.
		measure   func(r *fixture) int64
		maxChange int64
	}{
		"eviction": {measure: countTimelines, maxChange: itemsPerStep, run: func(r *fixture, partition int, limiter *steps.Limiter) {
			r.Evict(partition, dirtySet, limiter) // clears the reference bits
			r.Evict(partition, dirtySet, limiter)
		}},
		"idle eviction":        {run: evictIdle, measure: countTimelines, maxChange: itemsPerStep},
		"idle eviction packed": {isPacked: true, run: evictIdle, measure: countTimelines, maxChange: itemsPerStep + packedChunkBytes/packedHeaderBytes},
		"packing":              {run: pack, measure: func(r *fixture) int64 { return r.Stats().PackedEntries }, maxChange: itemsPerStep},
		"marking": {
			run: func(r *fixture, _ int, limiter *steps.Limiter) { r.CollectGarbage(limiter) },
			measure: func(r *fixture) (markedCount int64) {
				for entry := range ref(timelineCount) {
					if r.entries.marked.has(entry) {
						markedCount++
					}
				}
				return markedCount
			},
			maxChange: itemsPerStep,
		},
		"unindexing garbage": {
			isPacked: true,
			run:      func(r *fixture, _ int, limiter *steps.Limiter) { r.CollectGarbage(limiter) },
			measure: func(r *fixture) (indexedCount int64) {
				for i := range r.entries.index {
					indexedCount += int64(r.entries.index[i].Len())
				}
				return indexedCount
			},
			maxChange: itemsPerStep,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, 10)
			for i := range timelineCount {
				_, timeline := r.add(formatTaggedKey(i), Entry{ID: uint64(i)})
				timeline.SavedBelow = math.MaxUint64
			}
			partition := r.Partition([]byte(formatTaggedKey(0))).index
			if c.isPacked {
				pack(r, partition, nil)
			}
			previous, totalChange := c.measure(r), int64(0)
			checkStep := func() {
				current := c.measure(r)
				change := max(current-previous, previous-current)
				if previous, totalChange = current, totalChange+change; change > c.maxChange {
					t.Fatalf("one step processed %d items, expected at most %d", change, c.maxChange)
				}
			}
			c.run(r, partition, steps.NewLimiter(itemsPerStep, checkStep))
			if checkStep(); totalChange != timelineCount {
				t.Errorf("%d items were processed, expected %d", totalChange, timelineCount)
			}
		})
	}
}

// Between steps, timelines are added and removed, so the indexes that the collector is sweeping
// shift and resize, and the slots that it frees are reused.
func TestCollectionKeepsEntriesWhileIndexesChange(t *testing.T) {
	const stableCount, maxTransientCount = 3000, 12_000
	r, rng := newFixture(t, 10), rand.New(rand.NewPCG(1, 0))
	timelineCount, nextID := 0, 1
	var firstIDs []int // of each timeline: two pushed entries, then two in its window
	resizeTo := func(count int) {
		for ; timelineCount < count; timelineCount, nextID = timelineCount+1, nextID+4 {
			r.added += uint32(rng.IntN(64)) // few windows share a block
			p, timeline := r.add(formatTaggedKey(timelineCount), makeConsecutiveEntries(nextID, 2)...)
			p.SetWindow(timeline, WindowContents{OldestFirst: makeConsecutiveEntries(nextID+2, 2)})
			firstIDs = append(firstIDs[:timelineCount], nextID)
		}
		for ; timelineCount > count; timelineCount-- {
			p, timeline := r.find(formatTaggedKey(timelineCount - 1))
			p.Unlink(timeline)
			r.Free(timeline)
		}
	}
	resizeTo(stableCount)
	for round := range 5 {
		changeCount := 0
		limiter := steps.NewLimiter(64, func() {
			if rng.IntN(100) > 0 || changeCount == 6 {
				resizeTo(max(timelineCount+rng.IntN(9)-4, stableCount))
				return
			}
			changeCount++
			resizeTo(stableCount + changeCount%2*rng.IntN(maxTransientCount))
			p := r.Partition([]byte(formatTaggedKey(0)))
			p.byKey.Compact(r.memory, nil)
			p.windows.blocks.Compact(r.memory, nil)
		})
		// Odd rounds stop after the partition that holds the timelines, with its entries relocated.
		partitionCount := 0
		limiter.ShouldCancel = func() bool {
			partitionCount++
			return round%2 == 1 && partitionCount > r.Partition([]byte(formatTaggedKey(0))).index+1
		}
		r.CollectGarbage(limiter)
		for i, firstID := range firstIDs[:timelineCount] {
			p, timeline := r.find(formatTaggedKey(i))
			var actual []Entry
			for _, ring := range []*ring{&timeline.pushed, &p.Window(timeline).ring} {
				for j := range int(ring.len) {
					if !r.entries.used.has(ring.at(j)) {
						t.Fatalf("round %d: timeline %d refers to the freed entry %d", round, i, ring.at(j))
					}
					actual = append(actual, *r.entries.view().at(ring.at(j)))
				}
			}
			if expected := makeConsecutiveEntries(firstID, 4); !slices.Equal(actual, expected) {
				t.Fatalf("round %d: timeline %d has %v, expected %v", round, i, actual, expected)
			}
		}
	}
}
