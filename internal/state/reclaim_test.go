package state_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"testing"

	"tlcache/internal/state/bloom"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/hashes"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/record"
	"tlcache/internal/storage/rows"
	"tlcache/internal/util/slot"
)

var (
	largeKey     = []byte("large")
	dropLargeKey = record.Record{Op: keyspace.OpDrop, Key: largeKey}
)

// loadEach applies the record that build returns for each number from 1 to count.
func (s *coldState) loadEach(count uint64, build func(n uint64) record.Record) {
	s.t.Helper()
	for n := range count {
		s.load(build(n + 1))
	}
}

func formatNumber(n uint64) []byte { return fmt.Append(nil, n) }

func (s *coldState) loadFilter(params bloom.Params, itemCount uint64) {
	header, err := params.EncodeHeader()
	if err != nil {
		s.t.Fatal(err)
	}
	s.load(record.Record{Op: bloom.OpCreateFilter, Key: largeKey, Text: header})
	for n := range itemCount {
		if _, err := s.Apply(&record.Record{Op: bloom.OpAddToFilter, Key: largeKey, Name: formatNumber(n)}, 0); err != nil {
			s.t.Fatal(err)
		}
	}
}

// Each function stores a large value at largeKey.
var largeValues = map[string]func(s *coldState){
	"follows": func(s *coldState) {
		s.loadEach(3000, func(n uint64) record.Record {
			return record.Record{Op: feed.OpFollow, Key: largeKey, Name: formatNumber(n), Options: record.Bounded | record.GeneratedID, ID: 9, Count: 5}
		})
	},
	"mutes": func(s *coldState) {
		s.loadEach(20_000, func(n uint64) record.Record { return record.Record{Op: feed.OpMute, Key: largeKey, User: n} })
	},
	"hash": func(s *coldState) {
		s.loadEach(3000, func(n uint64) record.Record {
			return record.Record{Op: hashes.OpSetField, Key: largeKey, Name: formatNumber(n), Text: make([]byte, 50)}
		})
	},
	"filter": func(s *coldState) {
		s.loadFilter(bloom.Params{ErrorRate: 0.01, Capacity: 10_000_000, Expansion: 2}, 300)
	},
	"filter with several layers": func(s *coldState) {
		s.loadFilter(bloom.Params{ErrorRate: 0.01, Capacity: 20, Expansion: 300}, 7000)
	},
}

func TestLargeKeyIsReclaimedInBoundedSteps(t *testing.T) {
	for name, store := range largeValues {
		t.Run(name, func(t *testing.T) {
			s := newColdState(t)
			store(s)
			s.restart()
			s.expectBounded("the drop", s.write(dropLargeKey))
			s.run(func() {
				if s.Keys.IsStored(largeKey) || s.Keys.Len() != 0 || s.Keys.Numbers().Len() != 0 || s.Keys.CountRetired() != 1 {
					t.Errorf("%d keys are stored and %d retired, expected 0 and 1", s.Keys.Len(), s.Keys.CountRetired())
				}
				if actual := s.HasErasureTask(0); actual != (name == "hash") {
					t.Errorf("HasErasureTask = %t, expected true only for a hash", actual)
				}
			})
			if stepCount := s.runTasks(0); stepCount < 3 {
				t.Errorf("reclaiming took %d steps, expected at least 3", stepCount)
			}
			s.expectNoRows()
		})
	}
}

func TestLargeKeyExpiresInBoundedSteps(t *testing.T) {
	s := newColdState(t)
	largeValues["hash"](s)
	s.load(record.Record{Op: keyspace.OpExpire, Key: largeKey, Time: 1000}, record.Record{Op: keyspace.OpSetClock, Time: 5000})
	s.runTasks(5000)
	s.expectNoRows()
}

// A cluster's writer may have applied the same record under format 1, and would then log no Reclaim record.
func TestDropInFormat1LogLeavesNoTask(t *testing.T) {
	for name, store := range largeValues {
		t.Run(name, func(t *testing.T) {
			s := newFormat1State(t)
			store(s)
			s.restart()
			s.write(dropLargeKey)
			s.restart()
			s.expectNoRows()
		})
	}
}

// setNextKeyNumber makes the allocator try number next, as it does after its counter has wrapped.
func (s *coldState) setNextKeyNumber(number uint32) {
	counters := bytes.Clone(s.Rows.Meta().Get(rows.KeyCounters.Key()))
	binary.LittleEndian.PutUint32(counters[4*slot.PartitionOfNumber(number):], number%(1<<slot.NumberBits))
	s.Rows.Meta().Put(rows.KeyCounters.Key(), counters)
}

func (s *coldState) getKeyNumber(key []byte) (number uint32) {
	s.run(func() {
		k, _ := s.Keys.FindStored(key)
		number = k.Number
	})
	return number
}

func TestRetiredNumberIsNotReused(t *testing.T) {
	s := newColdState(t)
	largeValues["follows"](s)
	retired := s.getKeyNumber(largeKey)
	s.load(dropLargeKey)
	for _, expected := range []uint32{retired + 1, retired} {
		s.run(func() { s.setNextKeyNumber(retired) })
		s.write(record.Record{Op: feed.OpMute, Key: largeKey, User: 1})
		if actual := s.getKeyNumber(largeKey); actual != expected {
			t.Errorf("the new key has number %d, expected %d", actual, expected)
		}
		s.write(dropLargeKey)
		s.runTasks(0)
	}
	s.expectNoRows()
}

func TestAllocationSkipsUsedNumbersInFewLoadRounds(t *testing.T) {
	const keyCount, gap = 40_000, 39_000
	s := newColdState(t)
	formatKey := func(n uint64) []byte { return fmt.Append(nil, "{tag}", n) }
	mute := func(n uint64) record.Record { return record.Record{Op: feed.OpMute, Key: formatKey(n), User: 1} }
	s.loadEach(keyCount, mute)
	first := s.getKeyNumber(formatKey(1))
	s.load(record.Record{Op: keyspace.OpDrop, Key: formatKey(1 + gap)})
	for i, expected := range []uint32{first + gap, first + keyCount} {
		s.run(func() { s.setNextKeyNumber(first) })
		s.restart()
		n := uint64(keyCount + 1 + i)
		s.expectBounded("the allocation", s.write(mute(n)))
		if actual := s.getKeyNumber(formatKey(n)); actual != expected {
			t.Errorf("the new key has number %d, expected %d", actual, expected)
		}
	}
}
