package ids_test

import (
	"math"
	"slices"
	"testing"

	"tlcache/internal/state/ids"
)

var scheme = ids.Scheme{Epoch: 1000, TimeShift: 22}

const lastMillisecond = 1000 + 1<<42 - 1

func TestFirstIDAt(t *testing.T) {
	for ms, expected := range map[int64]uint64{
		math.MinInt64:       0,
		1000:                0,
		1001:                1 << 22,
		lastMillisecond:     1<<64 - 1<<22,
		lastMillisecond + 1: math.MaxUint64,
		math.MaxInt64:       math.MaxUint64,
	} {
		if actual := scheme.FirstIDAt(ms); actual != expected {
			t.Errorf("FirstIDAt(%d) = %d, expected %d", ms, actual, expected)
		}
	}
}

func TestNextID(t *testing.T) {
	for _, c := range []struct {
		name     string
		last     uint64
		now      int64
		isUsed   []uint64
		expected uint64 // 0 if there is none
	}{
		{"at the epoch", 0, 1000, nil, 1},
		{"a later millisecond", 5, 1001, nil, 1 << 22},
		{"a frozen clock", 1 << 22, 1001, nil, 1<<22 + 1},
		{"a clock stepped back", 9 << 22, 1001, nil, 9<<22 + 1},
		{"ids chosen by the application", 5, 1001, []uint64{1 << 22, 1<<22 + 1}, 1<<22 + 2},
		{"the last id", math.MaxUint64 - 1, 1001, nil, math.MaxUint64},
		{"the last id is used", math.MaxUint64 - 1, 1001, []uint64{math.MaxUint64}, 0},
		{"after the last id", math.MaxUint64, 1001, nil, 0},
	} {
		actual, ok := scheme.NextID(c.last, c.now, func(id uint64) bool { return slices.Contains(c.isUsed, id) })
		if actual != c.expected || ok != (c.expected != 0) {
			t.Errorf("%s: NextID(%d, %d) with %v used = %d, %t; expected %d", c.name, c.last, c.now, c.isUsed, actual, ok, c.expected)
		}
	}
}
