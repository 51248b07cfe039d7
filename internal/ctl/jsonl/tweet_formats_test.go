package jsonl

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestOnlyPublicTweetsLoadWithoutSources(t *testing.T) {
	const tweet = `{"id":5,"author_id":2,"text":"x",%s}`
	for _, members := range []string{
		`"visibility":"Public"`, `"visibility":0`, `"visibility":"unlisted"`, `"visibility":"home"`, `"visibility":1,"spoiler_text":""`,
		`"visibility":null`, `"protected":false`, `"local_only":"f"`, `"visibleUserIds":[ ]`, `"published":"2024-02-01"`, `"status":"published"`,
		`"account":{"locked":true,"status":"pending"}`, `"to":"alice"`, `"to":["a"],"cc":["as:Public"]`, `"labels":[{"val":"spoiler"}]`,
		`"to":"https://www.w3.org/ns/activitystreams#Public"`, `"to":"https://example.com/users/3","cc":"as:Public"`,
		`"state":"TX"`, `"status":""`, `"is_public":1`, `"is_public":null`, `"published":1706745600`,
		`"visibility":"direct","sources":["dm:3"]`, `"user":{"protected":true},"sources":["circle:2"]`,
	} {
		if rows, bad, err := readAll(openTweets, fmt.Sprintf(tweet, members)); len(rows) != 1 {
			t.Errorf("%s: got %q and %v, expected one tweet", members, bad, err)
		}
	}
	for _, members := range []string{
		`"visibility":1`, `"visibility":2`, `"visibility":3`, `"visibility":"4"`, `"visibility":"limited"`, `"visibility":"private"`,
		`"visibility":"followers"`, `"visibility":"specified"`, `"visibility":"local"`, `"visibility":"list:7"`, `"visibility":""`,
		`"visibility":false`, `"visibility":{"value":"SELF"}`, `"visibility":"public","visibility":"direct"`, `"privacy":"friends"`,
		`"visibility":"public","localOnly":true`, `"visibleUserIds":["3"]`, `"recipient_id":3`, `"is_private":1`, `"is_public":"f"`,
		`"user":{"id":2,"protected":true}`, `"author":"a","user":{"protected":true}`, `"author":{"labels":[{"val":"!no-unauthenticated"}]}`,
		`"status":"draft"`, `"to":["https://example.com/users/3"]`, `"withheld_in_countries":["DE"]`,
		`"to":"https://example.com/users/3"`, `"status":"limited"`, `"status":"close_friends"`, `"state":"friends"`, `"is_public":2`,
		`"published":false`, `"visibility":"direct","sources":["dm:3",2]`,
	} {
		rows, bad, err := readAll(openTweets, good+"\n"+fmt.Sprintf(tweet, members))
		if len(rows) != 1 || len(bad) != 1 || !strings.HasPrefix(bad[0], "line 2: ") || !strings.Contains(bad[0], "not known to be public") {
			t.Errorf("%s: got %d rows, %q and %v, expected line 2 to be rejected", members, len(rows), bad, err)
		}
	}
}

func TestPublicTweetLoadsAfterAFullSampleOfRestrictedOnes(t *testing.T) {
	var file strings.Builder
	for id := range sampleRows {
		fmt.Fprintf(&file, `{"id":%d,"author":2,"text":"x","visibility":3}`+"\n", 100+id)
	}
	if rows, bad, err := readAll(openTweets, file.String()+good); len(rows) != 1 || len(bad) != sampleRows {
		t.Errorf("got %d rows, %d bad rows and %v", len(rows), len(bad), err)
	}
}

func TestTweetReferencesAndPlaceholders(t *testing.T) {
	for members, expected := range map[string]string{
		`"text":"RT @a: b","referenced_tweets":[{"type":"retweeted","id":"4","author_id":"3","text":"b"}]`: `5 by 2 "" retweets 4 (4 by 3 "b")`,
		`"text":"a","referenced_tweets":[{"type":"replied_to","id":"4","author_id":"3"}]`:                  `5 by 2 "a" replies to 4 by 3`,
		`"content":"b","reblog":{"id":"4","account":{"id":"3"},"content":"b"}`:                             `5 by 2 "" retweets 4 (4 by 3 "b")`,
		`"reblog":{"id":"4","account":{"id":"3"},"content":"b","visibility":"private"}`:                    `5 by 2 "" retweets 4`,
		`"text":null,"renoteId":"4"`:                               `5 by 2 "" retweets 4`,
		`"text":"a","replyId":"4","reply":{"id":"4","userId":"3"}`: `5 by 2 "a" replies to 4 by 3`,
		`"text":"a","inReplyToStatusId":-1,"retweet_of":"\\N"`:     `5 by 2 "a"`,
		`"text":"NULL","deleted_at":"0001-01-01T00:00:00Z"`:        `5 by 2 "NULL"`,
	} {
		rows, bad, err := readAll(openTweets, `{"id":5,"author_id":2,`+members+`}`)
		if len(rows) != 1 || formatRow(rows[0]) != expected {
			t.Errorf("%s: got %+v, %q and %v, expected %s", members, rows, bad, err, expected)
		}
	}
}

