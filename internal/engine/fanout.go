package engine

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"tlcache/fanout"
	"tlcache/internal/state/feed"
	"tlcache/internal/storage/rows"
)

// fanoutTarget adapts an Engine to fanout.Target. Deliveries change only caches, so they hold the
// lock shared and wait for no sync.
type fanoutTarget Engine

func (t *fanoutTarget) Split(source, from uint32, n int) (to uint32) {
	if t.run(func(f *feed.Feed) { to = f.Split(source, from, n) }) != nil {
		return math.MaxUint32 // the engine has failed
	}
	return to
}

func (t *fanoutTarget) Deliver(parts []fanout.Part) (added int, err error) {
	err = t.run(func(f *feed.Feed) {
		count, miss := f.Deliver(parts)
		if added += count; miss != nil {
			panic(miss)
		}
	})
	return added, cmp.Or(err, (*Engine)(t).Err())
}

// run calls attempt under the shared lock until it completes without a rows.Miss. Unlike RunRead,
// it never uses a read view, because attempt needs the live windows.
func (t *fanoutTarget) run(attempt func(*feed.Feed)) error {
	e := (*Engine)(t)
	tx := e.Begin()
	tx.cause = causeFanout
	defer tx.Release()
	var l loader
	defer l.close(e)
	e.memory.awaitLimit(&e.memory.ceiling)
	for timelines := tx.ReadUntracked().Feed; ; {
		miss := rows.Try(func() { attempt(timelines) })
		if miss == nil {
			return nil
		}
		if err := l.load(&tx, miss, shared); err != nil {
			return err
		}
	}
}

// deliveredPosts are the posts that fan-out has delivered, but that are still in the backlog. That
// only costs reads a redundant check, so the next writer removes them. Taking the exclusive lock
// for each would stop all readers a thousand times a second.
type deliveredPosts struct {
	count atomic.Int32 // len(posts)
	mu    sync.Mutex
	posts []fanout.Post
}

const (
	maxDeferredPosts = 64
	postsPerStep     = 1024
)

func (t *fanoutTarget) Delivered(posts []fanout.Post) {
	e, d := (*Engine)(t), &t.delivered
	if int(d.count.Load())+len(posts) <= maxDeferredPosts {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.posts = append(d.posts, posts...)
		d.count.Store(int32(len(d.posts)))
		return
	}
	throttle := e.newThrottler(nil)
	for batch := range slices.Chunk(posts, postsPerStep) {
		throttle.runStep(causeFanout, func() {
			e.retireDeliveredPosts()
			e.state.Feed.Delivered(batch)
		})
	}
}

// retireDeliveredPosts removes e.delivered from the backlog. The caller must hold the exclusive lock.
func (e *Engine) retireDeliveredPosts() {
	if d := &e.delivered; d.count.Load() > 0 {
		d.mu.Lock()
		defer d.mu.Unlock()
		e.state.Feed.Delivered(d.posts)
		d.posts = d.posts[:0]
		d.count.Store(0)
	}
}
