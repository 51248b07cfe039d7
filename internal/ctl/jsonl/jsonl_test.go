package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"tlcache/internal/ctl/input"
	"tlcache/internal/ctl/terminal"
	"tlcache/internal/state"
	"tlcache/internal/state/bloom"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/hashes"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
)

// readAll returns a file's rows, the error messages of its bad rows, and any final error.
func readAll[R interface{ Read() (Row, error) }](open func(io.Reader) (R, error), file string) (rows []Row, bad []string, err error) {
	r, err := open(strings.NewReader(file))
	for err == nil {
		var row Row
		if row, err = r.Read(); err == nil {
			rows = append(rows, row)
		} else if errors.As(err, new(*input.RowError)) {
			bad, err = append(bad, err.Error()), nil
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return rows, bad, err
}

func writeExport(t testing.TB, records ...record.Record) string {
	t.Helper()
	var file strings.Builder
	w := NewWriter(&file)
	for _, r := range append([]record.Record{{Op: state.OpSetCap, Count: 800}}, records...) {
		if err := w.Write(&r); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func makeRecordOfEachType(name, text []byte, n uint64) []record.Record {
	return []record.Record{
		{Op: state.OpConfigure, Time: int64(n >> 1), Flags: uint32(n % 64)},
		{Op: tweets.OpSetTweetStatus, ID: n, Count: 2},
		{Op: tweets.OpSetUserStatus, User: n, Count: 1},
		{Op: tweets.OpPost, Options: record.HasCreated | record.IsReply, ID: n, ReplyTo: n, Created: int64(n >> 1), Text: text, Sources: [][]byte{[]byte("0"), name}},
		{Op: tweets.OpPost, Options: record.HasCreated | record.GeneratedID, User: n, RetweetOf: n | 1, Flags: uint32(n), Sources: [][]byte{name}},
		{Op: likes.OpLike, ID: n, User: 1},
		{Op: feed.OpFollow, Key: text, Name: name, Options: record.Bounded | record.GeneratedID, ID: n, Count: n},
		{Op: feed.OpMute, Key: name, User: n},
		{Op: feed.OpPush, Key: name, ID: n, User: 1, Flags: uint32(n), RetweetOf: n},
		{Op: hashes.OpSetField, Key: name, Name: name, Text: text},
		{Op: bloom.OpCreateFilter, Key: name, Text: text},
		{Op: bloom.OpLoadFilter, Key: name, Count: n >> 32, Text: text},
		{Op: keyspace.OpExpire, Key: name, Time: int64(n >> 1)},
	}
}

const goldenExport = `{"type":"export","version":2,"timeline_cap":800}
{"type":"settings","id_epoch":2,"id_time_shift":5}
{"type":"tweet_mark","id":"5","mark":"deleted"}
{"type":"user_mark","user":"5","mark":"hidden"}
{"type":"tweet","id":"5","author":"0","created_ms":2,"reply_to":"5","reply_author":"0","sources":["0","a:<é>"],"text":{"base64":"/w=="}}
{"type":"tweet","id":"0","author":"5","flags":5,"retweet_of":"5","created_ms":0,"generated_id":true,"sources":["a:<é>"],"text":""}
{"type":"like","id":"5","user":"1"}
{"type":"follow","key":{"base64":"/w=="},"source":"a:<é>","since_id":"5","generated_since_id":"5"}
{"type":"mute","key":"a:<é>","author":"5"}
{"type":"push","key":"a:<é>","id":"5","author":"1","flags":5,"retweet_of":"5"}
{"type":"hash_field","key":"a:<é>","field":"a:<é>","value":{"base64":"/w=="}}
{"type":"filter","key":"a:<é>","header":{"base64":"/w=="}}
{"type":"filter_bits","key":"a:<é>","offset":0,"bits":{"base64":"/w=="}}
{"type":"expiry","key":"a:<é>","at_ms":2}
{"type":"end"}
`

func TestExportFormatIsStable(t *testing.T) {
	if got := writeExport(t, makeRecordOfEachType([]byte("a:<é>"), []byte("\xff"), 5)...); got != goldenExport {
		t.Errorf("got\n%s\nexpected\n%s", got, goldenExport)
	}
}

func TestIncompleteOrUnknownExportsAreRejected(t *testing.T) {
	for file, expected := range map[string]string{
		strings.TrimSuffix(goldenExport, `{"type":"end"}`+"\n"): "truncated",
		goldenExport[:200]:          "truncated",
		goldenExport + goldenExport: "line 16 follows the end",
		good:                        "import tweets",
		"":                          "not from tlctl export",
		strings.Replace(goldenExport, `"version":2`, `"version":3`, 1): "upgrade",
	} {
		if _, _, err := readAll(NewExportReader, file); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q returned %v, expected %q", file, err, expected)
		}
	}
}

func TestInvalidExportLinesAreBadRows(t *testing.T) {
	const tweet = `{"type":"tweet","id":"1","author":"1","text":"",`
	for line, expected := range map[string]string{
		`{"type":"like","id":"1"}`:                            "user is missing",
		`{"type":"export"}`:                                   "not a valid line type",
		`{"type":"tweet_mark","id":"1","mark":""}`:            "is not one of: hidden, deleted",
		`{"type":"settings","id_epoch":0,"id_time_shift":64}`: "from 0 to 63",
		tweet + `"sources":[]}`:                               "is empty",
		tweet + `"sources":["1"],"reply_to":"2"}`:             "reply_author is missing",
	} {
		_, bad, err := readAll(NewExportReader, `{"type":"export"}`+"\n"+line+"\n"+`{"type":"end"}`)
		if err != nil || len(bad) != 1 || !strings.Contains(bad[0], expected) {
			t.Errorf("%s returned %q, %v; expected %q", line, bad, err, expected)
		}
	}
}

func checkSafe(t *testing.T, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if terminal.Escape(line) != line || !utf8.ValidString(line) {
			t.Fatalf("%q is not safe for a terminal", line)
		}
	}
}

func FuzzExportRoundTrip(f *testing.F) {
	f.Add([]byte(""), []byte(" 7 "), uint64(0))
	f.Add([]byte("\xff\x00"), []byte("\x1b\u202e\ufffd\"\\\r\n😀"), uint64(math.MaxUint64))
	f.Fuzz(func(t *testing.T, name, text []byte, n uint64) {
		records := makeRecordOfEachType(name, text, n)
		file := writeExport(t, records...)
		checkSafe(t, strings.Split(file, "\n")...)
		rows, bad, err := readAll(NewExportReader, file)
		if !slices.EqualFunc(records, rows, func(r record.Record, row Row) bool { return bytes.Equal(r.Append(nil), row.Append(nil)) }) || err != nil {
			t.Fatalf("%s\nwas read as %+v, %q, %v", file, rows, bad, err)
		}
	})
}

// FuzzReaders also checks that an invalid line does not affect the lines around it.
func FuzzReaders(f *testing.F) {
	for _, test := range tweetLines {
		f.Add(test.line)
	}
	f.Add(goldenExport)
	f.Add(gzipped(good))
	f.Fuzz(func(t *testing.T, file string) {
		_, bad, err := readAll(NewExportReader, file)
		checkSafe(t, append(bad, fmt.Sprint(err))...)
		_, bad, err = readAll(openTweets, file)
		checkSafe(t, append(bad, fmt.Sprint(err))...)

		rows, _, err := readAll(openTweets, good+"\n"+file+"\n"+good)
		if errors.Is(err, errIsExport) || errors.Is(err, errRounded) {
			return
		}
		if err != nil || len(rows) < 2 || formatRow(rows[0]) != `1 by 2 "hi"` || formatRow(rows[len(rows)-1]) != `1 by 2 "hi"` {
			t.Fatalf("got %+v, %v", rows, err)
		}
	})
}
