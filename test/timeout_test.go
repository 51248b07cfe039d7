package test

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
)

var continuationPattern = regexp.MustCompile(`^TIMEOUT the read exceeded its time limit(?: after counting (\d+))?; (?:retry|continue with (.+))$`)

// parseTimeout returns the partial count and the options of a TIMEOUT error.
func parseTimeout(reply any) (count int, options map[string]string, isTimeout bool) {
	text, _ := reply.(model.Error)
	match := continuationPattern.FindStringSubmatch(string(text))
	if match == nil {
		return 0, nil, false
	}
	count, _ = strconv.Atoi(match[1]) // 0 if absent
	options = map[string]string{}
	for option := range slices.Chunk(strings.Fields(match[2]), 2) {
		options[option[0]] = option[1]
	}
	return count, options, true
}

// A pageFunc reads a page with the given bounds, and returns its ids or else its error.
type pageFunc func(bounds map[string]string) (ids []uint64, failure any)

// readAllPages returns, newest first, the ids of all pages from bound, which is MAXID or MINID. It
// continues after each TIMEOUT as the error says.
func readAllPages(t *testing.T, read pageFunc, bound, from string) (all []uint64, timeoutCount int) {
	t.Helper()
	const pageRows = "7"
	for bounds := map[string]string{bound: from, "COUNT": pageRows}; ; {
		ids, failure := read(bounds)
		if _, options, isTimeout := parseTimeout(failure); isTimeout {
			before := maps.Clone(bounds)
			if maps.Copy(bounds, options); len(options) > 0 && maps.Equal(bounds, before) {
				t.Fatalf("%v makes no progress from %v", failure, before)
			}
			timeoutCount += min(len(options), 1)
			continue
		} else if failure != nil {
			t.Fatalf("the page with %v failed: %v", bounds, failure)
		}
		if bound == "MAXID" {
			all = append(all, ids...)
		} else {
			all = slices.Concat(ids, all)
		}
		if fmt.Sprint(len(ids)) != bounds["COUNT"] {
			return all, timeoutCount
		}
		next := map[string]uint64{"MAXID": ids[len(ids)-1], "MINID": ids[0]}[bound]
		bounds = map[string]string{bound: fmt.Sprint(next), "COUNT": pageRows}
	}
}

// startTimingOutServer returns a model test in which nearly every long scan times out. Few of the
// tweets of home:9 have the flag 1, and a muted author fills its group.
func startTimingOutServer(t *testing.T, rng RNG) *modelTest {
	s := startServer(t, withHTTP, withTimelineCap(300), func(cfg *daemon.Config) { cfg.ScanTimeout = 2 * time.Microsecond })
	mt := newModelTest(s, rng)
	commands := []command{cmdf("TL.FOLLOW home:9 1 2 group:a"), cmdf("TL.MUTE home:9 3"), cmdf("TWEET.POST 4 text ID 1"), cmdf("TWEET.POST 4 text ID 2")}
	for id := 10; id < 12_000; id++ {
		switch n := rng.IntN(1000); {
		case n < 2:
			commands = append(commands, cmd("TWEET.POST", 1, "text", "ID", id, "FLAGS", 1))
		case n < 4:
			commands = append(commands, cmd("TWEET.POST", 100+id, "", "ID", id, "FLAGS", 1, "RETWEET", 1+rng.IntN(2), "TO", "group:a"))
		case n < 14:
			commands = append(commands, cmd("TL.PUSH", "home:9", id, 5, pick(rng, 0, 0, 0, 1)))
		case id > 9000 && n > 20:
			commands = append(commands, cmd("TWEET.POST", 3, "text", "ID", id, "TO", "group:a"))
		default:
			commands = append(commands, cmd("TWEET.POST", 1+n%2, "text", "ID", id))
		}
	}
	mt.checkAll(commands)
	return mt
}

