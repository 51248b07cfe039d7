package state_test

import (
	"encoding/hex"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"tlcache/internal/state"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/checkpoint"
	"tlcache/internal/storage/rows"
)

var update = flag.Bool("update", false, "rewrite the golden rows")

type emptyDisk struct{}

func (emptyDisk) Get([]byte, func([]byte)) error { return nil }

func openState(t *testing.T) *state.State {
	a := arena.New()
	t.Cleanup(a.Close)
	s := state.Open(rows.Config{Arena: a, DirtySet: checkpoint.NewDirtySet(), Disk: emptyDisk{}}, feed.Config{Now: time.Now})
	s.Rows.SetExclusive(true)
	return s
}

func mustApply(t *testing.T, s *state.State, records ...record.Record) {
	t.Helper()
	for _, r := range records {
		if done, err := s.Apply(&r, 0); !done || err != nil {
			t.Fatalf("Apply(%+v) = %t, %v", r, done, err)
		}
	}
}

var zeroRuns = regexp.MustCompile(`(00){17,}`)

// takeCheckpoint returns the rows of a new checkpoint as text, and their size in bytes.
func takeCheckpoint(s *state.State) (text string, size int) {
	batch := checkpoint.NewBatch(s.Rows.Arena)
	defer batch.Free()
	s.Rows.DirtySet.StartCheckpoint(batch)
	s.Rows.DirtySet.Capture(1 << 30)
	var lines strings.Builder
	for row := range batch.Sorted(func() {}) {
		value := zeroRuns.ReplaceAllStringFunc(hex.EncodeToString(row.Value), func(run string) string {
			return fmt.Sprintf("(%d zeros)", len(run))
		})
		fmt.Fprintln(&lines, strings.TrimSpace(fmt.Sprintf("%-6s %x %x %s", []string{"set", "delete", "merge"}[row.Op], row.Key[0], row.Key[1:], value)))
		size += len(row.Key) + len(row.Value)
	}
	s.Rows.DirtySet.Release(1 << 30)
	return lines.String(), size
}

// Data directories contain these rows, so a difference needs a new format version.
func TestRowFormatIsStable(t *testing.T) {
	const path = "testdata/rows.golden"
	s, home, list, author, group := openState(t), []byte("home:1"), []byte("list"), []byte("7"), []byte("group:go")
	mustApply(t, s,
		record.Record{Op: state.OpSetCap, Count: 2},
		record.Record{Op: state.OpConfigure, Time: 0x81, Flags: 0x12, Count: 0x83},
		record.Record{Op: keyspace.OpSetClock, Time: 0x1001},
		record.Record{Op: feed.OpPush, Key: list, ID: 0x11, User: 0x12, Flags: 0x13, RetweetOf: 0x14},
		record.Record{Op: keyspace.OpExpire, Key: list, Time: 0x2002},
		record.Record{Op: feed.OpFollow, Key: home, Name: author},
		record.Record{Op: feed.OpFollow, Key: home, Name: group, ID: 0x21, Count: 0x20, Options: record.Bounded | record.GeneratedID},
		record.Record{Op: feed.OpMute, Key: home, User: 0x22},
		record.Record{
			Op: tweets.OpPost, ID: 0x31, User: 7, Flags: 0x32, Time: 0x33, ReplyTo: 0x34, ReplyAuthor: 0x35, Text: []byte("first"),
			Name: []byte("token"), Count: 0x36, Sources: [][]byte{author, group}, Options: record.IsReply | record.HasToken | record.GeneratedID,
		},
		record.Record{Op: tweets.OpEdit, ID: 0x31, Text: []byte("second")},
		record.Record{Op: tweets.OpPost, ID: 0x41, User: 8, Time: 0x42, RetweetOf: 0x31, Sources: [][]byte{group}},
		record.Record{Op: likes.OpLike, ID: 0x31, User: 0x51},
		record.Record{Op: tweets.OpSetTweetStatus, ID: 0x61, Count: uint64(tweets.Hidden)},
		record.Record{Op: tweets.OpSetUserStatus, User: 0x62, Count: uint64(tweets.Deleted)},
	)
	first, _ := takeCheckpoint(s)
	mustApply(t, s,
		record.Record{Op: feed.OpPush, Key: list, ID: 0x71, User: 0x72},
		record.Record{Op: feed.OpUnmute, Key: home, User: 0x22},
		record.Record{Op: likes.OpEraseUserLikes, User: 0x62, Count: 1},
	)
	second, _ := takeCheckpoint(s)
	got := first + "\n" + second
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if expected, err := os.ReadFile(path); err != nil || got != string(expected) {
		t.Errorf("two checkpoints have the rows\n%s\nwant (error %v)\n%s", got, err, expected)
	}
}

// The engine bounds a checkpoint's memory by the estimate.
func TestDirtyBytesEstimateCheckpointSize(t *testing.T) {
	key := []byte("list")
	for name, change := range map[string]record.Record{
		"pushing the newest entry": {Op: feed.OpPush, Key: key, ID: 2 * 800},
		"pushing an old entry":     {Op: feed.OpPush, Key: key, ID: 5},
		"removing an old entry":    {Op: feed.OpRemovePushed, Key: key, ID: 4},
	} {
		s := openState(t)
		for i := range uint64(800) {
			mustApply(t, s, record.Record{Op: feed.OpPush, Key: key, ID: 2 * i})
		}
		takeCheckpoint(s)
		mustApply(t, s, change)
		estimate := int(s.Rows.DirtySet.DirtyBytes)
		if _, size := takeCheckpoint(s); size > 2*estimate || estimate > 4*size {
			t.Errorf("%s is estimated at %d bytes and saves %d", name, estimate, size)
		}
	}
}
