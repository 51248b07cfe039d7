package test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tlcache/internal/daemon"
)

// TestPagesRevealNoUnsyncedWrite blocks the sync of each write in turn. A page returned while
// the sync is blocked must not reflect that write.
func TestPagesRevealNoUnsyncedWrite(t *testing.T) {
	forEachSeed(t, 3, func(t *testing.T, seed uint64) {
		rng := newRNG(seed)
		s := startServer(t, deliveries[seed%3].apply, withTimelineCap(pick(rng, 5, 40)))
		var shouldBlock atomic.Bool
		blocked, release := make(chan struct{}), make(chan struct{})
		s.stop()
		s.cfg.FS = errorfs.Wrap(s.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileSyncData && strings.HasSuffix(op.Path, ".log") && shouldBlock.CompareAndSwap(true, false) {
				blocked <- struct{}{}
				<-release
			}
			return nil
		}))
		var err error
		s.daemon, err = daemon.Start(s.cfg)
		s.requireNoError("start", err)
		s.reconnect(false)
		mt := newModelTest(s, rng)
		readers := make([]*client, 12)
		for i := range readers {
			readers[i] = s.connect(t)
		}
		nextWhere := func(isAccepted func(command) bool) command {
			c := mt.gen.next()
			for !isAccepted(c) {
				c = mt.gen.next()
			}
			return c
		}

		early, late := 0, 0
		for range 500 {
			mt.finishErasure()
			hot := mt.gen.repeatRead()
			if rng.isChosen(10) {
				mt.checkAll(slices.Repeat([]command{hot}, 150))
			}
			// USER.DEL causes background writes, whose sync could be the one that is blocked.
			write := nextWhere(func(c command) bool { return !isPageRead(c) && !isScan(c) && !strings.EqualFold(c[0], "USER.DEL") })
			shouldBlock.Store(true)
			written := s.doAsync(write)
			select {
			case reply := <-written: // the write changed nothing
				shouldBlock.Store(false)
				mt.checkReply(write, reply)
				continue
			case <-blocked:
			}
			reads, replies := make([]command, len(readers)), make([]<-chan any, len(readers))
			for i, c := range readers {
				if reads[i] = nextWhere(isPageRead); i < 2 && isPageRead(hot) {
					reads[i] = hot
				} else if i >= len(readers)-len(timelineKeys) {
					reads[i] = cmd("TL.RANGE", timelineKeys[len(readers)-1-i])
				}
				replies[i] = c.doAsync(reads[i])
			}
			time.Sleep(2 * time.Millisecond)
			var before, after []func()
			for i, reply := range replies {
				if len(reply) > 0 {
					before = append(before, func() { mt.checkReply(reads[i], <-reply) })
				} else {
					after = append(after, func() { mt.checkReply(reads[i], <-reply) })
				}
			}
			release <- struct{}{}
			mt.logStep("while %v is unsynced", write)
			for _, check := range slices.Concat(before, []func(){func() { mt.checkReply(write, <-written) }}, after) {
				check()
			}
			early, late = early+len(before), late+len(after)
		}
		if early == 0 || late == 0 {
			t.Errorf("%d pages were returned before a sync and %d after; expected some of each", early, late)
		}
	})
}

// doAsync sends request, and returns a channel that receives its reply or an error.
func (c *client) doAsync(request command) <-chan any {
	c.send(request)
	replies := make(chan any, 1)
	go func() {
		if reply, err := c.decode(); err != nil {
			replies <- err
		} else {
			replies <- reply
		}
	}()
	return replies
}
