package state

import (
	"tlcache/internal/state/feed"
	"tlcache/internal/storage/rows"
)

// A Savepoint is a point between two records to which the state can be rolled back. The zero
// value is the point of Begin.
type Savepoint struct {
	rows rows.Savepoint
	feed feed.Savepoint
}

// Begin makes the following records reversible until Commit, which must come before the engine's
// exclusive lock is released.
func (s *State) Begin() { s.Rows.Begin() }

// Savepoint returns the current point.
func (s *State) Savepoint() Savepoint { return Savepoint{s.Rows.Savepoint(), s.Feed.Savepoint()} }

// RollBack undoes everything after p, including a partly applied record.
func (s *State) RollBack(p Savepoint) {
	s.Feed.RollBack(p.feed)
	s.Rows.RollBack(p.rows)
}

// Commit makes the records since Begin permanent, and starts their fan-out and announcements.
func (s *State) Commit() {
	s.Rows.Commit()
	s.Feed.Commit()
}
