package engine

import (
	"time"

	"tlcache/internal/state/feed"
	"tlcache/internal/state/pubsub"
	"tlcache/internal/storage/rows"
)

// maxStepCost bounds one step of the announcer, and so the number of connections that it makes
// runnable at once. Another client's request waits behind at most that many.
const maxStepCost = 32 * feed.WakeCost

// An announcer is the goroutine that queues the messages of committed writes for their subscribers.
// It implements feed.Announcer.
type announcer struct {
	engine *Engine
	hub    *pubsub.Hub
	tx     Tx
	cost   int // of the work since the last yield
}

// Hub returns the state that the announcer shares with sessions.
func (e *Engine) Hub() *pubsub.Hub { return e.state.Feed.Hub() }

func (e *Engine) startAnnouncer() {
	a := &announcer{engine: e, hub: pubsub.NewHub(max(e.Memory.MaxBytes, e.Memory.CacheBytes), time.Now), tx: e.Begin()}
	a.tx.cause = causeAnnouncement
	e.state.Feed.StartAnnouncing(a.hub)
	e.background.Go(func() {
		defer a.hub.Close()
		for a.hub.AwaitBacklog(e.stopping.Done()) {
			if a.runRound() != nil {
				return // the engine has stopped or failed
			}
		}
	})
}

func (a *announcer) runRound() error {
	e := a.engine
	timelines := a.tx.ReadUntracked().Feed
	position := a.tx.Position()
	round := timelines.BeginRound(a, position)
	a.tx.Release()
	// Each subscriber checks durability itself, and handles a timeout. But those woken before the sync
	// would all become runnable together at its end.
	_ = e.commits.awaitPosition(position)
	a.tx.ReadUntracked()
	err := round.Run()
	if a.tx.Release(); err == nil {
		a.hub.TrimBacklog(round.End, a.paceWakeUp)
	}
	return err
}

func (a *announcer) Read(attempt func()) error {
	var l loader
	defer l.close(a.engine)
	for miss := rows.Try(attempt); miss != nil; miss = rows.Try(attempt) {
		if err := l.load(&a.tx, miss, shared); err != nil {
			return err
		}
	}
	return nil
}

func (a *announcer) Spend(cost int) error {
	if a.cost += cost; a.cost < maxStepCost {
		return nil
	}
	stopping := a.engine.stopping
	a.tx.Release()
	a.endStep()
	a.hub.AwaitCapacity(stopping.Done(), a.paceWakeUp)
	a.tx.ReadUntracked()
	return stopping.Err()
}

// paceWakeUp accounts for waking one session while the lock is not held.
func (a *announcer) paceWakeUp() {
	if a.cost += feed.WakeCost; a.cost >= maxStepCost {
		a.endStep()
	}
}

func (a *announcer) endStep() {
	a.cost = 0
	a.engine.yielder.Yield()
}