func TestContinuingAfterTimeoutReturnsEveryEntryOnce(t *testing.T) {
	forEachSeed(t, 2, func(t *testing.T, seed uint64) {
		mt := startTimingOutServer(t, newRNG(seed))
		for _, request := range []command{
			cmdf("TL.RANGE home:9 WITHFLAGS 1"), cmdf("TL.RANGE home:9 WITHFLAGS 1 COLLAPSE 3"), cmdf("TL.RANGE home:9 WITHFLAGS 2"),
			cmdf("TWEET.LIST 1 WITHFLAGS 1"), cmdf("TWEET.LIST group:a WITHFLAGS 1 COLLAPSE 1"),
		} {
			expected := mt.parseIDs(mt.model.Do(cmd(request, "COUNT", 1000)...))
			read := func(bounds map[string]string) ([]uint64, any) {
				c := request
				for name, value := range bounds {
					c = cmd(c, name, value)
				}
				reply := mt.do(c)
				if _, isError := reply.(model.Error); isError {
					return nil, reply
				}
				return mt.parseIDs(reply), nil
			}
			for bound, from := range map[string]string{"MAXID": "20000", "MINID": "0"} {
				if actual, timeoutCount := readAllPages(t, read, bound, from); !slices.Equal(actual, expected) || timeoutCount == 0 {
					t.Errorf("%v with %s returns %v after %d timeouts, expected %v after at least 1", request, bound, actual, timeoutCount, expected)
				}
			}
		}
	})
}

// countAcrossTimeouts returns the result of request, a TL.LEN without MAXID, and the part of it that
// TIMEOUT errors have reported.
func (c *client) countAcrossTimeouts(request command) (total, inTimeouts int) {
	c.t.Helper()
	for next := request; ; {
		reply := c.do(next)
		count, options, isTimeout := parseTimeout(reply)
		if rest, isCount := reply.(int); isCount {
			return inTimeouts + rest, inTimeouts
		} else if !isTimeout || options["MAXID"] == next[len(next)-1] {
			c.t.Fatalf("%v = %v, expected a count or a smaller MAXID", next, reply)
		}
		if inTimeouts += count; len(options) > 0 {
			next = cmd(request, "MAXID", options["MAXID"])
		}
	}
}

func TestCountsAfterTimeoutsAddUp(t *testing.T) {
	t.Parallel()
	mt := startTimingOutServer(t, newRNG(1))
	for _, request := range []command{cmdf("TL.LEN home:9 WITHFLAGS 1"), cmdf("TL.LEN home:9 SINCEID 3000 WITHFLAGS 1 COLLAPSE 3")} {
		if total, inTimeouts := mt.countAcrossTimeouts(request); total != mt.model.Do(request...) || inTimeouts == 0 {
			t.Errorf("%v counts %d, of which %d in timeouts; expected %v and at least 1", request, total, inTimeouts, mt.model.Do(request...))
		}
	}
}

func TestHTTPTimeoutGivesContinuation(t *testing.T) {
	t.Parallel()
	mt := startTimingOutServer(t, newRNG(1))
	client, expected := mt.newHTTPClient(), mt.parseIDs(mt.model.Do(cmdf("TL.RANGE home:9 WITHFLAGS 1 COUNT 1000")...))
	read := func(bounds map[string]string) (ids []uint64, failure any) {
		parameters := []string{"withflags=1"}
		for name, value := range bounds {
			parameters = append(parameters, strings.ToLower(name)+"="+value)
		}
		path := "/timelines/home:9?" + strings.Join(parameters, "&")
		var body struct {
			Code    string `json:"code"`
			Message string `json:"message"`
			Entries []struct {
				ID string `json:"id"`
			} `json:"entries"`
		}
		response := client.get(path)
		if response.decode(&body); response.status != http.StatusOK {
			return nil, model.Error(body.Code + " " + body.Message)
		}
		for _, e := range body.Entries {
			ids = append(ids, parseID(t, e.ID))
		}
		return ids, nil
	}
	if actual, timeoutCount := readAllPages(t, read, "MINID", "0"); !slices.Equal(actual, expected) || timeoutCount == 0 {
		t.Errorf("the pages are %v after %d timeouts, expected %v after at least 1", actual, timeoutCount, expected)
	}
}
