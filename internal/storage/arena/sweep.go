package arena

import (
	"math/bits"
	"slices"

	"tlcache/internal/util/steps"
)

// A sweep visits an Index in blocks of sweepBlockSlots home slots, in the order of the blocks'
// bit-reversed indexes, like Redis's SCAN. In that order each block is one range of sweep
// positions, which depend only on hashes, so a position stays valid when the table is resized.
// The order also spreads a sweep's deletions evenly over the table.
const (
	sweepBlockSlots  = 64
	sweepPositionEnd = 1 << 32
)

func getSweepPosition(tag uint32) uint64 {
	return uint64(bits.Reverse32(tag &^ makeTag(0) / sweepBlockSlots))
}

// Sweep calls keep for each value, which keep may modify, and deletes the values for which it
// returns false. It then calls Compact. keep must not modify the index or pause.
//
// The index may be modified while limiter pauses. Each value that is in it for the whole sweep is
// visited exactly once.
func (x *Index[V]) Sweep(a *Arena, limiter *steps.Limiter, keep func(*V) bool) {
	tags := make([]uint32, 0, 2*sweepBlockSlots)
	for position := uint64(0); position < sweepPositionEnd && x.count > 0; {
		x.pauseAndFinishResize(a, limiter)
		tags, position = x.appendBlockTags(tags[:0], position)
		limiter.AddItems(2)
		for _, tag := range tags {
			x.pauseAndFinishResize(a, limiter)
			limiter.AddItems(1)
			x.sweepTag(tag, keep)
		}
	}
	x.Compact(a, limiter)
}

// appendBlockTags appends to tags, which must be empty, the distinct tags from position to the end
// of its block. It also returns the position after the block.
func (x *Index[V]) appendBlockTags(tags []uint32, position uint64) (_ []uint32, end uint64) {
	slots := x.slots.Slice()
	mask, blockCount := uint32(len(slots)-1), max(len(slots)/sweepBlockSlots, 1)
	block := bits.Reverse32(uint32(position)) & uint32(blockCount-1)
	for offset := range uint32(len(slots)) {
		tag := slots[(block*sweepBlockSlots+offset)&mask].tag
		if tag == 0 && offset >= sweepBlockSlots {
			break
		}
		if tag != 0 && tag&mask/sweepBlockSlots == block && getSweepPosition(tag) >= position && !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags, (position | (sweepPositionEnd/uint64(blockCount) - 1)) + 1
}

func (x *Index[V]) sweepTag(tag uint32, keep func(*V) bool) {
	slots := x.slots.Slice()
	mask := uint32(len(slots) - 1)
	for i := tag & mask; int(i) < len(slots) && slots[i].tag != 0; {
		if slots[i].tag == tag && !keep(&slots[i].value) {
			x.deleteSlot(slots, i)
		} else {
			i = (i + 1) & mask
		}
	}
}

// pauseAndFinishResize pauses if that is due, and returns when all values are in x.slots.
func (x *Index[V]) pauseAndFinishResize(a *Arena, limiter *steps.Limiter) {
	for limiter.PauseIfDue(); x.oldSlots.len > 0; limiter.PauseIfDue() {
		x.migrate(a, migrationSlots)
		limiter.AddItems(migrationSlots / 8) // sequential accesses
	}
}

// Compact shrinks the index to fit its values, and moves it if the running compaction requires
// that; see [Arena.StartCompaction].
func (x *Index[V]) Compact(a *Arena, limiter *steps.Limiter) {
	for {
		x.pauseAndFinishResize(a, limiter)
		slotCount := x.slots.Len()
		if x.count == 0 {
			x.Free(a)
			return
		}
		if slotCount <= minIndexSlots || x.Len()*4 >= slotCount {
			limiter.AddBytes(x.slots.Compact(a))
			return
		}
		// Halving leaves capacity for the insertions that complete the migration.
		x.startResize(a, slotCount/2)
		limiter.AddItems(min(slotCount, maxRehashSlots) / 8)
	}
}
