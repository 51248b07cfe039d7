// Package feed implements the timeline semantics: it computes pages from pushed entries, follows,
// mutes and tweets, and keeps the resident timelines consistent with them.
//
// A read merges a timeline's pushed entries with its window. It first pulls into the window the
// posts that fan-out has not delivered, and reads entries older than the window directly from the
// followed sources.
//
// Reads and deliveries may run concurrently. All other operations require the engine's exclusive lock.
package feed

import (
	"cmp"
	"sync/atomic"
	"time"

	"tlcache/internal/state/graph"
	"tlcache/internal/state/ids"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/settings"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
	"tlcache/internal/util/keyhash"
	"tlcache/internal/util/steps"
	"tlcache/timelinecache"
)

// Entry is one row of a timeline.
type Entry = timelinecache.Entry

// Config holds the settings of reads and fan-out. They do not affect stored data.
type Config struct {
	// PullThreshold is the follower count above which a post is not fanned out.
	PullThreshold int
	// BacklogPosts limits the number of undelivered posts that are kept for reads to pull.
	BacklogPosts int
	// ScanTimeout is how long one read may spend merging sources. Zero selects DefaultScanTimeout.
	ScanTimeout time.Duration
	Now         func() time.Time
}

// EffectiveScanTimeout returns ScanTimeout, or DefaultScanTimeout if that is zero.
func (c *Config) EffectiveScanTimeout() time.Duration {
	return cmp.Or(c.ScanTimeout, DefaultScanTimeout)
}

// A Feed holds all timelines.
type Feed struct {
	Config
	Cache *timelinecache.Cache
	// IDs and Retention are stored settings, which package state loads and changes.
	IDs       ids.Scheme
	Retention time.Duration

	rows   *rows.Cache
	keys   *keyspace.Keyspace
	graph  *graph.Graph
	tweets *tweets.Store

	unsaved       *checkpoint.Tracker[timelinecache.Timeline]
	caps          []uint32 // every timeline cap that was ever set, oldest first
	scratch       []Entry  // guarded by the exclusive lock
	backlog       backlog
	dispatch      Dispatcher
	subscriptions subscriptionTable
	recent        recentWrites
	largestLookup atomic.Uint64 // see recordLookup

	changes          []timelineChange // the undo log
	uncommittedPosts []uncommittedPost
	watches          watchTable
	view             *ReadView // nil in the live Feed
}

// Open returns the timelines stored in c.
func Open(cfg Config, c *rows.Cache, k *keyspace.Keyspace, g *graph.Graph, t *tweets.Store) *Feed {
	f := &Feed{Config: cfg, IDs: settings.Default().IDs, rows: c, keys: k, graph: g, tweets: t}
	f.recent.hasher = keyhash.New()
	f.unsaved = checkpoint.NewTracker(c.DirtySet, (*pushedSaver)(f))
	f.Cache = timelinecache.New(c.Arena, f.loadCaps(), f.isHidden)
	f.Cache.SetExclusionCheck(f.excludesPost)
	f.Cache.IsPinActive = func(pin uint8) bool { return c.IsPinActive(rows.Pin(pin)) }
	return f
}

// Clear removes every timeline from memory. The caller must then clear the rows and call RestoreAfterClear.
func (f *Feed) Clear() {
	f.unsaved.MarkAllSaved()
	f.Cache.Clear()
	f.backlog = backlog{}
	clear(f.subscriptions.byNumber)
}

// RestoreAfterClear stores the timeline cap again after the rows were cleared.
func (f *Feed) RestoreAfterClear() {
	f.caps = nil
	f.SetCap(f.Cache.Limit())
}

// Evict evicts the timeline of key and reports whether it was resident. If its pushed entries are
// unsaved, the next checkpoint frees it.
func (f *Feed) Evict(key []byte) bool {
	p := f.Cache.Partition(key)
	t := p.Find(key)
	if t == nil {
		return false
	}
	wasResident := p.Evict(t)
	if f.rows.DirtySet.IsClean(t.Stamp) {
		p.Unlink(t)
		f.Cache.Free(t)
	}
	return wasResident
}

// PackTimelines packs the short timelines in partition that were not read since idleSince. It also
// evicts their keys' rows, which reads and pushes rarely need.
func (f *Feed) PackTimelines(partition int, limiter *steps.Limiter, idleSince time.Time) {
	f.Cache.PackTimelines(partition, f.rows.DirtySet, limiter, uint32(idleSince.Unix()), f.keys.EvictIfClean)
}

// Preload makes the timeline of key resident, if it exists, so that a write to it allocates only
// the memory that it adds.
func (f *Feed) Preload(key []byte, now int64) error {
	_, err := f.loadTimeline(f.Cache.Partition(key), key, now)
	return err
}

// loadTimeline returns the timeline of key and makes it resident. It returns nil if key is missing or expired.
func (f *Feed) loadTimeline(p *timelinecache.Partition, key []byte, now int64) (*timelinecache.Timeline, error) {
	if t := p.Find(key); t != nil {
		if keyspace.IsExpired(t.ExpiresAt, now) {
			return nil, nil
		}
		return t, nil
	}
	found, ok, err := f.keys.FindKind(key, keyspace.Timeline, now)
	if !ok {
		return nil, err
	}
	return f.addResident(p, key, found), nil
}

// addResident loads the timeline of key, which must not be resident.
func (f *Feed) addResident(p *timelinecache.Partition, key []byte, k keyspace.Key) *timelinecache.Timeline {
	var pushed []Entry
	switch {
	case k.Value.Parts&keyspace.Pushed == 0:
	case f.view != nil:
		pushed = f.decodePushed(f.view.readPushed(key, k.Number), k.Number)
	case f.rows.IsNonBlocking():
		panic(f.newPushedMiss(key, k.Number))
	default:
		pushed = f.ReadSavedPushed(k.Number)
	}
	return f.addTimeline(p, key, k, pushed)
}

// addTimeline makes the timeline of key resident with the pushed entries that are on disk.
func (f *Feed) addTimeline(p *timelinecache.Partition, key []byte, k keyspace.Key, pushed []Entry) *timelinecache.Timeline {
	t := p.Add(key, k.Number, pushed)
	markSaved(t)
	copyKeyInfo(t, k.Value)
	f.logChange(timelineChange{kind: addedTimeline, timeline: t})
	return t
}

// copyKeyInfo copies the fields of info that reads need into t.
func copyKeyInfo(t *timelinecache.Timeline, info keyspace.Info) {
	t.ExpiresAt = info.ExpiresAt
	t.HasFollows, t.HasMutes = info.Parts&keyspace.Follows != 0, info.Parts&keyspace.Mutes != 0
}
