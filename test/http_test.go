package test

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"tlcache/internal/state/tweets"
)

func TestHTTPPostsReadsAndDeletes(t *testing.T) {
	t.Parallel()
	s := startServer(t, withHTTP)
	api := s.newHTTPClient()
	s.mustDo("TL.FOLLOW home:1 2 3")

	const largest = `"18446744073709551615"`
	api.post("2", `{"content": "héllo \"\u0000<b>\r\n", "id": "100", "flags": 4294967295, "created": 5, "to": ["2", "tag:go"]}`).expectJSON(201, `{"id": "100"}`)
	api.post("2", `{"content": "", "id": "101", "reply_to": {"id": "100", "author": "2"}}`).expectJSON(201, `{"id": "101"}`)
	api.post("3", `{"retweet_of": "100", "id": `+largest+`}`).expectJSON(201, `{"id": `+largest+`}`)
	s.mustDo("LIKE.ADD 100 3")
	s.mustDo("TL.PUSH home:1 7 9")

	api.get("/tweets/100?viewer=3").expectJSON(200, `{
		"id": "100", "author": "2", "content": "héllo \"\u0000<b>\r\n", "flags": 4294967295, "sources": ["2", "tag:go"], "created": 5,
		"retweet_of": null, "reply_to": null, "hidden": false, "likes": 1, "retweets": 1, "liked": true, "viewer_retweet": `+largest+`}`)
	api.get("/timelines/home:1?count=1").expectJSON(200, `{"entries": [{"id": `+largest+`, "author": "3", "flags": 0, "retweet_of": "100"}]}`)
	api.get("/timelines/home:1?withtweets=true&viewer=3&withoutflags=1").expectJSON(200, `{"entries": [
		{"id": `+largest+`, "author": "3", "flags": 0, "retweet_of": "100", "original_author": "2", "reply_to": null, "content": "héllo \"\u0000<b>\r\n", "likes": 1, "liked": true},
		{"id": "101", "author": "2", "flags": 0, "retweet_of": null, "original_author": null, "reply_to": "100", "content": "", "likes": 0, "liked": false},
		{"id": "7", "author": "9", "flags": 0, "retweet_of": null, "original_author": null, "reply_to": null, "content": null, "likes": 0, "liked": false}]}`)

	api.do("DELETE /tweets/100", "").expectJSON(200, `{"deleted": true}`)
	api.do("DELETE /tweets/100", "").expectJSON(200, `{"deleted": false}`)
	api.get("/tweets/100").expectContains(404, "NOTFOUND")
	api.get("/timelines/nobody").expectJSON(200, `{"entries": []}`)
	s.cutPower()
	s.expectIDs([]uint64{101, 7}, "TL.RANGE home:1")
}

func TestHTTPIdempotencyKeyIsTheToken(t *testing.T) {
	t.Parallel()
	s := startServer(t, withHTTP)
	first := s.mustDo("TWEET.POST 2 once TOKEN k")
	s.newHTTPClient().post("2", `{"content": "once"}`, "Idempotency-Key: k").expectJSON(201, fmt.Sprintf(`{"id": %q}`, first))
	s.expectInfo("tweets", 1)
}

func TestHTTPPagesMatchRangeCommand(t *testing.T) {
	t.Parallel()
	s := startServer(t, withHTTP)
	api := s.newHTTPClient()
	for id := range inclusiveRange(1, 30) {
		s.mustDo("TL.PUSH home %d %d %d", id, id%3, id%4)
	}
	s.mustDo("TL.PUSH home 31 1 RETWEET 30")
	s.mustDo("TL.MUTE blocks 2")
	for query, options := range map[string]string{
		"":                           "",
		"count=3&maxid=9":            "COUNT 3 MAXID 9",
		"sinceid=9&count=2":          "SINCEID 9 COUNT 2",
		"minid=9&count=2":            "MINID 9 COUNT 2",
		"withflags=1&withoutflags=2": "WITHFLAGS 1 WITHOUTFLAGS 2",
		"noretweets=true":            "NORETWEETS",
		"noretweets=false":           "",
		"mutes=blocks":               "MUTES blocks",
		"collapse=5":                 "COLLAPSE 5",
	} {
		var page struct {
			Entries []struct {
				ID uint64 `json:"id,string"`
			} `json:"entries"`
		}
		api.get("/timelines/home?" + query).expectContains(200).decode(&page)
		var ids []uint64
		for _, entry := range page.Entries {
			ids = append(ids, entry.ID)
		}
		s.expectIDs(ids, "TL.RANGE home %s", options)
	}
}

