package feed

import (
	"math"
	"slices"
	"sort"

	"tlcache/internal/state/pubsub"
	"tlcache/internal/storage/rows"
)

// An Announcer runs the steps of a Round. It holds the engine's shared lock, which its methods may
// release and take again. After an error the round is abandoned.
type Announcer interface {
	// Read calls attempt until a call completes without a rows.Miss.
	Read(attempt func()) error
	// Spend accounts for work, in units of about one lookup in memory, and pauses if that is due.
	Spend(cost int) error
}

// WakeCost is the cost of waking a subscriber, including the socket write that follows.
const WakeCost = 256

const (
	channelCost = 16 // of visiting a channel or a subscriber

	maxRoundListings = 1024
	// The rows of a group of channels are loaded together. A group has at most maxGroupChannels, and
	// at most maxGroupPairs pairs of a channel and a pending post.
	maxGroupChannels = 64
	maxGroupPairs    = 8 * maxRoundListings
)

// A Round queues a prefix of the backlog for its subscribers. It visits each channel once for all
// its posts, so the further the announcer is behind, the more messages share a socket write.
//
// Writes run between its steps, and may change the maps that it iterates over. It can therefore miss
// a channel or a subscriber that is added meanwhile, but those are owed nothing up to End.
type Round struct {
	// End is the offset up to which the round empties the backlog.
	End uint64

	feed      *Feed
	announcer Announcer
	position  uint64
	group     []*channel // waiting for resolveGroup
	groupSize int
}

// BeginRound returns the next round. position is the end of the log.
func (f *Feed) BeginRound(a Announcer, position uint64) *Round {
	r := &Round{End: f.subscriptions.offset, feed: f, announcer: a, position: position}
	if listings := f.subscriptions.pending.listings; len(listings) > maxRoundListings {
		r.End = listings[maxRoundListings-1].post.announcement.Offset
	}
	return r
}

// Run performs the round.
func (r *Round) Run() error {
	if err := r.resolvePosts(); err != nil {
		return err
	}
	// A channel that was missed above because it had unfollowed a source is in table.ready by now.
	table := &r.feed.subscriptions
	table.pending.removeUpTo(r.End)
	ready := table.ready
	table.ready = nil
	for _, c := range ready {
		if err := r.enqueueAnnouncements(c); err != nil {
			return err
		}
		if c.isReady = false; len(c.announcements) > 0 {
			table.markReady(c)
		}
	}
	return nil
}

// resolvePosts visits every channel that follows a source of the round's posts. It iterates over the
// followers of those sources or over all channels, whichever is cheaper.
func (r *Round) resolvePosts() error {
	table := &r.feed.subscriptions
	listings := selectListings(table.pending.listings, 0, r.End)
	if len(listings) == 0 {
		return nil
	}
	r.groupSize = min(maxGroupPairs/len(listings), maxGroupChannels)
	sources, followerCount := map[uint32]struct{}{}, 0
	for _, l := range listings {
		if _, exists := sources[l.source]; !exists {
			sources[l.source] = struct{}{}
			followerCount += l.followerCount
		}
	}
	if followerCount < 4*len(table.byKey)*min(len(sources), channelCost) {
		for source := range sources {
			if err := r.addFollowers(source); err != nil {
				return err
			}
		}
	} else {
		for _, c := range table.byKey { // not byNumber, in which a rollback can reinsert a channel
			if err := r.addToGroup(c); err != nil {
				return err
			}
		}
	}
	return r.resolveGroup()
}

// addFollowers calls addToGroup for the channels that follow source.
func (r *Round) addFollowers(source uint32) error {
	var timelines []uint32
	for next := uint64(0); next <= math.MaxUint32; next = uint64(timelines[len(timelines)-1]) + 1 {
		err := r.announcer.Read(func() {
			timelines = append(timelines[:0], r.feed.graph.Followers(source).LeafItemsFrom(next)...)
		})
		if err != nil || len(timelines) == 0 {
			return err
		}
		for _, timeline := range timelines {
			if c := r.feed.subscriptions.byNumber[timeline]; c != nil {
				if err := r.addToGroup(c); err != nil {
					return err
				}
			}
		}
		if err := r.announcer.Spend(channelCost + len(timelines)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Round) addToGroup(c *channel) error {
	if c.cursor >= r.End {
		return r.announcer.Spend(1)
	}
	if r.group = append(r.group, c); len(r.group) < r.groupSize {
		return nil
	}
	return r.resolveGroup()
}

// resolveGroup resolves the round's posts for the channels in r.group, and queues their messages.
func (r *Round) resolveGroup() error {
	cost := channelCost * len(r.group)
	err := r.announcer.Read(func() {
		rows.Gather(len(r.group), func(i int) {
			c := r.group[i]
			visible, visitedCount := r.feed.findVisiblePosts(c, r.End)
			if c.cursor, cost = max(c.cursor, r.End), cost+visitedCount; len(c.announcements) == 0 {
				c.announcements = visible
			} else {
				c.announcements = append(c.announcements, visible...)
			}
		})
	})
	if err != nil {
		return err
	}
	for _, c := range r.group {
		if err := r.enqueueAnnouncements(c); err != nil {
			return err
		}
	}
	r.group = r.group[:0]
	return r.announcer.Spend(cost)
}

// enqueueAnnouncements moves the announcements of c up to r.End to the queues of its subscribers.
func (r *Round) enqueueAnnouncements(c *channel) error {
	all := c.announcements
	sortByOffset(all)
	due := slices.Clip(all[:countUpToOffset(all, r.End)])
	if c.announcements = all[len(due):]; len(c.announcements) == 0 {
		c.announcements = nil
	}
	if len(due) > 0 {
		for s, start := range c.subscribers {
			b := pubsub.Batch{Key: c.key, Announcements: due[countUpToOffset(due, start):], Position: r.position}
			cost := channelCost + len(b.Announcements)
			if s.Enqueue(b) {
				cost += WakeCost
			}
			if err := r.announcer.Spend(cost); err != nil {
				return err
			}
		}
	}
	return r.announcer.Spend(1 + len(all) - len(due))
}

func countUpToOffset(sorted []*pubsub.Announcement, offset uint64) int {
	return sort.Search(len(sorted), func(i int) bool { return sorted[i].Offset > offset })
}
