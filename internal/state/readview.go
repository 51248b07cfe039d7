package state

import (
	"sync"

	"tlcache/internal/state/feed"
	"tlcache/internal/storage/rows"
)

// A ReadView is the state as of one moment, which can be read without holding the engine's lock.
type ReadView struct {
	live *State
	rows *rows.ReadView
	feed *feed.ReadView
}

// OpenReadView returns a view of the current state. The caller must hold the engine's lock.
func (s *State) OpenReadView() *ReadView {
	rowView := s.Rows.OpenReadView()
	return &ReadView{s, rowView, s.Feed.OpenReadView(rowView)}
}

// Watch is feed.ReadView.Watch. It must be called for each timeline whose pages v will read.
func (v *ReadView) Watch(key []byte) { v.feed.Watch(key) }

// Retain is rows.ReadView.Retain.
func (v *ReadView) Retain() { v.rows.Retain() }

// Close closes v. The caller must hold the engine's lock.
func (v *ReadView) Close() {
	v.feed.Close()
	v.rows.Close()
}

// Read calls read with the state of v, which it must not modify. For lock and pause, see
// rows.ReadView.NewCache. It returns rows.ErrReadViewExpired if that aborted read.
func (v *ReadView) Read(lock sync.Locker, pause func(), read func(*State) error) (err error) {
	defer func() {
		if cause := recover(); cause == rows.ErrReadViewExpired { //nolint:errorlint // a panic value, which is never wrapped
			err = rows.ErrReadViewExpired
		} else if cause != nil {
			panic(cause)
		}
	}()
	s := openSubjects(v.rows.NewCache(lock, pause), v.live.Feed.Config)
	defer s.Feed.Cache.Close()
	v.feed.Bind(s.Feed)
	return read(s)
}
