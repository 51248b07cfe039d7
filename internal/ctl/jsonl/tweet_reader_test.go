package jsonl

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"

	"tlcache/internal/state/record"
)

func openTweets(r io.Reader) (*TweetReader, error) { return NewTweetReader(r, nil) }

func formatRow(row Row) string {
	s := fmt.Sprintf("%d by %d %q", row.ID, row.User, row.Text)
	add := func(present bool, format string, args ...any) {
		if present {
			s += " " + fmt.Sprintf(format, args...)
		}
	}
	add(row.Has(record.HasCreated), "at %d", row.Created)
	add(row.Has(record.IsReply), "replies to %d by %d", row.ReplyTo, row.ReplyAuthor)
	add(row.RetweetOf != 0, "retweets %d", row.RetweetOf)
	add(row.Flags != 0, "flags %d", row.Flags)
	add(row.Sources != nil, "to %s", row.Sources)
	add(row.Hidden, "hidden")
	add(row.Deleted, "deleted")
	if row.Original != nil {
		s += " (" + formatRow(*row.Original) + ")"
	}
	return s
}

const good = `{"id":"1","author":"2","text":"hi"}`

var tweetLines = []struct{ line, expected string }{
	{`{"id":18446744073709551615,"author":9007199254740993,"text":""}`, `18446744073709551615 by 9007199254740993 ""`},
	{`{"ID":" 007 ","User-Id":7.0,"Content":"\u00e9\ud83d\ude00\ud83d\u0041"}`, "7 by 7 \"é😀\ufffdA\""},
	{`{"tweetId":5,"user":"alice","userId":2,"body":42}`, `5 by 2 "42"`},
	{`{"id":1.2e18,"id_str":"5","user":{"id":2.0e18,"id_str":"6"},"text":"a…","full_text":"ab"}`, `5 by 6 "ab"`},
	{`{"id":5,"id_str":"","author":2,"text":"a…","extended_tweet":{"full_text":"ab"}}`, `5 by 2 "ab"`},
	{`{"id":5,"author":2,"text":{"base64":"/wA="},"flags":3,"sources":[2,"tag:a"],"hidden":1}`, `5 by 2 "\xff\x00" flags 3 to [2 tag:a] hidden`},
	{`{"id":5,"author":2,"text":"","deleted_at":"2024-02-01"}`, `5 by 2 "" deleted`},
	{`{"id":5,"author":2,"text":"","reply_to":0,"retweet_of":null,"in_reply_to_user_id":3}`, `5 by 2 ""`},
	{`{"id":5,"author":2,"text":"","in_reply_to_status_id_str":"4","in_reply_to_user_id_str":"3"}`, `5 by 2 "" replies to 4 by 3`},
	{`{"id":5,"author_id":2,"text":"","in_reply_to_user_id":3,"referenced_tweets":[{"type":"replied_to","id":"4"}]}`, `5 by 2 "" replies to 4 by 3`},
	{`{"id":5,"author_id":2,"text":"RT @a: b","referenced_tweets":[{"type":"retweeted","id":"4"}]}`, `5 by 2 "" retweets 4`},
	{`{"id":5,"account":{"id":"2"},"content":"","reblog":{"id":"4","account":{"id":"3"},"content":"b"}}`, `5 by 2 "" retweets 4 (4 by 3 "b")`},
	{`{"id":5,"author":2,"text":"","created_at":"Thu Feb 01 09:30:00 +0000 2024"}`, `5 by 2 "" at 1706779800000`},
	{`{"id":5,"author":2,"text":"","created_at":"2024-02-01T10:30:00.25+01:00"}`, `5 by 2 "" at 1706779800250`},
	{`{"id":5,"author":2,"text":"","created_at":"2024-02-01 09:30:00"}`, `5 by 2 "" at 1706779800000`},
	{`{"id":5,"author":2,"text":"","timestamp":1706779800.5}`, `5 by 2 "" at 1706779800500`},
	{`{"id":5,"author":2,"text":"","created":"1706779800123"}`, `5 by 2 "" at 1706779800123`},
	{`{"id":5,"author":2,"text":"","created":1706779800123456789}`, `5 by 2 "" at 1706779800123`},
	{`{"id":5,"author":2,"text":"","created_ms":12}`, `5 by 2 "" at 12`},

	{`{"id":1.2e18,"author":2,"text":""}`, `line 2: id "1.2e18" is in scientific notation`},
	{`{"id":18446744073709551616,"author":2,"text":""}`, `line 2: id "18446744073709551616" is above`},
	{`{"id":5,"tweet_id":6,"author":2,"text":""}`, `line 2: "id" and "tweet_id" differ`},
	{`{"id":5,"user":"\u001b[2J","text":""}`, `line 2: user "\x1b[2J" is not an id`},
	{`{"author":2,"text":""}`, `line 2: the tweet has no id`},
	{`{"id":5,"author":2}`, `line 2: the tweet has no text`},
	{`{"id":5,"author":2,"text":["a"]}`, `line 2: text "[\"a\"]" is neither a string`},
	{`{"id":5,"author":2,"text":"","reply_to":4}`, `line 2: the tweet has no author for the tweet that it replies to`},
	{`{"id":5,"author":2,"text":"so true","retweet_of":4}`, `line 2: text "so true" would be lost`},
	{`{"id":5,"author":2,"text":"","visibility":"direct"}`, `line 2: visibility "direct" would reach`},
	{`{"id":5,"author":2,"text":"","sources":[ ]}`, `line 2: sources "[ ]" is empty`},
	{`{"id":5,"author":2,"text":"","flags":4294967296}`, `line 2: flags "4294967296" is not an integer`},
	{`{"id":5,"author":2,"text":"","date":"01/02/2024"}`, `line 2: date "01/02/2024" is not an unambiguous time`},
	{`{"id":5,"author":2,"text":"","date":20240201}`, `line 2: date "20240201" is not an unambiguous time`},
	{"{\"id\":5,\"author\":2,\"text\":\"\xe9\"}", `line 2: the line is not UTF-8`},
	{`{"id":5,"author":2,"text":"cut`, `line 2: the line is not valid JSON`},
}

