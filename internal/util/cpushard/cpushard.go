// Package cpushard selects a shard of a data structure by the processor that a goroutine runs on,
// so that cores rarely write to the same cache line.
package cpushard

import (
	"runtime"
	"sync"
	"sync/atomic"
)

const (
	// MaxCount is the upper bound of Count.
	MaxCount = 64
	// PaddingBytes separates shards. Some processors fetch cache lines in pairs.
	PaddingBytes = 128
)

// Count is the number of shards. It exceeds the number of processors, to make collisions rare.
var Count = min(2*runtime.GOMAXPROCS(0), MaxCount)

// A sync.Pool keeps one item for each processor, so a processor gets the same index repeatedly.
var (
	lastIndex atomic.Uint32
	indexes   = sync.Pool{New: func() any { return new(int(lastIndex.Add(1) % uint32(Count))) }}
)

// GetIndex returns an index below Count. Concurrent callers may get the same index, so a shard
// still needs synchronization.
func GetIndex() int {
	index := indexes.Get().(*int)
	indexes.Put(index)
	return *index
}
