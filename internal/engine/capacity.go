package engine

import "tlcache/internal/storage/rows"

// UnsavedBytes estimates the disk space that checkpoints need to save all applied writes. It takes no lock.
func (e *Engine) UnsavedBytes() int64 {
	return e.checkpoints.unfrozenBytes.Load() + e.checkpoints.frozenBytes.Load()
}

// ReserveMemory evicts before a write that may add the given number of bytes, since eviction cannot
// run during a write. It must be called within RunWrite, whose attempt it aborts in order to evict.
// Only its first call has an effect. It returns ErrTooLarge if the write cannot fit in the budget.
func (tx *Tx) ReserveMemory(bytes int64) error {
	m, u := &tx.engine.memory, &tx.unit
	needed, budget := 2*bytes, m.budget.Load() // doubled for the checkpoint's copy
	isFirst := !u.hasReservedMemory
	switch u.hasReservedMemory = true; {
	case !isFirst || needed <= max(budget*(100-ceilingPercent)/100, minCacheBytes):
	case needed > budget:
		return ErrTooLarge
	case tx.engine.arena.MappedBytes()+needed > budget && tx.rejection == nil:
		tx.restartAttempt(func() {
			tx.Release()
			m.mu.Lock()
			defer m.mu.Unlock()
			m.evictTo((budget - needed) * highWatermarkPercent / 100)
		})
		panic(new(rows.Miss))
	}
	return nil
}
