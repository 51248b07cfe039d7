package timelinecache

import (
	"bytes"
	"cmp"
	"slices"
)

const (
	hotReadsPerSecond    = 100
	hotKeyTimeoutSeconds = 5
	hotKeysPerPartition  = 16
	repliesPerHotKey     = 4
	maxHotReplyBytes     = 128 << 10
	maxHotBytes          = 4 << 20 // total across all hot keys
)

// A hotKey holds the read rate and the cached replies of a frequently read
// timeline.
type hotKey struct {
	key     string
	hotAt   uint32 // last Unix second in which it was hot
	rate    uint32 // maximum of the reads in that second and the one before
	changes uint64 // visibilityCache.changes when replies was last validated
	replies []Reply
}

// A Reply is the cached, encoded reply to one read request for a timeline.
type Reply struct {
	Request, Encoded []byte
	// OldestID is the oldest id that the reply depends on.
	OldestID uint64
	// DependsOn is the log position that must be durable before the reply is sent.
	DependsOn uint64
}

func (r *Reply) size() int64 { return int64(len(r.Request) + len(r.Encoded)) }

// A HotKey is the key of a hot timeline and its read rate.
type HotKey struct {
	Key            string
	ReadsPerSecond int
}

// IsHot reports whether t is a hot key, whose replies are cached.
func (t *Timeline) IsHot() bool { return t.hot }

// RecordRead counts a read of t at the Unix time second. The counter is stored in
// the timeline, so hot key detection is exact and needs no other memory.
func (p *Partition) RecordRead(t *Timeline, second uint32) {
	p.MarkUsed(t)
	if second > t.readAt || second+1 < t.readAt { // tolerate a reader whose timestamp is one second behind
		if t.hot && t.reads >= hotReadsPerSecond {
			p.hot[t.Number].rate = t.reads
		}
		t.readAt, t.reads = second, 0
	}
	if t.reads++; t.reads%hotReadsPerSecond == 0 {
		p.promoteToHot(t)
	}
}

func (p *Partition) promoteToHot(t *Timeline) {
	if !t.hot {
		if len(p.hot) >= hotKeysPerPartition && !p.demoteColdest(t.reads) {
			return
		}
		if p.hot == nil {
			p.hot = map[uint32]*hotKey{}
		}
		p.hot[t.Number], t.hot = &hotKey{key: string(t.Key())}, true
	}
	h := p.hot[t.Number]
	h.hotAt, h.rate = t.readAt, max(h.rate, t.reads)
}

func (p *Partition) demoteColdest(rate uint32) bool {
	var coldest *hotKey
	for _, h := range p.hot {
		if h.rate < rate {
			coldest, rate = h, h.rate
		}
	}
	if coldest != nil {
		p.demoteFromHot(p.Find([]byte(coldest.key)))
	}
	return coldest != nil
}

func (p *Partition) demoteFromHot(t *Timeline) {
	if t.hot {
		p.dropReplies(p.hot[t.Number], repliesPerHotKey)
		delete(p.hot, t.Number)
		t.hot = false
	}
}

func (p *Partition) dropReplies(h *hotKey, count int) {
	count = min(count, len(h.replies))
	for i := range count {
		p.cache.hotBytes.Add(-h.replies[i].size())
	}
	h.replies = slices.Delete(h.replies, 0, count)
}

// FindHotReply returns the cached reply to request for the hot timeline t. It returns
// nil if there is none, if t or any visibility has changed since it was cached, or
// if it depends on an id below oldestID.
func (p *Partition) FindHotReply(t *Timeline, request []byte, oldestID uint64) *Reply {
	h, w := p.hot[t.Number], p.Window(t)
	if t.changed || w != nil && w.flags&isChanged != 0 || h.changes != p.cache.visibility.changes {
		p.dropReplies(h, repliesPerHotKey)
		t.changed, h.changes = false, p.cache.visibility.changes
		if w != nil {
			w.flags &^= isChanged
		}
	}
	for i := range h.replies {
		if r := &h.replies[i]; r.OldestID >= oldestID && bytes.Equal(r.Request, request) {
			p.stats.HotHits++
			return r
		}
	}
	return nil
}

// StoreHotReply caches a copy of r, subject to the size limits. Call it after
// [Partition.FindHotReply] returned nil for r.Request.
func (p *Partition) StoreHotReply(t *Timeline, r Reply) {
	h := p.hot[t.Number]
	if len(h.replies) == repliesPerHotKey {
		p.dropReplies(h, 1)
	}
	if r.size() <= maxHotReplyBytes && p.cache.hotBytes.Load()+r.size() <= maxHotBytes {
		p.cache.hotBytes.Add(r.size())
		h.replies = append(h.replies, Reply{bytes.Clone(r.Request), bytes.Clone(r.Encoded), r.OldestID, r.DependsOn})
	}
}

// RefreshHotKeys demotes the keys that were last hot more than hotKeyTimeoutSeconds from the
// Unix time second, and returns the rest by descending read rate.
func (c *Cache) RefreshHotKeys(second uint32) (keys []HotKey) {
	for i := range c.partitions {
		p := &c.partitions[i]
		p.Lock()
		for _, h := range p.hot {
			if age := int64(second) - int64(h.hotAt); max(age, -age) > hotKeyTimeoutSeconds {
				p.demoteFromHot(p.Find([]byte(h.key)))
			} else {
				keys = append(keys, HotKey{h.key, int(h.rate)})
			}
		}
		p.Unlock()
	}
	slices.SortFunc(keys, func(a, b HotKey) int {
		return cmp.Or(b.ReadsPerSecond-a.ReadsPerSecond, cmp.Compare(a.Key, b.Key))
	})
	return keys
}
