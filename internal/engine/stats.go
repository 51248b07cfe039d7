package engine

import "tlcache/internal/util/process"

// Stats are the engine's memory and log metrics.
type Stats struct {
	ResidentBytes    int64 // of the whole process
	GoBytes          int64
	CacheLiveBytes   int64
	CacheMappedBytes int64
	CacheBudgetBytes int64
	EvictionRounds   int64

	// LoadRounds counts how often an operation released the lock to load rows, or to start again.
	LoadRounds                  int64
	ReadViews, ExpiredReadViews int64

	WaitTimes *WaitTimes // the live histograms, not a copy

	DurablePosition uint64
	Checkpoints     int64
}

// Stats returns the current metrics. It takes no lock.
func (e *Engine) Stats() Stats {
	mapped := e.arena.MappedBytes()
	return Stats{
		ResidentBytes:    process.ResidentBytes(mapped),
		GoBytes:          process.GoBytes(),
		CacheLiveBytes:   e.arena.LiveBytes(),
		CacheMappedBytes: mapped,
		CacheBudgetBytes: e.memory.budget.Load(),
		EvictionRounds:   e.memory.evictionRounds.Load(),
		LoadRounds:       e.loadRoundCount.Load(),
		ReadViews:        e.readViewCount.Load(),
		ExpiredReadViews: e.expiredReadViewCount.Load(),
		WaitTimes:        e.waitTimes,
		DurablePosition:  e.DurablePosition(),
		Checkpoints:      e.checkpoints.finishedCount.Load(),
	}
}
