package service

import (
	"context"
	"errors"
	"time"

	"tlcache/durable"
	"tlcache/fanout"
	"tlcache/internal/engine"
	"tlcache/internal/state/settings"
	"tlcache/internal/state/snapshot"
	"tlcache/timelinecache"
)

// Stats describe this node.
type Stats struct {
	Engine    engine.Stats
	Timelines timelinecache.Stats
	Fanout    fanout.Stats

	LogPosition                uint64
	TweetCount, KeyCount       int64
	ExpiringKeys, ChannelCount int
	RetiredKeys                int
}

// GetStats returns the node's statistics. It needs Read.
func (s *Session) GetStats() Stats {
	e := s.cfg.Engine
	return Stats{
		Engine: e.Stats(), Timelines: s.state.Feed.Cache.Stats(), Fanout: e.Dispatcher.Stats(), LogPosition: e.Position(),
		TweetCount: s.state.Tweets.Len(), KeyCount: s.state.Keys.Len(), RetiredKeys: s.state.Keys.CountRetired(),
		ExpiringKeys: s.state.Keys.ExpiringCount(), ChannelCount: s.state.Feed.ChannelCount(),
	}
}

// GetSettings returns the stored settings. It needs Read.
func (s *Session) GetSettings() settings.Settings { return s.state.Settings() }

// Fanout returns the node's fan-out dispatcher, whose methods need no access.
func (s *Service) Fanout() *fanout.Dispatcher { return s.cfg.Engine.Dispatcher }

// WaitForFanout returns once the chunks of all earlier posts are applied or dead-lettered. A
// timeout of 0 means none. It releases the lock.
func (s *Session) WaitForFanout(timeout time.Duration) error {
	ctx := s.ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	s.tx.Release()
	if s.Fanout().Wait(ctx) != nil {
		return Error("TIMEOUT fan-out has not finished")
	}
	return nil
}

// OpenSnapshot starts to stream the current data in form, replacing the session's earlier
// snapshot, and returns its log position. It releases the lock.
func (s *Session) OpenSnapshot(form snapshot.Form) (position uint64, err error) {
	e := s.cfg.Engine
	s.tx.Release()
	s.CloseSnapshot()
	if form == snapshot.Backup { // it copies rows verbatim, including deleted text
		if err := e.FinishErasure(s.ctx); err != nil {
			return 0, err
		}
	}
	if !e.Store.CanFit(e.UnsavedBytes()) {
		return 0, Error("DISKFULL the data directory's disk has too few free bytes for the checkpoint that a backup or export starts with")
	}
	stream, err := s.snapshots.Open(e.Snapshot, form, e.Feed.Now(), s.MaxMemory()/64)
	if errors.Is(err, snapshot.ErrBusy) {
		return 0, Error("BUSY " + err.Error())
	} else if err != nil {
		return 0, err
	}
	s.snapshot = stream
	return stream.Position, nil
}

// snapshotReadTimeout is well below the read timeouts of clients.
const snapshotReadTimeout = time.Second

// ReadSnapshot returns the next chunk of the session's snapshot, which is empty if none was
// ready within snapshotReadTimeout. At the end, isOpen is false. It releases the lock.
func (s *Session) ReadSnapshot() (chunk []byte, isOpen bool, err error) {
	stream := s.snapshot
	if stream == nil {
		return nil, false, Invalidf("this connection has no snapshot: send SNAPSHOT.OPEN first")
	}
	s.tx.Release()
	select {
	case chunk, isOpen = <-stream.Chunks():
		if !isOpen {
			s.CloseSnapshot()
			err = stream.Err()
		}
		return chunk, isOpen, err
	case <-time.After(snapshotReadTimeout):
		return nil, true, nil
	}
}

// CloseSnapshot ends the session's snapshot, if it has one.
func (s *Session) CloseSnapshot() {
	if s.snapshot != nil {
		s.snapshot.Close()
	}
	s.snapshot = nil
}

// PurgeStorage returns once deleted text is removed from this node's data directory. It releases
// the lock.
func (s *Session) PurgeStorage() error {
	if s.snapshot != nil {
		return Error("BUSY this connection's snapshot retains old files: read it to the end first")
	}
	if node := s.cfg.Cluster; node != nil {
		if view := node.View(); len(view.Serving()) < len(view.Members) {
			return Error("CLUSTERDOWN a node is starting or stopping, and cannot run STORAGE.PURGE")
		}
	}
	s.tx.Release()
	switch err := s.cfg.Engine.Purge(s.ctx); {
	case err == nil:
		return nil
	case errors.Is(err, engine.ErrLogRetained):
		return Error("BACKLOG deleted text stays in the log until Cassandra has archived it: " + err.Error())
	case errors.Is(err, durable.ErrDiskFull):
		return Error("DISKFULL the purge is incomplete: " + err.Error())
	case s.ctx.Err() != nil:
		return Invalidf("the purge is incomplete: the server is stopping")
	default:
		return err
	}
}
