package timelinecache

import (
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"

	"tlcache/internal/storage/arena"
	"tlcache/internal/util/keyhash"
	"tlcache/internal/util/slot"
)

// An Entry is one row of a timeline.
type Entry struct {
	ID, Author uint64
	RetweetOf  uint64 // 0 if the entry is not a retweet
	Flags      uint32
	visibility uint32 // see visibilityCache; accessed atomically in the entry table
}

// withoutVisibility returns a copy of e without reading e.visibility.
func (e *Entry) withoutVisibility() Entry {
	return Entry{ID: e.ID, Author: e.Author, RetweetOf: e.RetweetOf, Flags: e.Flags}
}

// A ref is an entry's index in the entryTable. It is never persisted or sent.
type ref uint32

const (
	blockEntries  = 2048
	wordsPerBlock = blockEntries / 64 // of a bitmap
)

type entryBlock [blockEntries]Entry

// An entryView is a snapshot of the block list. It covers every entry that was
// interned before the snapshot was taken.
type entryView []*Entry // the first entry of each block

func (v entryView) at(r ref) *Entry {
	return arena.ElementAt(v[r/blockEntries], uintptr(r%blockEntries))
}

// An entryTable stores each distinct entry once. It uses garbage collection (see
// collect.go), because reference counts would cost a cache miss per delivery.
type entryTable struct {
	arena  *arena.Arena
	hasher keyhash.Hasher
	blocks atomic.Pointer[entryView]

	// mu guards the fields below, but batches of lookups run in parallel without it: see
	// startLookups. A sync.RWMutex would hand itself to waiters that are not running, and so form
	// a convoy when many clients load timelines.
	mu            sync.Mutex
	readerCount   atomic.Int32
	index         [slot.PartitionCount]arena.Index[ref]
	used          bitmap
	firstFreeWord int // no earlier word of used has a free bit
	count         int
	collection
}

type bitmap []uint64

func (b bitmap) has(r ref) bool { return b[r/64]&(1<<(r%64)) != 0 }
func (b bitmap) set(r ref)      { b[r/64] |= 1 << (r % 64) }

func (b bitmap) setAtomically(r ref) {
	if word, bit := &b[r/64], uint64(1)<<(r%64); atomic.LoadUint64(word)&bit == 0 {
		atomic.OrUint64(word, bit)
	}
}

// getBlock returns the bits of the entries in the block at index.
func (b bitmap) getBlock(index int) bitmap { return b[index*wordsPerBlock:][:wordsPerBlock] }

func (t *entryTable) init(a *arena.Arena) {
	t.arena, t.hasher = a, keyhash.New()
	t.blocks.Store(new(entryView))
}

func (t *entryTable) view() entryView { return *t.blocks.Load() }

func (t *entryTable) locate(e *Entry) (*arena.Index[ref], uint32) {
	hash := t.hasher.HashUint64s(e.ID, e.Author, e.RetweetOf+uint64(e.Flags)*0x9e3779b97f4a7c15)
	return &t.index[hash>>32%slot.PartitionCount], uint32(hash)
}

// startLookups allows the caller to read the table without t.mu, until it calls finishLookups.
func (t *entryTable) startLookups() {
	t.mu.Lock()
	t.readerCount.Add(1)
	t.mu.Unlock()
}

func (t *entryTable) finishLookups() { t.readerCount.Add(-1) }

// awaitReadersLocked must precede a modification. A reader finishes within microseconds unless it
// is preempted.
func (t *entryTable) awaitReadersLocked() {
	for spinCount := 0; t.readerCount.Load() > 0; spinCount++ {
		if spinCount >= maxSpinCount {
			runtime.Gosched()
		}
	}
}

func (t *entryTable) intern(e Entry) ref {
	t.mu.Lock()
	r := t.internLocked(&e)
	t.mu.Unlock()
	return r
}

// internAll interns entries and stores their references in refs. It works in
// batches, so that their cache misses overlap.
func (t *entryTable) internAll(refs []ref, entries []Entry) {
	const batchSize = 64
	var prefetcher arena.Prefetcher
	for len(entries) > 0 {
		n := min(batchSize, len(entries))
		var indexes [batchSize]*arena.Index[ref]
		var hashes [batchSize]uint32
		for i := range n {
			indexes[i], hashes[i] = t.locate(&entries[i])
		}
		t.startLookups()
		for i := range n {
			indexes[i].AddPrefetch(&prefetcher, hashes[i])
		}
		prefetcher.Prefetch()
		for i := range n {
			refs[i] = indexes[i].First(hashes[i])
		}
		view := t.view()
		for _, r := range refs[:n] {
			if r != 0 {
				arena.AddPrefetch(&prefetcher, view.at(r))
			}
		}
		prefetcher.Prefetch()
		var missing uint64 // one bit per entry of the batch
		for i := range n {
			if refs[i] == 0 || view.at(refs[i]).withoutVisibility() != entries[i].withoutVisibility() {
				missing |= 1 << i
			} else {
				t.markLive(refs[i])
			}
		}
		if t.finishLookups(); missing != 0 {
			t.mu.Lock()
			for ; missing != 0; missing &= missing - 1 {
				i := bits.TrailingZeros64(missing)
				refs[i] = t.internLocked(&entries[i])
			}
			t.mu.Unlock()
		}
		refs, entries = refs[n:], entries[n:]
	}
}

func (t *entryTable) internLocked(e *Entry) ref {
	index, hash := t.locate(e)
	view := t.view()
	for r := range index.Candidates(hash) {
		if view.at(r).withoutVisibility() == e.withoutVisibility() {
			t.markLive(r)
			return r
		}
	}
	t.awaitReadersLocked()
	r := t.allocLocked(e)
	index.Insert(t.arena, hash, r)
	return r
}

// allocLocked copies e to the lowest free slot, so that the table's last blocks
// can be freed.
func (t *entryTable) allocLocked(e *Entry) ref {
	for t.firstFreeWord < len(t.used) && t.used[t.firstFreeWord] == 1<<64-1 {
		t.firstFreeWord++
	}
	if t.firstFreeWord == len(t.used) {
		t.used = append(t.used, make(bitmap, wordsPerBlock)...)
		t.marked = append(t.marked, make(bitmap, wordsPerBlock)...)
		grown := append(t.view(), nil)
		t.blocks.Store(&grown)
	}
	r := ref(t.firstFreeWord*64 + bits.TrailingZeros64(^t.used[t.firstFreeWord]))
	view := t.view()
	if view[r/blockEntries] == nil {
		view[r/blockEntries] = &arena.Alloc[entryBlock](t.arena, nil)[0]
	}
	*view.at(r) = e.withoutVisibility()
	t.used.set(r)
	t.markLive(r)
	t.count++
	return r
}
