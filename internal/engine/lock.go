package engine

import (
	"sync"
	"sync/atomic"

	"tlcache/internal/util/cpushard"
	"tlcache/internal/util/sleep"
)

// A stateLock is a reader-writer lock that differs from sync.RWMutex in two ways.
//
// While there is no writer, a reader writes only to the counter of its own processor, so readers
// on different cores share no cache line.
//
// Waiting writers are admitted as one batch. A plain RWMutex admits all waiting readers between any
// two writers, so under a heavy read load the last of fifty queued writers would wait for fifty
// rounds of read pipelines.
type stateLock struct {
	// A reader increments its counter and then loads hasWriter. A writer stores hasWriter and then
	// loads the counters. So at least one of them sees the other.
	readers [cpushard.MaxCount]struct {
		count atomic.Int32
		_     [cpushard.PaddingBytes - 4]byte
	}
	hasWriter  atomic.Bool // true from a batch's first writer to its last
	readerLeft sleep.Signal
	_          [cpushard.PaddingBytes]byte

	// queue is write-locked while hasWriter is true. Readers that see hasWriter wait on it, and
	// are admitted before the next batch.
	queue sync.RWMutex

	waiting   atomic.Int32
	writer    sync.Mutex // held by the current writer; guards remaining
	remaining int32      // writers left in the batch, including the current one
}

func (l *stateLock) init() { l.readerLeft = sleep.NewSignal() }

// tryLockShared takes the shared lock through shard, unless a writer holds or awaits the lock.
func (l *stateLock) tryLockShared(shard int) bool {
	if l.readers[shard].count.Add(1); !l.hasWriter.Load() {
		return true
	}
	l.unlockShared(shard)
	return false
}

// waitAndLockShared takes the shared lock through shard, after the current batch of writers.
func (l *stateLock) waitAndLockShared(shard int) {
	l.queue.RLock()
	l.readers[shard].count.Add(1)
	l.queue.RUnlock()
}

func (l *stateLock) unlockShared(shard int) {
	if l.readers[shard].count.Add(-1) == 0 && l.hasWriter.Load() {
		l.readerLeft.Raise()
	}
}

func (l *stateLock) Lock() {
	l.waiting.Add(1)
	l.writer.Lock()
	if l.remaining == 0 {
		l.queue.Lock()
		l.hasWriter.Store(true)
		for shard := range cpushard.Count {
			for l.readers[shard].count.Load() > 0 {
				<-l.readerLeft
			}
		}
		l.remaining = l.waiting.Load() // every counted writer will call Unlock
	}
	l.waiting.Add(-1)
}

func (l *stateLock) Unlock() {
	if l.remaining--; l.remaining == 0 {
		l.hasWriter.Store(false)
		l.queue.Unlock()
	}
	l.writer.Unlock()
}
