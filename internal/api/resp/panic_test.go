package resp

import (
	"bytes"
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable"
	"tlcache/durable/journal"
	"tlcache/durable/store"
	"tlcache/fanout"
	"tlcache/internal/api/resp/command"
	"tlcache/internal/engine"
	"tlcache/internal/service"
	"tlcache/internal/state/feed"
	"tlcache/protocol"
)

type fakeConn struct{ command.Conn }

func (fakeConn) ID() uint64           { return 1 }
func (fakeConn) RemoteAddr() net.Addr { return &net.TCPAddr{} }

// runWithPanickingCommands runs f on the data in fs, with an ECHO that panics at once
// and an HSETNX that panics after it has written.
func runWithPanickingCommands(t *testing.T, fs vfs.FS, f func(*Handler, *engine.Engine)) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	directory, err := durable.Open(fs, "data", slog.New(slog.DiscardHandler))
	must(err)
	rows, err := store.Open(directory, store.Config{Merger: feed.Merger})
	must(err)
	log, err := journal.Open(directory)
	must(err)
	must(directory.Commit())
	e, err := engine.Open(engine.Config{
		Log: log, Store: rows, Feed: feed.Config{BacklogPosts: 32, Now: time.Now},
		Fanout: fanout.Config{StoreDir: t.TempDir()}, Memory: engine.MemoryConfig{MaxBytes: 1 << 30, CacheBytes: 1 << 28},
	})
	must(err)
	s := NewHandler(Config{Service: service.New(service.Config{Engine: e})})
	s.table.Resolve(bytes.Fields([]byte("ECHO"))).Run = func(*command.Call) error { panic("a bug") }
	spec := s.table.Resolve(bytes.Fields([]byte("HSETNX")))
	write := spec.Run
	spec.Run = func(c *command.Call) error { _ = write(c); panic("a bug") }
	f(s, e)
	_ = e.Close() // it repeats any failure
	must(errors.Join(log.Close(), rows.Close(), directory.Close()))
}

// runCommands runs commands, with a semicolon between them, on one connection.
func runCommands(t *testing.T, handler *Handler, commands string) (replies string, cause any) {
	var requests []protocol.Request
	for c := range strings.SplitSeq(commands, ";") {
		requests = append(requests, bytes.Fields([]byte(c)))
	}
	var out protocol.Writer
	s := handler.Open(fakeConn{})
	defer s.Close()
	defer func() { replies, cause = string(out.Buf), recover() }()
	_, _ = s.Execute(t.Context(), requests, &out) // the replies report any error
	return "", nil
}

func TestPanicLeavesNoPartialWrite(t *testing.T) {
	for commands, failsEngine := range map[string]bool{
		"HSETNX h a 1": true,
		"MULTI; HSET h a 1; ECHO x; HSET h b 1; EXEC":       true,
		"MULTI; HSET h a 1; HSETNX h c 1; HSET h b 1; EXEC": true,
		"MULTI; ECHO x; HSET h a 1; EXEC":                   false,
		"HLEN h; ECHO x":                                    false,
	} {
		fs := vfs.NewMem()
		expectUnchanged := func(s *Handler, _ *engine.Engine) {
			if got, _ := runCommands(t, s, "HSET h kept 1; HLEN h"); got != ":0\r\n:1\r\n" {
				t.Errorf("after %q: got %q, expected the one field from before", commands, got)
			}
		}
		runWithPanickingCommands(t, fs, func(s *Handler, e *engine.Engine) {
			runCommands(t, s, "HSET h kept 1")
			if replies, cause := runCommands(t, s, commands); replies != "" || cause != "a bug" {
				t.Errorf("%q: got replies %q and panic %v", commands, replies, cause)
			}
			if err := e.Err(); (err != nil) != failsEngine {
				t.Errorf("%q: the engine's error is %v", commands, err)
			} else if !failsEngine {
				expectUnchanged(s, e)
			}
		})
		runWithPanickingCommands(t, fs, expectUnchanged)
	}
}
