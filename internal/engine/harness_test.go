package engine_test

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tlcache/durable"
	"tlcache/durable/store"
	"tlcache/fanout"
	"tlcache/internal/engine"
	"tlcache/internal/state"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
	"tlcache/internal/state/settings"
	"tlcache/internal/state/tweets"
	"tlcache/timelinecache"
)

// A hook lets a test delay or fail an operation, or run code during it.
type hook[T any] struct{ f atomic.Pointer[func(T) error] }

func (h *hook[T]) set(f func(T) error) { h.f.Store(&f) }

func (h *hook[T]) call(operation T) error {
	if f := h.f.Load(); f != nil {
		return (*f)(operation)
	}
	return nil
}

// A memoryLog rejects reads of trimmed data, but retains that data for newReplica.
type memoryLog struct {
	onAppend hook[[]byte]

	mu      sync.Mutex
	data    []byte
	trimmed uint64
}

func (l *memoryLog) Append(position uint64, data []byte) error {
	if err := l.onAppend.call(data); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if position != uint64(len(l.data)) {
		return fmt.Errorf("append at %d to a log that ends at %d", position, len(l.data))
	}
	l.data = append(l.data, data...)
	return nil
}

func (l *memoryLog) ReadFrom(position uint64, visit func([]byte) error) error {
	now := l.snapshot()
	if position < now.trimmed || position > uint64(len(now.data)) {
		return fmt.Errorf("read at %d from a log of %d to %d", position, now.trimmed, len(now.data))
	}
	return visit(now.data[position:])
}

func (l *memoryLog) Trim(position uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trimmed = position
	return nil
}

func (l *memoryLog) snapshot() *memoryLog {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &memoryLog{data: slices.Clip(l.data), trimmed: l.trimmed}
}

func (l *memoryLog) end() uint64 { return uint64(len(l.snapshot().data)) }

// A machine holds the disk, log, clock and settings, which survive an engine's restart.
type machine struct {
	fs          *vfs.MemFS
	log         *memoryLog
	clock       *atomic.Int64 // Unix milliseconds
	timelineCap int
	lazySync    bool
	budgetBytes int64 // the arena's budget
}

func newMachine() machine {
	m := machine{fs: vfs.NewCrashableMem(), log: new(memoryLog), clock: new(atomic.Int64), timelineCap: 5, budgetBytes: 64 << 20}
	m.clock.Store(settings.Default().IDs.Epoch) // the earliest time at which the default settings are valid
	return m
}

