package state

import (
	"fmt"
	"iter"
	"slices"

	"tlcache/internal/state/bloom"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/hashes"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
)

// A typeTable is the record types, indexed by op. Index 0 is unused.
type typeTable [record.MaxOp + 1]record.Type

func (s *State) buildTypeTable() *typeTable {
	var table typeTable
	for _, t := range slices.Concat(
		s.listOwnRecordTypes(),
		keyspace.RecordTypes(s.Keys),
		feed.RecordTypes(s.Feed),
		tweets.RecordTypes(s.Tweets, s.Feed),
		likes.RecordTypes(s.Likes, s.Tweets),
		hashes.RecordTypes(s.Hashes),
		bloom.RecordTypes(s.Blooms),
	) {
		if other := table[t.Op]; other.Op != 0 {
			panic(fmt.Sprintf("state: the record types %s and %s both have op %d", other.Name, t.Name, t.Op))
		}
		t.ReplayCost = max(t.ReplayCost, 1)
		table[t.Op] = t
	}
	return &table
}

var unboundTypes = new(State).buildTypeTable()

// GetRecordType returns the descriptor of op, which must be from 1 to record.MaxOp.
// Its Apply and Preload are bound to no store: call the methods of a State instead.
func GetRecordType(op record.Op) *record.Type { return &unboundTypes[op] }

// AllRecordTypes yields [GetRecordType] of every op, in order.
func AllRecordTypes() iter.Seq[*record.Type] {
	return func(yield func(*record.Type) bool) {
		for op := range record.MaxOp {
			if !yield(GetRecordType(op + 1)) {
				return
			}
		}
	}
}
