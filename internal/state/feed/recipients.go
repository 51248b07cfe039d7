package feed

// On a busy server the backlog is never empty, so every read would load its timeline's follows to
// match them against it. But few posts are for any one timeline, and most have few followers, so it
// is cheaper to record each post's followers when it is added.

// A recipientFilter is an approximate set of the timelines that have a post in the backlog. It has
// no false negatives.
type recipientFilter struct {
	// Bits cannot be cleared individually, so two bitsets alternate: new posts go to the active one
	// while the posts of the other are delivered.
	bitsets [2]timelineBitset
	active  uint8

	unfilteredCount int    // posts that are being fanned out and are in neither bitset
	unfilteredAt    uint64 // position of the last such post
	pulledAt        uint64 // position of the last pulled post
}

type timelineBitset struct {
	bits      [1 << 9]uint64
	postCount int
}

// A filterTag specifies how a recipientFilter tracks a post. The values 0 and 1 are indexes into bitsets.
type filterTag uint8

const (
	unfiltered filterTag = iota + 2
	pulled
)

func hashToBit(timeline uint32) (word uint32, bit uint64) {
	hash := timeline * 0x9e3779b1 >> 17
	return hash / 64, 1 << (hash % 64)
}

// add records the post at position, and returns the tag to pass to remove. followers lists its
// recipients, or is nil if they are too many.
func (a *recipientFilter) add(position uint64, fannedOut bool, followers []uint32) filterTag {
	switch {
	case !fannedOut:
		a.pulledAt = position
		return pulled
	case followers == nil:
		a.unfilteredCount, a.unfilteredAt = a.unfilteredCount+1, position
		return unfiltered
	case a.bitsets[1-a.active].postCount == 0:
		a.active = 1 - a.active
	}
	f := &a.bitsets[a.active]
	f.postCount++
	for _, timeline := range followers {
		word, bit := hashToBit(timeline)
		f.bits[word] |= bit
	}
	return filterTag(a.active)
}

// remove records that a post with tag n has left the backlog.
func (a *recipientFilter) remove(n filterTag) {
	switch n {
	case pulled:
	case unfiltered:
		if a.unfilteredCount--; a.unfilteredCount == 0 {
			a.unfilteredAt = 0
		}
	default:
		if a.bitsets[n].postCount--; a.bitsets[n].postCount == 0 {
			a.bitsets[n] = timelineBitset{}
		}
	}
}

// mayInclude reports whether timeline may be a recipient of a post after position.
func (a *recipientFilter) mayInclude(timeline uint32, position uint64) bool {
	word, bit := hashToBit(timeline)
	return position < max(a.unfilteredAt, a.pulledAt) || (a.bitsets[0].bits[word]|a.bitsets[1].bits[word])&bit != 0
}
