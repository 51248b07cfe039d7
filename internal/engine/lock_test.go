package engine

import (
	"runtime"
	"slices"
	"sync"
	"testing"

	"tlcache/internal/util/cpushard"
)

func TestWaitingWritersRunAsOneBatch(t *testing.T) {
	const writers = 5
	var (
		l     stateLock
		order []string // guarded by l
		all   sync.WaitGroup
	)
	l.init()
	l.waitAndLockShared(0)
	for range writers {
		all.Go(func() {
			l.Lock()
			order = append(order, "writer")
			l.Unlock()
		})
	}
	for l.waiting.Load() < writers {
		runtime.Gosched()
	}
	for l.tryLockShared(0) { // until the first writer blocks new readers
		l.unlockShared(0)
		runtime.Gosched()
	}
	all.Go(func() {
		l.waitAndLockShared(0)
		order = append(order, "reader")
		l.unlockShared(0)
	})
	l.unlockShared(0)
	if all.Wait(); slices.Index(order, "reader") != writers {
		t.Errorf("the lock was acquired in the order %q, expected the reader last", order)
	}
}

func TestWritersExcludeReadersOfEveryShard(t *testing.T) {
	const roundCount, writerCount = 2000, 3
	var (
		l             stateLock
		first, second int // guarded by l; equal outside a writer's critical section
		all           sync.WaitGroup
	)
	l.init()
	for range writerCount {
		all.Go(func() {
			for range roundCount {
				l.Lock()
				first++
				runtime.Gosched()
				second++
				l.Unlock()
			}
		})
	}
	for reader := range 2 * cpushard.Count {
		all.Go(func() {
			shard := reader % cpushard.Count
			for range roundCount {
				if !l.tryLockShared(shard) {
					l.waitAndLockShared(shard)
				}
				before := second
				if runtime.Gosched(); first != before {
					t.Errorf("a reader of shard %d saw first = %d after second = %d, expected equal values", shard, first, before)
				}
				l.unlockShared(shard)
			}
		})
	}
	if all.Wait(); second != writerCount*roundCount {
		t.Errorf("second is %d, expected %d", second, writerCount*roundCount)
	}
}

// One operation is one shared critical section, including its histograms.
func BenchmarkSharedLock(b *testing.B) {
	e := &Engine{waitTimes: newWaitTimes()}
	e.mu.init()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			e.unlockShared(e.lockShared(causeRead))
		}
	})
}