func TestHTTPKeysAndTextsAreAnyBytes(t *testing.T) {
	t.Parallel()
	s := startServer(t, withHTTP)
	api := s.newHTTPClient()
	plain := []string{"a/b", "a//b", "a/b/", "a/../b", "b", "/", "..", "a+b"}
	for i, key := range slices.Concat(plain, []string{"", "a b", "a%2Fb", "?#", "\x00\xff\r\n", strings.Repeat("\xff", 512)}) {
		s.expect(1, cmd("TL.PUSH", key, i, 1))
		expected := fmt.Sprintf(`{"entries": [{"id": "%d", "author": "1", "flags": 0, "retweet_of": null}]}`, i)
		if api.get("/timelines/"+url.PathEscape(key)).expectJSON(200, expected); i < len(plain) {
			api.get("/timelines/"+key).expectJSON(200, expected)
		}
	}

	s.expect("1", cmd("TWEET.POST", 1, "a\xffb", "ID", 1))
	api.get("/tweets/1").expectContains(200, "\"content\":\"a\ufffdb\"", `"content_base64":"Yf9i"`)

	longest, _ := json.Marshal(strings.Repeat("\x01", tweets.MaxTextBytes))
	api.post("1", `{"id": "2", "content": `+string(longest)+`}`).expectContains(201)
	api.get("/tweets/2").expectContains(200, string(longest))
}

