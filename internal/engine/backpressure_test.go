package engine

import (
	"context"
	"runtime"
	"testing"

	"tlcache/internal/storage/arena"
)

// newIdleMemoryManager returns a memory manager whose rounds never run.
func newIdleMemoryManager(t *testing.T, budgetBytes int64) *memoryManager {
	e := &Engine{Config: Config{Memory: MemoryConfig{CacheBytes: budgetBytes}}, arena: arena.New(), waitTimes: newWaitTimes()}
	e.stopping, e.stop = context.WithCancel(t.Context())
	t.Cleanup(e.arena.Close)
	e.memory.init(e)
	return &e.memory
}

func TestLoadsBlockBeforeWritesAndResumeDuringARound(t *testing.T) {
	for _, budgetBytes := range []int64{16 << 20, 64 << 20, 512 << 20} {
		m := newIdleMemoryManager(t, budgetBytes)
		var objects []arena.Vec[byte]
		for !m.isOver(&m.loadLimit) {
			objects = append(objects, arena.Vec[byte]{})
			objects[len(objects)-1].Reserve(m.engine.arena, 64<<10)
		}
		if m.isOverCeiling() || m.isBelowHighWatermark() {
			t.Errorf("budget %d: loads block at %d bytes, expected that between the high watermark and the ceiling of %d",
				budgetBytes, m.engine.arena.MappedBytes(), m.ceiling.Load())
		}

		resumed := make(chan struct{})
		go func() {
			m.awaitLimit(&m.loadLimit)
			close(resumed)
		}()
		<-m.wake // raised by the waiter
		m.releaseWaiters()
		if runtime.Gosched(); m.waiterCount.Load() != 1 {
			t.Errorf("budget %d: a load resumed before any memory was freed", budgetBytes)
		}
		for i := range objects[:len(objects)/4] {
			objects[i].Free(m.engine.arena)
		}
		m.releaseWaiters()
		<-resumed
	}
}