// A node is an engine that runs on a machine.
type node struct {
	*engine.Engine
	machine
	t      *testing.T
	onFile hook[errorfs.Op]
	stop   func() error
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (m machine) start(t *testing.T) *node {
	t.Helper()
	n := &node{machine: m, t: t}
	directory, err := durable.Open(errorfs.Wrap(m.fs, errorfs.InjectorFunc(n.onFile.call)), "data", slog.New(slog.DiscardHandler))
	requireNoError(t, err)
	rows, err := store.Open(directory, store.Config{CacheBytes: 1 << 20, Merger: feed.Merger})
	requireNoError(t, err)
	requireNoError(t, directory.Commit())
	n.Engine, err = engine.Open(engine.Config{
		Log: m.log, Store: rows, LazySync: m.lazySync, Overrides: settings.Overrides{TimelineCap: &m.timelineCap},
		Feed: feed.Config{
			PullThreshold: 2, BacklogPosts: 32, ScanTimeout: time.Hour,
			Now: func() time.Time { return time.UnixMilli(m.clock.Load()) },
		},
		Fanout: fanout.Config{StoreDir: t.TempDir()},
		Memory: engine.MemoryConfig{CacheBytes: m.budgetBytes},
	})
	requireNoError(t, err)
	n.stop = sync.OnceValue(func() error { return errors.Join(n.Close(), rows.Close(), directory.Close()) })
	t.Cleanup(func() {
		if err := n.stop(); !errors.Is(err, n.Err()) {
			t.Errorf("Close returned error %v, expected %v", err, n.Err())
		}
	})
	return n
}

// cloneAfterPowerLoss returns a copy of m without its unsynced data.
func (m machine) cloneAfterPowerLoss() machine {
	// This order keeps the store and the log consistent if a checkpoint runs concurrently.
	trimmed := m.log.snapshot().trimmed
	m.fs = m.fs.CrashClone(vfs.CrashCloneCfg{})
	m.log = m.log.snapshot()
	m.log.trimmed = trimmed
	return m
}

// newReplica returns a machine with the whole log and no checkpoint.
func (m machine) newReplica() machine {
	m.fs, m.log = vfs.NewCrashableMem(), &memoryLog{data: m.log.snapshot().data}
	return m
}

// apply prepares and applies records as commands do, and ignores rejections.
func apply(tx *engine.Tx, records ...record.Record) {
	_ = tx.RunWrite(func(s *state.State) error { // an error fails the engine
		return tx.ForEach(len(records), func(i int) error {
			r, allowed := records[i], true
			switch r.Op {
			case tweets.OpPost:
				r.Time = tx.Now()
				allowed, _ = s.Tweets.Prepare(&r, s.Feed.IDs)
			case likes.OpLike:
				r.ID, allowed = s.Tweets.ResolveLikeTarget(r.ID)
			case keyspace.OpExpire:
				r.Time += tx.Now()
				allowed = r.Key[0] == 'l' // only "list:" keys, which have no follows
			default:
			}
			if allowed {
				_, _ = tx.Apply(&r)
			}
			return nil
		})
	})
}

// read runs visit as a read that depends on all earlier writes.
func read(tx *engine.Tx, visit func(*state.State)) error {
	return tx.RunRead(nil, func(s *state.State) error {
		tx.DependOn(tx.Position())
		visit(s)
		return nil
	})
}

func (n *node) tryWrite(records ...record.Record) error {
	tx := n.Begin()
	apply(&tx, records...)
	return tx.Finish()
}

func (n *node) write(records ...record.Record) {
	n.t.Helper()
	requireNoError(n.t, n.tryWrite(records...))
}

func newPush(key string, id uint64) record.Record {
	return record.Record{Op: feed.OpPush, Key: []byte(key), ID: id}
}

// readTimeline returns all entries of a timeline, newest first.
func readTimeline(tx *engine.Tx, key string) (page []feed.Entry, err error) {
	err = tx.RunRead(func() [][]byte { return [][]byte{[]byte(key)} }, func(s *state.State) (err error) {
		tx.DependOn(tx.Position())
		page, err = readAllEntries(s, key, tx.Now())
		return err
	})
	return page, err
}

func readAllEntries(s *state.State, key string, now int64) ([]feed.Entry, error) {
	var r feed.Reader
	defer r.Close()
	if err := r.OpenTimeline(s.Feed, []byte(key), now); err != nil {
		return nil, err
	}
	return r.ReadPage(&feed.Query{Span: timelinecache.FullSpan, Count: 1 << 20})
}

func (n *node) expectIDs(key string, expected ...uint64) {
	n.t.Helper()
	tx := n.Begin()
	entries, err := readTimeline(&tx, key)
	requireNoError(n.t, errors.Join(err, tx.Finish()))
	var actual []uint64
	for _, e := range entries {
		actual = append(actual, e.ID)
	}
	if !slices.Equal(actual, expected) {
		n.t.Errorf("%s has ids %v, expected %v", key, actual, expected)
	}
}

// The ids and keys that randomWrite uses and dumpState describes.
const tweetIDs, userIDs = 200, 12

var (
	homes = []string{"home:0", "home:1", "home:2", "home:3", "home:4"}
	keys  = append([]string{"list:0", "list:1", "list:2"}, homes...)
)

func randomWrite(rng *rand.Rand) record.Record {
	key, home := []byte(keys[rng.IntN(len(keys))]), []byte(homes[rng.IntN(len(homes))])
	id, user := rng.Uint64N(tweetIDs), rng.Uint64N(userIDs)
	source := [][]byte{fmt.Append(nil, user), []byte("group:go")}[rng.IntN(5)/4]
	text := fmt.Append(nil, rng.Uint64()>>rng.IntN(64))
	chooseRarely := func(rare, usual record.Record) record.Record {
		if rng.IntN(20) == 0 {
			return rare
		}
		return usual
	}
	post := record.Record{Op: tweets.OpPost, ID: id, User: user, Sources: [][]byte{source}}
	reply, retweet, withToken := post, post, post
	reply.Options, reply.ReplyAuthor, reply.Text = record.IsReply, rng.Uint64N(userIDs), text
	retweet.RetweetOf = rng.Uint64N(tweetIDs)
	withToken.Options, withToken.Name = record.GeneratedID|record.HasToken, text[:1]
	pushed := record.Record{Op: feed.OpPush, Key: key, ID: id, User: user, RetweetOf: rng.Uint64N(2) * retweet.RetweetOf}
	choices := []record.Record{
		post, reply, retweet, withToken, pushed, pushed, pushed,
		{Op: feed.OpRemovePushed, Key: key, ID: tweetIDs - id%30},
		{Op: feed.OpFollow, Key: home, Name: source, ID: id, Options: record.Options(rng.IntN(2)) * record.Bounded},
		{Op: feed.OpUnfollow, Key: home, Name: source},
		{Op: feed.OpUnmute, Key: home, User: user},
		{Op: tweets.OpEdit, ID: id, Text: text},
		{Op: tweets.OpSetTweetStatus, ID: id, Count: rng.Uint64N(3)},
		{Op: likes.OpLike, ID: id % 20, User: user},
		chooseRarely(record.Record{Op: state.OpFlush}, record.Record{Op: likes.OpUnlike, ID: id % 20, User: user}),
		chooseRarely(record.Record{Op: keyspace.OpDrop, Key: key}, record.Record{Op: keyspace.OpExpire, Key: key, Time: rng.Int64N(5000)}),
		chooseRarely(record.Record{Op: tweets.OpSetUserStatus, User: user, Count: rng.Uint64N(3)}, record.Record{Op: tweets.OpSetUserStatus, User: user}),
		chooseRarely(record.Record{Op: feed.OpMute, Key: home, User: user}, post),
	}
	return choices[rng.IntN(len(choices))]
}

// dumpState runs the due background tasks and describes every key and tweet, one per line.
func (n *node) dumpState() (lines []string) {
	n.t.Helper()
	requireNoError(n.t, n.RunBackgroundTasks())
	tx := n.Begin()
	for _, key := range keys {
		entries, err := readTimeline(&tx, key)
		requireNoError(n.t, read(&tx, func(s *state.State) { lines = append(lines, describeKey(s, key, tx.Now(), entries, err)...) }))
	}
	for id := range uint64(tweetIDs) {
		requireNoError(n.t, read(&tx, func(s *state.State) { lines = append(lines, describeTweet(s, id)) }))
	}
	lines = append(lines, describeCounts(tx.Read()))
	requireNoError(n.t, tx.Finish())
	return lines
}

func describeKey(s *state.State, key string, now int64, entries []feed.Entry, readErr error) []string {
	k, _ := s.Keys.Find([]byte(key), now)
	lines := []string{fmt.Sprintf("%s is %+v with %d entries, error %v", key, k, len(entries), readErr)}
	for _, e := range entries {
		lines = append(lines, fmt.Sprintf("%s has %d by %d of %d", key, e.ID, e.Author, e.RetweetOf))
	}
	return lines
}

func describeTweet(s *state.State, id uint64) string {
	t, _ := s.Tweets.Get(id)
	return fmt.Sprintf("tweet %d is %+v %q with status %d and likes %v", id, *cmp.Or(t.Header, new(tweets.Header)), t.Text,
		s.Tweets.TweetStatus(id), slices.Collect(s.Likes.Users(id).Items(0)))
}

func describeCounts(s *state.State) string {
	return fmt.Sprintf("%d keys and %d tweets", s.Keys.Len(), s.Tweets.Len())
}

func (n *node) expectState(name string, expected []string) {
	n.t.Helper()
	expectLines(n.t, name, n.dumpState(), expected)
}

func expectLines(t *testing.T, name string, actual, expected []string) {
	t.Helper()
	// The last line has a unique format, so dumps of different lengths differ before either ends.
	for i, line := range actual {
		if line != expected[i] {
			t.Fatalf("%s has state %q, expected %q", name, line, expected[i])
		}
	}
}
