package rawclient_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"tlcache/internal/ctl/rawclient"
	"tlcache/internal/testutil/testenv"
)

func dialRedis(t *testing.T) *rawclient.Conn {
	t.Helper()
	conn, err := rawclient.DialOptions{}.Dial(t.Context(), testenv.Redis(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestRepliesAreDecodedAcrossBufferBoundaries(t *testing.T) {
	conn := dialRedis(t)
	sizes := []int{0, 1, 9, 10, 99, 100, 65_520, 65_536, 300_000}
	value := bytes.Repeat([]byte("\r\n$"), 100_000)

	var b rawclient.Batch
	for n, size := range sizes {
		b.StartCommand("SET").AddKey("k", uint64(n)).AddBytes(value[:size]).EndCommand()
		b.StartCommand("MGET").AddKey("k", uint64(n)).AddString("missing").EndCommand()
		b.StartCommand("GET").AddKey("k", uint64(n)).EndCommand()
		b.StartCommand("NOSUCH").EndCommand()
		b.StartCommand("DECRBY").AddKey("n", uint64(n)).AddUint(uint64(size)).EndCommand()
	}
	if err := conn.SendBatch(&b); err != nil {
		t.Fatal(err)
	}
	for _, size := range sizes {
		if hasNull, err := conn.SkipReplies(2); err != nil || !hasNull {
			t.Fatalf("size %d: Skip returned %v, %v; expected a null", size, hasNull, err)
		}
		if got, err := conn.ReadBulk(); err != nil || !bytes.Equal(got, value[:size]) {
			t.Fatalf("size %d: Bulk returned %d bytes, %v", size, len(got), err)
		}
		_, err := conn.ReadInt()
		if replyErr, ok := errors.AsType[rawclient.ReplyError](err); !ok || !strings.HasPrefix(string(replyErr), "ERR unknown") {
			t.Fatalf("size %d: got %v, expected the error reply", size, err)
		}
		if got, err := conn.ReadInt(); err != nil || got != -size {
			t.Fatalf("size %d: Int returned %d, %v", size, got, err)
		}
	}
}

func TestRoundTripDoesNotAllocate(t *testing.T) {
	conn := dialRedis(t)
	var b rawclient.Batch
	allocs := testing.AllocsPerRun(200, func() {
		b.StartCommand("RPUSH").AddKey("list", 7).AddUint(1 << 63).EndCommand()
		b.StartCommand("LRANGE").AddKey("list", 7).AddUint(0).AddString("-1").EndCommand()
		if err := conn.SendBatch(&b); err != nil {
			t.Fatal(err)
		}
		if _, err := conn.SkipReplies(2); err != nil {
			t.Fatal(err)
		}
	})
	if allocs > 0 {
		t.Errorf("got %v allocations per round trip, expected none", allocs)
	}
}
