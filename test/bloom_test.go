package test

import (
	"errors"
	"io"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
)

func TestRedisBloomRepliesReplay(t *testing.T) {
	t.Parallel()
	file, err := os.Open(testenv.SharedData(t, "redisbloom-replies.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	s := startServer(t, func(cfg *daemon.Config) { cfg.AllowFlush = true })
	for lines, line := jsontext.NewDecoder(file), 1; ; line++ {
		var exchange struct {
			RESP  int     `json:"resp"`
			Send  command `json:"send"`
			Reply string  `json:"reply"`
		}
		if err := json.UnmarshalDecode(lines, &exchange); errors.Is(err, io.EOF) && line > 1 {
			return
		} else if err != nil {
			t.Fatalf("line %d: %v", line, err)
		}
		if resp3 := exchange.RESP == 3; resp3 != s.resp3 {
			s.reconnect(resp3)
		}
		for i, arg := range exchange.Send {
			exchange.Send[i] = encodeLatin1(arg)
		}
		s.send(exchange.Send)
		for i, expected := range []byte(encodeLatin1(exchange.Reply)) {
			if got, err := s.r.ReadByte(); got != expected || err != nil {
				rest, _ := io.ReadAll(io.LimitReader(s.r, int64(s.r.Buffered())))
				t.Fatalf("line %d: %v\nfrom byte %d got %q (%v)\nexpected %q",
					line, exchange.Send, i, append([]byte{got}, rest...), err, encodeLatin1(exchange.Reply)[i:])
			}
		}
	}
}

func encodeLatin1(text string) string {
	var b []byte
	for _, r := range text {
		b = append(b, byte(r))
	}
	return string(b)
}

// makeBloomItems returns n consecutive numbers as arguments, starting at first.
func makeBloomItems(first, n uint64) (items command) {
	for i := range inclusiveRange(first, first+n-1) {
		items = append(items, cmd(i)...)
	}
	return items
}

// countPresent returns how many of items the filter at key reports as present.
func (c *client) countPresent(key string, items command) (n int) {
	c.t.Helper()
	for _, reply := range c.asArray(c.do(cmd("BF.MEXISTS", key, items))) {
		if reply == 1 {
			n++
		}
	}
	return n
}

func (c *client) expectPresent(expected int, key string, items command) {
	c.t.Helper()
	if got := c.countPresent(key, items); got != expected {
		c.t.Fatalf("%s contains %d of %v, expected %d", key, got, items, expected)
	}
}

// dumpFilter returns the iterator and the data of each chunk.
func (c *client) dumpFilter(key string) (chunks []any) {
	c.t.Helper()
	for iterator := any(0); ; {
		chunk := c.asArray(c.mustDo("BF.SCANDUMP %s %v", key, iterator))
		if iterator = chunk[0]; iterator == 0 {
			return chunks
		}
		chunks = append(chunks, chunk)
	}
}

func TestFiltersAreDurable(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustDo("BF.RESERVE large 0.01 2000000")
	s.mustDo("BF.RESERVE medium 0.01 600000")
	items, dumps := makeBloomItems(0, 2000), map[string][]any{"grown": nil, "medium": nil, "large": nil}
	for key := range dumps {
		// The first half is saved in rows that are then evicted. The second half is only in the
		// log.
		s.expect(model.Unspecified{}, cmd("BF.MADD", key, items[:1000]))
	}
	s.evictAll()
	for key := range dumps {
		s.expect(model.Unspecified{}, cmd("BF.MADD", key, items[1000:]))
		dumps[key] = s.dumpFilter(key)
		for _, chunk := range dumps[key] {
			s.expect(model.Status("OK"), cmd(append([]any{"BF.LOADCHUNK", "copy:" + key}, s.asArray(chunk)...)...))
		}
	}
	s.checkInEachState(func() {
		s.expect([]any{5}, cmdf("BF.INFO grown FILTERS"))
		for original, dump := range dumps {
			for _, key := range []string{original, "copy:" + original} {
				s.expectPresent(len(items), key, items)
				s.compare(cmd("BF.SCANDUMP", key), dump, s.dumpFilter(key))
			}
		}
	})
}

func TestFiltersAreDeletedAndExpire(t *testing.T) {
	t.Parallel()
	s, items := startServer(t), makeBloomItems(0, 500)
	keys := []string{"deleted", "expired", "purged"}
	for _, key := range keys {
		s.expect(model.Unspecified{}, cmd("BF.INSERT", key, "CAPACITY", 600_000, "ITEMS", items))
	}
	s.mustDo("EXPIRE purged 5")
	s.mustDo("PEXPIRE expired 10500")
	s.evictAll()
	s.expect(1, cmdf("DEL deleted"))
	s.clock.advance(10499 * time.Millisecond)
	s.runBackgroundTasks()
	s.expectPresent(len(items), "expired", items)
	s.clock.advance(time.Millisecond)
	s.checkInEachState(func() {
		for _, key := range keys {
			s.expectPresent(0, key, items)
			s.expect(model.Error("ERR"), cmd("BF.INFO", key))
		}
	})

	for _, key := range keys {
		s.expect([]any{1}, cmd("BF.INSERT", key, "CAPACITY", 600_000, "ITEMS", "new"))
	}
	s.checkInEachState(func() {
		for _, key := range keys {
			s.expectPresent(0, key, items)
			s.expect(1, cmd("BF.CARD", key))
			s.expect(-1, cmd("TTL", key))
		}
	})
}

func TestProbeFilters(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustDo("BF.ADD read 7")
	s.mustDo("BF.ADD unread 8")
	s.mustDo("TL.PUSH timeline 1 1")
	for _, resp3 := range []bool{false, true} {
		s.reconnect(resp3)
		s.expect([]any{1, 0, 0, 0, 1}, cmdf("BF.PROBE 5 read unread missing timeline read 7"))
	}
}

func TestRejectedBloomCommandsCreateNothing(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	for _, request := range []command{
		cmdf("BF.RESERVE f 0.01 390000000"),
		cmdf("BF.RESERVE f 5e-324 1"),
		cmdf("BF.RESERVE f nan 1"),
		cmdf("BF.INSERT f CAPACITY 390000000 ITEMS a"),
		cmdf("BF.INSERT f CAPACITY 10 ITEMS"),
		cmdf("BF.INSERT f NONSCALING CAPACITY"),
		cmd("BF.INSERT", "f", "ERROR", 1e-300, "ITEMS", make(command, 300_000)),
		cmd("BF.ADD", strings.Repeat("k", 513), "a"),
		cmd("BF.LOADCHUNK", "f", 1, strings.Repeat("\xff", 73)),
		cmdf("BF.PROBE 2 f a"),
		cmdf("BF.PROBE 1 f a b"),
	} {
		s.expect(model.Error("ERR"), request)
		s.expect(0, cmd("DBSIZE"))
	}
}

func TestFilterFalsePositiveRate(t *testing.T) {
	t.Parallel()
	const announcements, readers = 5, 20_000
	s := startServer(t)
	// A scaling filter reserves half of its error rate for layers that it may add.
	for option, rate := range map[string]float64{"NONSCALING": 0.01, "EXPANSION 2": 0.005} {
		falsePositives := 0
		for announcement := range uint64(announcements) {
			read, unread := makeBloomItems(2*announcement*readers, readers), makeBloomItems((2*announcement+1)*readers, readers)
			s.mustDo("BF.RESERVE announcement 0.01 %d %s", readers, option)
			s.expect(model.Unspecified{}, cmd("BF.MADD", "announcement", read))
			s.expectPresent(readers, "announcement", read)
			falsePositives += s.countPresent("announcement", unread)
			s.mustDo("DEL announcement")
		}
		if got := float64(falsePositives) / (announcements * readers); math.Abs(got-rate) > rate/5 {
			t.Errorf("%s: the false-positive rate is %v, expected about %v", option, got, rate)
		}
	}
}