func TestHTTPErrors(t *testing.T) {
	t.Parallel()
	s := startServer(t, withHTTP)
	api := s.newHTTPClient()
	s.mustDo("TWEET.POST 1 secret ID 1 TO group:a")
	s.mustDo("TWEET.DEL 2")
	s.mustDo("HSET hash a 1")
	position := s.getInfo("log_position")

	for body, expected := range map[string]string{
		``:                                       "not valid JSON",
		`{"content": "a"} {}`:                    "not valid JSON",
		`{"content": "a", "content": "b"}`:       "duplicate",
		"{\"content\": \"\xff\"}":                "UTF-8",
		`{"content": "\ud800"}`:                  "surrogate",
		`[]`:                                     "must be a JSON object",
		`{}`:                                     "needs content",
		`{"content": "a", "To": ["group:a"]}`:    `unknown field \"To\"`,
		`{"content": "a", "id": 5}`:              "id must be a string",
		`{"content": "a", "to": "group:a"}`:      "to must be an array",
		`{"content": "a", "to": []}`:             "to must name a source",
		`{"content": "a", "to": ["5"]}`:          "TO must be a group",
		`{"content": "a", "reply_to": "1"}`:      "reply_to must be an object",
		`{"content": "a", "reply_to": {}}`:       "REPLYTO's id must be",
		`{"content": "a", "flags": 4294967296}`:  "FLAGS must be",
		`{"content": "a", "created": 1.5}`:       "CREATED must be",
		`{"content": "a", "retweet_of": "1"}`:    "text must be empty",
		`{"content": "a", "id": "1\r\nFLUSHDB"}`: "ID must be",
	} {
		api.post("1", body).expectContains(400, `"ERR"`, expected)
	}
	const body = `{"content": "a"}`
	api.do("POST /tweets", body).expectContains(400, "Tweet-User-Id")
	api.post("1", body, "Tweet-User-Id: 2").expectContains(400, "Tweet-User-Id")
	api.post("me", body).expectContains(400, "author must be")
	api.post("1", body, "Idempotency-Key: ").expectContains(400, "Idempotency-Key")
	api.do("POST /tweets?to=group:a", body, "Tweet-User-Id: 1").expectContains(400, "unknown parameter")
	api.post("1", `{"content": "`+strings.Repeat("a", tweets.MaxTextBytes+1)+`"}`).expectContains(400, "at most 65536 bytes")
	api.post("1", `{"content": "a", "id": "1"}`).expectContains(409, "CONFLICT")
	api.post("1", `{"content": "a", "id": "2"}`).expectContains(410, "DELETED")
	api.post("3", `{"retweet_of": "1"}`).expectContains(403, "PRIVATE")
	api.post("3", `{"retweet_of": "9"}`).expectContains(404, "NOTFOUND")

	for query, expected := range map[string]string{
		"max_id=1": "expected collapse, count, maxid", "count=1&count=2": "twice", "count=1001": "COUNT must be", "count=%zz": "malformed",
		"withtweets=yes": "true or false", "viewer=1": "needs WITHTWEETS", "sinceid=1&minid=1": "cannot be combined", "packed": "unknown",
	} {
		api.get("/timelines/home?"+query).expectContains(400, expected)
	}
	api.get("/timelines/"+strings.Repeat("k", 513)).expectContains(400, "at most 512 bytes")
	api.get("/timelines/hash").expectContains(409, "WRONGTYPE")
	api.get("/tweets/18446744073709551616").expectContains(400, "id must be")
	api.do("DELETE /tweets/1/likes", "").expectContains(400, "id must be")
	api.do("DELETE /tweets/1?viewer=1", "").expectContains(400, "takes none")
	api.get("/nothing").expectContains(404, "no such path")
	if allow := api.do("PUT /tweets/1", "").expectContains(405).header.Get("Allow"); allow != "GET, DELETE" {
		t.Errorf("Allow is %q", allow)
	}
	s.expectInfo("log_position", position)
}

func TestHTTPServesItsOpenAPIFile(t *testing.T) {
	t.Parallel()
	file, err := os.ReadFile(openAPIFile)
	if err != nil {
		t.Fatal(err)
	}
	startServer(t, withHTTP).newHTTPClient().get("/openapi.json").expectJSON(200, string(file))
	spec, err := loadOpenAPI()
	if err == nil {
		err = spec.Validate(t.Context())
	}
	if err != nil {
		t.Error(err)
	}
}

func TestHTTPInternalErrorIs500(t *testing.T) {
	t.Parallel()
	s := startServer(t, withHTTP)
	s.clock.advance(200 * 365 * 24 * time.Hour) // past the last time that an id can encode
	s.mustDo("TWEET.POST 1 last")
	s.newHTTPClient().post("1", `{"content":"no id is left"}`).expectContains(500, `"INTERNAL"`)
}

func TestHTTPCallsAreCountedAsCommands(t *testing.T) {
	t.Parallel()
	s := startServer(t, withHTTP)
	api := s.newHTTPClient()
	api.post("1", `{"id": "1", "content": "a"}`).expectContains(201)
	api.post("1", `{"id": "1", "content": "b"}`).expectContains(409)
	api.get("/tweets/1").expectContains(200)
	for range 3 {
		api.get("/timelines/home").expectContains(200)
	}
	api.do("DELETE /tweets/1", "").expectContains(200)
	for name, expected := range map[string][2]int{"tweet.post": {2, 1}, "tweet.get": {1, 0}, "tl.range": {3, 0}, "tweet.del": {1, 0}} {
		if actual := [2]int{s.getCommandStat(name, "calls"), s.getCommandStat(name, "failed_calls")}; actual != expected {
			t.Errorf("the calls and failed_calls of %s are %v, expected %v", name, actual, expected)
		}
	}
}
