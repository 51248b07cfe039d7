// Package ids converts times to snowflake ids.
package ids

import "math"

// A Scheme is an id layout: the bits above TimeShift hold the milliseconds since Epoch.
type Scheme struct {
	Epoch     int64 // Unix milliseconds
	TimeShift uint
}

// The schemes of Twitter's and Mastodon's ids.
var (
	Twitter  = Scheme{Epoch: 1288834974657, TimeShift: 22}
	Mastodon = Scheme{Epoch: 0, TimeShift: 16}
)

// FirstIDAt returns the smallest id of the Unix millisecond ms. For a time outside the scheme's
// range it returns 0 or math.MaxUint64.
func (s Scheme) FirstIDAt(ms int64) uint64 {
	if ms <= s.Epoch {
		return 0
	}
	if elapsed := uint64(ms - s.Epoch); elapsed <= math.MaxUint64>>s.TimeShift {
		return elapsed << s.TimeShift
	}
	return math.MaxUint64
}

// NextID returns the smallest id that is greater than last, at least FirstIDAt(now), and for which
// isUsed is false. It returns false if there is none.
func (s Scheme) NextID(last uint64, now int64, isUsed func(uint64) bool) (uint64, bool) {
	for id := max(last+1, s.FirstIDAt(now)); id > last && last != math.MaxUint64; id++ {
		if !isUsed(id) {
			return id, true
		}
	}
	return 0, false
}