func TestTweetFieldNamesAndValues(t *testing.T) {
	for _, test := range tweetLines {
		rows, bad, err := readAll(openTweets, good+"\n"+test.line+"\n"+good)
		switch isBad := strings.HasPrefix(test.expected, "line"); {
		case err != nil || len(rows)+len(bad) != 3:
			t.Errorf("%s\ngave %d rows, %q and %v", test.line, len(rows), bad, err)
		case isBad && (len(bad) != 1 || !strings.HasPrefix(bad[0], test.expected)):
			t.Errorf("%s\n got %q\nexpected %s", test.line, bad, test.expected)
		case !isBad && formatRow(rows[1]) != test.expected:
			t.Errorf("%s\n got %s %q\nexpected %s", test.line, formatRow(rows[1]), bad, test.expected)
		}
	}
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	w.Close()
	return b.String()
}

func TestTweetFileEncodings(t *testing.T) {
	lf := good + "\n\n" + good + "\n"
	for name, file := range map[string]string{
		"CRLF":          strings.ReplaceAll(lf, "\n", "\r\n"),
		"CR":            strings.ReplaceAll(lf, "\n", "\r"),
		"joined BOMs":   "\ufeff" + good + "\n \t\n\ufeff" + good,
		"gzip":          gzipped(lf),
		"UTF-16":        "\xff\xfe" + strings.Join(strings.Split(lf, ""), "\x00") + "\x00",
		"a long member": strings.Replace(lf, "{", `{"more":"`+strings.Repeat("x", 1<<20)+`",`, 1),
	} {
		rows, bad, err := readAll(openTweets, file)
		if err != nil || bad != nil || len(rows) != 2 || formatRow(rows[1]) != `1 by 2 "hi"` || rows[1].Line != 3 {
			t.Errorf("%s: got %+v, %q, %v", name, rows, bad, err)
		}
	}
}

func TestRejectsFilesThatAreNotTweets(t *testing.T) {
	withIDs := func(ids ...string) (file string) {
		for _, id := range ids {
			file += `{"id":` + id + `,"author":2,"text":""}` + "\n"
		}
		return file
	}
	for file, expected := range map[string]string{
		"{\n  \"id\": 1\n}\n":                      "has no author",
		"id,author,text\n1,2,hi\n":                 "not a JSON object",
		"\n\n":                                     "no tweets",
		`{"data":[` + good + `]}`:                  "has no id",
		`{"type":"export","version":1}`:            "tlctl import FILE",
		gzipped(strings.Repeat(good+"\n", 9))[:50]: "truncated",
		withIDs("1050118621198921700", "1050118621198922000", "1050128000000012300"): "rounded",
	} {
		if _, _, err := readAll(openTweets, file); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q gave %v, expected %q", file, err, expected)
		}
	}
	if _, _, err := readAll(openTweets, withIDs("1050118621198921700", "1050118621198922000", "1050118621198921728")); err != nil {
		t.Errorf("exact ids gave %v", err)
	}
}
