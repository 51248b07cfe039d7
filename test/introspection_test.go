package test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
)

func TestCommandDescribesEveryCommand(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, s *server) {
		all := s.asArray(s.mustDo("COMMAND"))
		s.expect(len(all), cmdf("COMMAND COUNT"))
		docs := s.mustDo("COMMAND DOCS")
		if !s.resp3 {
			docs = pairsToMap(s.asArray(docs))
		}
		listed := s.asArray(s.mustDo("COMMAND LIST"))
		for _, entry := range all {
			if name := s.asArray(entry)[0]; docs.(model.Map)[name.(string)] == nil || !slices.Contains(listed, name) {
				t.Errorf("COMMAND DOCS or COMMAND LIST lacks %s", name)
			}
		}
		s.expect([]any{"a", "b"}, cmdf("COMMAND GETKEYS TL.MPUSH 2 a b 1 7"))
		s.expect(model.ErrInvalid, cmdf("COMMAND GETKEYS TL.MPUSH 9 a b 1 7"))
		s.expect(12182, cmdf("CLUSTER KEYSLOT {foo}:home"))
	})
}

func TestClientListShowsOtherConnections(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, s *server) {
		listener, writer := s.connect(t), s.connect(t)
		listener.mustDo("CLIENT SETNAME live")
		listener.mustDo("SUBSCRIBE home")
		id := writer.mustDo("CLIENT ID")
		writer.mustPipeline([]command{cmdf("CLIENT SETINFO LIB-NAME mine"), cmdf("MULTI"), cmdf("PING")})

		s.expectText(`^(txt:)?id=\d+ addr=127.* name=live .* flags=P .* sub=1 .* cmd=subscribe .*\n$`, "CLIENT LIST TYPE pubsub")
		s.expectText(`^(txt:)?id=.* flags=x .* multi=1 .* lib-name=mine .*\n$`, fmt.Sprint("CLIENT LIST ID ", id))
		s.expectText(`^(txt:)?id=.* cmd=client\|info .*\n$`, "CLIENT INFO")
	})
}

func TestInfoCountsCommandsAndKeys(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.expectText(`^# Keyspace\r\n$`, "INFO keyspace")
	s.pipeline([]command{
		cmdf("TL.PUSH a 1 1"), cmdf("TL.PUSH b 1 1"), cmdf("EXPIRE b 100"), cmdf("TL.PUSH c one 1"), cmdf("TL.PUSH"),
	})
	s.expectInfo("total_commands_processed", 5)
	s.expectInfo("cassandra_backlog", 0)
	s.expectText(`(?m)^db0:keys=2,expires=1,avg_ttl=0\r$`, "INFO")
	s.expectText(`(?m)^cmdstat_tl.push:calls=3,usec=\d+,usec_per_call=[\d.]+,rejected_calls=1,failed_calls=1\r$`, "INFO all")
}

func TestSlowlogRecordsCommandsAndRedactsPasswords(t *testing.T) {
	t.Parallel()
	// A command that takes the lock reads the clock, so a slow clock makes it slow.
	var slow atomic.Bool
	s := startServer(t, func(cfg *daemon.Config) {
		now := cfg.Now
		cfg.Now = func() time.Time {
			if slow.Load() {
				time.Sleep(11 * time.Millisecond)
			}
			return now()
		}
	})
	logged := func(commands ...command) (entries []string) {
		slow.Store(true)
		s.pipeline(commands)
		slow.Store(false)
		for _, entry := range s.asArray(s.mustDo("SLOWLOG GET -1")) {
			entries = append(entries, fmt.Sprint(s.asArray(entry)[3]))
		}
		return entries
	}
	expectEntry := func(expected string, entries []string) {
		t.Helper()
		if !slices.Contains(entries, expected) {
			t.Errorf("the slow log contains %q, expected %q among them", entries, expected)
		}
	}

	pipeline := []command{cmdf("AUTH default secret"), cmdf("TL.LEN home"), cmdf("PING")}
	expectEntry("[AUTH (redacted) ; TL.LEN home ; PING]", logged(pipeline...))
	expectEntry("[TL.LEN home]", logged(pipeline...))

	long := strings.Repeat("k", 128)
	expectEntry("[EXISTS "+long+"... (2 more bytes)"+strings.Repeat(" k", 29)+" ... (11 more arguments)]",
		logged(cmdf("EXISTS %skk %s", long, strings.Repeat("k ", 40))))

	s.mustDo("SLOWLOG RESET")
	if entries := logged(); slices.Contains(entries, "[TL.LEN home]") {
		t.Errorf("after a reset the slow log contains %q", entries)
	}
}
