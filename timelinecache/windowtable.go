package timelinecache

import (
	"math/bits"
	"sync/atomic"

	"tlcache/internal/storage/arena"
	"tlcache/internal/util/steps"
)

// A windowTable holds a partition's windows by timeline number. The windows of 64
// consecutive numbers are contiguous in one windowBlock, so a large fan-out, which
// visits numbers in order, accesses memory sequentially. Adding or removing a
// window moves the others in its block.
type windowTable struct {
	blocks arena.Index[windowBlock]
	count  atomic.Int32
}

type windowBlock struct {
	present uint64 // one bit per timeline number
	windows arena.Vec[Window]
}

// hashWindowBlock is injective over blocks, so a block does not store its key.
func hashWindowBlock(number uint32) uint32 {
	mixed := number / 64 * 0x9e3779b1 % (1 << 31)
	return mixed ^ mixed>>16
}

// locate returns the bit of number in present, and the index or insertion index of
// its window.
func (block *windowBlock) locate(number uint32) (bit uint64, i int) {
	bit = 1 << (number % 64)
	return bit, bits.OnesCount64(block.present & (bit - 1))
}

func (block *windowBlock) getContents() (present uint64, windows []Window) {
	if block == nil {
		return 0, nil
	}
	return block.present, block.windows.Slice()
}

func (block *windowBlock) find(number uint32) *Window {
	if block == nil || block.present>>(number%64)&1 == 0 {
		return nil
	}
	_, i := block.locate(number)
	return &block.windows.Slice()[i]
}

func (t *windowTable) findBlock(number uint32) *windowBlock {
	return t.blocks.FirstPointer(hashWindowBlock(number))
}

func (t *windowTable) find(number uint32) *Window { return t.findBlock(number).find(number) }

// add returns a new, empty window.
func (t *windowTable) add(a *arena.Arena, number uint32) *Window {
	if t.findBlock(number) == nil {
		t.blocks.Insert(a, hashWindowBlock(number), windowBlock{})
	}
	block := t.findBlock(number)
	bit, i := block.locate(number)
	block.present |= bit
	t.count.Add(1)
	block.windows.Insert(a, i)
	return &block.windows.Slice()[i]
}

func (t *windowTable) remove(a *arena.Arena, number uint32) {
	block := t.findBlock(number)
	bit, i := block.locate(number)
	block.windows.Delete(a, i)
	t.count.Add(-1)
	if block.present &^= bit; block.present == 0 {
		t.blocks.Delete(hashWindowBlock(number), *block)
	}
}

// compact moves the blocks, but not the rings of their windows.
func (t *windowTable) compact(a *arena.Arena, limiter *steps.Limiter) {
	t.blocks.Sweep(a, limiter, func(block *windowBlock) bool {
		limiter.AddBytes(block.windows.Compact(a))
		return true
	})
}
