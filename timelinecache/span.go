package timelinecache

import "math"

// A Span is an inclusive id range and an iteration order.
type Span struct {
	Min, Max    uint64
	OldestFirst bool
}

// FullSpan is the span of all ids, newest first.
var FullSpan = Span{Max: math.MaxUint64}

// EmptySpan is an empty span.
var EmptySpan = Span{Min: 1}

// IsEmpty reports whether the span contains no id.
func (s Span) IsEmpty() bool { return s.Min > s.Max }

// Contains reports whether id is in the span.
func (s Span) Contains(id uint64) bool { return s.Min <= id && id <= s.Max }

// Above returns the part of the span with ids larger than id.
func (s Span) Above(id uint64) Span {
	if id == math.MaxUint64 {
		return EmptySpan
	}
	s.Min = max(s.Min, id+1)
	return s
}

// Below returns the part of the span with ids smaller than id.
func (s Span) Below(id uint64) Span {
	if id == 0 {
		return EmptySpan
	}
	s.Max = min(s.Max, id-1)
	return s
}

// After returns the part of the span that follows id in iteration order.
func (s Span) After(id uint64) Span {
	if s.OldestFirst {
		return s.Above(id)
	}
	return s.Below(id)
}

// First returns the id at which iteration starts.
func (s Span) First() uint64 {
	if s.OldestFirst {
		return s.Min
	}
	return s.Max
}

// Last returns the id at which iteration ends.
func (s Span) Last() uint64 {
	if s.OldestFirst {
		return s.Max
	}
	return s.Min
}

// From returns the part of the span from id, inclusive, to its end.
func (s Span) From(id uint64) Span {
	if s.OldestFirst {
		s.Min = max(s.Min, id)
	} else {
		s.Max = min(s.Max, id)
	}
	return s
}

// UpTo returns the part of the span from its start to id, inclusive.
func (s Span) UpTo(id uint64) Span {
	if s.OldestFirst {
		s.Max = min(s.Max, id)
	} else {
		s.Min = max(s.Min, id)
	}
	return s
}
