package arena

import (
	"sync/atomic"
	"unsafe"
)

const cacheLineBytes = 64

// PrefetcherCapacity is the maximum number of addresses in a [Prefetcher].
const PrefetcherCapacity = 64

// Prefetcher prefetches memory into the CPU cache. A cache miss takes about 140 ns,
// but a dozen overlap in a loop that does nothing else, so it collects addresses
// first and loads them together. The zero value is empty.
type Prefetcher struct {
	count     uint
	addresses [PrefetcherCapacity]*uint32
}

// AddPrefetch adds to w the cache line that contains the start of *p.
func AddPrefetch[T any](w *Prefetcher, p *T) { w.addAddress(unsafe.Pointer(p)) }

// AddPrefetchTail adds to w the cache line that contains the end of *p, and usually the
// start of its Tail.
func AddPrefetchTail[T any](w *Prefetcher, p *T) {
	w.addAddress(unsafe.Add(unsafe.Pointer(p), unsafe.Sizeof(*p)-4))
}

// AddBytes adds every cache line of b, which must be 4-byte aligned.
func (w *Prefetcher) AddBytes(b []byte) {
	if w.count+uint(len(b)/cacheLineBytes)+2 > PrefetcherCapacity {
		w.Prefetch()
	}
	start, count := unsafe.Pointer(unsafe.SliceData(b)), w.count
	for i := 0; i < len(b); i += cacheLineBytes {
		w.addresses[count%PrefetcherCapacity] = (*uint32)(unsafe.Add(start, i))
		count++
	}
	if w.count = count; len(b) > cacheLineBytes/4 {
		w.addAddress(unsafe.Add(start, len(b)&^3-4))
	}
}

// addAddress adds p. If w is full it overwrites the oldest address, which affects
// only performance.
func (w *Prefetcher) addAddress(p unsafe.Pointer) {
	w.addresses[w.count%PrefetcherCapacity] = (*uint32)(p)
	w.count++
}

// Prefetch loads the added addresses and empties w.
func (w *Prefetcher) Prefetch() {
	for _, p := range w.addresses[:min(w.count, PrefetcherCapacity)] {
		atomic.LoadUint32(p) // atomic so that the compiler does not remove the load
	}
	w.count = 0
}
