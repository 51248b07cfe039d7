package model

import "strings"

// A filter models a Bloom filter as an exact set, so tests must add few enough items
// to cause no false positive. The commands assume that their key holds no other type.
// Other tests compare their grammar, errors and bits with RedisBloom.
type filter struct {
	items       set[string]
	addedCount  int  // unlike items, unaffected by BF.LOADCHUNK
	isSaturated bool // every bit is set
}

func (f filter) has(item string) bool { return f.isSaturated || f.items[item] }

func (m *Model) addToFilter(a *args) any {
	key, item := a.readKey(), a.readArgument()
	if a.isInvalid() {
		return ErrInvalid
	}
	f, exists := m.filters[key]
	if f.has(item) {
		return false
	}
	if !exists {
		f.items = set[string]{}
	}
	f.items.add(item)
	f.addedCount++
	m.filters[key] = f
	return true
}

func (m *Model) testFilter(a *args) any {
	return a.replyIfValid(m.filters[a.readKey()].has(a.readArgument()))
}

func (m *Model) countFilterItems(a *args) any {
	return a.replyIfValid(m.filters[a.readKey()].addedCount)
}

// loadFilterChunk supports the chunks whose effect is independent of the hash function:
// the header of an empty filter, and all of a filter's bits as either zeros or ones.
func (m *Model) loadFilterChunk(a *args) any {
	key, isHeader, chunk := a.readKey(), a.readInteger() == 1, a.readArgument()
	f, exists := m.filters[key]
	if a.isInvalid() || isHeader == exists {
		return ErrInvalid
	}
	f.items, f.isSaturated = set[string]{}, !isHeader && strings.HasPrefix(chunk, "\xff")
	m.filters[key] = f
	return OK
}