const archiveFile = `window.YTD.tweets.part0 = [
  { "tweet" : {
    "id" : "1.0E1", "id_str" : "10", "full_text" : "a" } },
  { "tweet" : { "id_str" : "11", "full_text" : "b", "in_reply_to_status_id_str" : "4", "in_reply_to_user_id_str" : "3" } }
]window.YTD.tweets.part1 = [ ];
window.YTD.tweets.part2 = [ { "tweet" : { "id_str" : "12", "full_text" : "RT @c: d" } } ]`

func openWithAuthor(r io.Reader) (*TweetReader, error) {
	return NewTweetReader(iotest.OneByteReader(r), new(uint64(7)))
}

func TestArraysAndArchives(t *testing.T) {
	const tweet = `1 by 2 "hi"`
	for file, expected := range map[string][]string{
		archiveFile: {`2: 10 by 7 "a"`, `4: 11 by 7 "b" replies to 4 by 3`, `6: 12 by 7 "RT @c: d"`},
		"\ufeff\n [" + good + ",\r\n" + good + "]":               {"2: " + tweet, "3: " + tweet},
		"[" + good + "]\n[]\n[" + good + "]\n":                   {"1: " + tweet, "3: " + tweet},
		"{\n" + good[1:] + "\n{\n" + good[1:]:                    {"1: " + tweet, "3: " + tweet},
		"[" + good + ",\n7,\n" + good + "]":                      {"1: " + tweet, "3: " + tweet, `line 2: "7" is not a JSON object`},
		"[" + good + ",\n" + good:                                {"1: " + tweet, "2: " + tweet, "line 2: the input is truncated"},
		"[" + good + ",\n{\n\"id\":x}\n\n]":                      {"1: " + tweet, "line 3: invalid JSON"},
		"window.YTD.direct_messages.part0 = []":                  {`no tweet can be read: line 1: this file of the X archive holds "direct_messages"`},
		"window.YTD.twitter_circle_tweet.part0 = [" + good + "]": {"no tweet can be read: line 1: this file of the X archive"},
	} {
		rows, bad, err := readAll(openWithAuthor, file)
		var actual []string
		for _, row := range rows {
			actual = append(actual, fmt.Sprint(row.Line, ": ", formatRow(row)))
		}
		if actual = append(actual, bad...); err != nil {
			actual = append(actual, err.Error())
		}
		if !slices.EqualFunc(actual, expected, strings.HasPrefix) {
			t.Errorf("%q: got %q, expected %q", file, actual, expected)
		}
	}
}

func TestArrayIsStreamed(t *testing.T) {
	file := strings.NewReader("[" + strings.Repeat(good+",", 100_000) + good + "]")
	if _, err := openTweets(file); err != nil {
		t.Fatal(err)
	}
	if bytesRead := file.Size() - int64(file.Len()); bytesRead > 256<<10 {
		t.Errorf("read %d bytes for the first %d rows", bytesRead, sampleRows)
	}
}

func FuzzStreamReader(f *testing.F) {
	f.Add(archiveFile)
	f.Add("[" + good + "]{\n}")
	f.Fuzz(func(t *testing.T, file string) {
		_, bad, err := readAll(openWithAuthor, "[]"+file)
		_, historyErr := IsAccountProtected(strings.NewReader(file))
		checkSafe(t, append(bad, fmt.Sprint(err), fmt.Sprint(historyErr))...)
	})
}

func BenchmarkReadTweets(b *testing.B) {
	for name, line := range map[string]string{
		"flat": `{"id":"1050118621198921728","author_id":"6253282","created_at":"2024-02-01T09:30:00Z","text":"an ordinary tweet of an ordinary length, with one\nescape"}`,
		"nested": `{"created_at":"Thu Feb 01 09:30:00 +0000 2024","id":1050118621198921728,"id_str":"1050118621198921728","text":"an ordinary tweet",` +
			`"in_reply_to_status_id":null,"user":{"id":6253282,"id_str":"6253282","name":"A","screen_name":"a","protected":false,"followers_count":7},` +
			`"entities":{"hashtags":[],"urls":[{"url":"https://example.com/a","indices":[1,2]}]},"retweet_count":3,"lang":"en"}`,
	} {
		file := strings.Repeat(line+"\n", 20_000)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r, err := openTweets(strings.NewReader(file))
				for err == nil {
					_, err = r.Read()
				}
				if !errors.Is(err, io.EOF) {
					b.Fatal(err)
				}
			}
		})
	}
}
