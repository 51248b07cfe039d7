package engine

import (
	"cmp"
	"sync/atomic"

	"tlcache/internal/storage/rows"
)

// admission limits the operations that load rows or use a read view, since each needs memory
// outside the arena. The others queue. Writes have their own pins, so they never queue behind reads.
type admission struct {
	readPins, writePins chan rows.Pin
	viewSlots           chan struct{}
	pinnedBytes         atomic.Int64 // loaded by the writes in progress
}

func (a *admission) init(budgetBytes int64) {
	const bytesPerLoader, bytesPerView, minSlots = 4 << 20, 16 << 20, 8
	const pinsPerMode = rows.MaxPin / 2
	pinCount := rows.Pin(min(max(budgetBytes/bytesPerLoader, minSlots), int64(pinsPerMode)))
	a.readPins, a.writePins = make(chan rows.Pin, pinCount), make(chan rows.Pin, pinCount)
	for i := range pinCount {
		a.readPins <- 1 + i
		a.writePins <- 1 + pinsPerMode + i
	}
	a.viewSlots = make(chan struct{}, min(max(budgetBytes/bytesPerView, minSlots), 64))
}

// A loader loads the rows that one operation misses. After maxLoadRounds, it keeps them
// resident until it is closed.
type loader struct {
	pin         rows.Pin
	pool        chan rows.Pin // the source of pin; nil selects admission.writePins
	pinnedBytes int64
	roundCount  int
}

// maxUncheckedBytes is how much a write may load however much other writes have loaded.
const maxUncheckedBytes = 1 << 20

// load releases the lock, reads the rows of miss, and makes them resident under the lock in mode,
// which it leaves held.
func (l *loader) load(tx *Tx, miss *rows.Miss, mode lockMode) error {
	e, cache := tx.engine, tx.engine.state.Rows
	if tx.Release(); l.pin == rows.NoPin {
		l.pool = cmp.Or(l.pool, e.admission.writePins)
		l.pin = <-l.pool
	}
	// Rows keep their pin until an eviction finds it inactive. If every operation used its pin, all
	// pins would be active under load, and would retain the rows of finished operations.
	pin := rows.NoPin
	if l.roundCount++; l.roundCount > maxLoadRounds {
		pin = l.pin
		cache.SetPinActive(pin, true)
	}
	e.loadRoundCount.Add(1)
	for _, part := range miss.Split(itemsPerSlice) {
		tx.Release()
		tx.YieldIfDue()
		if err := cache.ReadMissed(part, tx.YieldIfDue); err != nil {
			e.Fail(err)
		}
		if err := e.Err(); err != nil {
			return err
		}
		if mode == shared {
			e.memory.awaitEviction()
		}
		tx.acquire(mode)
		before := e.arena.LiveBytes()
		if !cache.InstallMissed(part, pin) {
			return nil // the next attempt misses the same rows
		}
		if mode == exclusive && !tx.isUnlimited && !l.charge(e, e.arena.LiveBytes()-before) {
			return ErrTooLarge
		}
	}
	return nil
}

// charge adds bytes to the memory that writes have pinned, and reports whether that fits the budget.
func (l *loader) charge(e *Engine, bytes int64) bool {
	l.pinnedBytes += bytes
	total := e.admission.pinnedBytes.Add(bytes)
	return l.pinnedBytes <= maxUncheckedBytes || total <= e.memory.budget.Load()*highWatermarkPercent/100
}

func (l *loader) close(e *Engine) {
	if l.pin != rows.NoPin {
		e.state.Rows.SetPinActive(l.pin, false)
		e.admission.pinnedBytes.Add(-l.pinnedBytes)
		l.pool <- l.pin
	}
	*l = loader{}
}
