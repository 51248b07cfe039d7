package model_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tlcache/internal/testutil/model"
)

// These scripts check the model against replies derived from the documented
// semantics. An underscore represents an empty argument.
var scripts = map[string]string{
	"bounds": `
		TWEET.POST 7 a ID 1
		TWEET.POST 7 a ID 2
		TWEET.POST 7 a ID 3
		TWEET.POST 7 a ID 4
		TWEET.POST 7 a ID 5
		TWEET.POST 7 a ID 6
		TL.FOLLOW h 007                -> 1
		TL.RANGE h COUNT 2 MAXID 3     -> [[2 7 0 <nil>] [1 7 0 <nil>]]
		TL.RANGE h COUNT 2 SINCEID 3   -> [[6 7 0 <nil>] [5 7 0 <nil>]]
		TL.RANGE h COUNT 2 MINID 3     -> [[5 7 0 <nil>] [4 7 0 <nil>]]
		TL.RANGE h MINID 3 SINCEID 3   -> ERR
		TL.RANGE h -1 -1               -> [[4 7 0 <nil>]]
		TL.LEN h                       -> 3`,
	"the cap counts deleted entries": `
		TL.PUSH h 2 7
		TL.PUSH h 3 7
		TL.PUSH h 4 7
		TWEET.DEL 3 4                  -> 2
		TL.PUSH h 1 7                  -> 0
		TL.PUSH h 5 7                  -> 1
		TL.RANGE h                     -> [[5 7 0 <nil>]]`,
	"replies": `
		TL.FOLLOW h 7
		TWEET.POST 7 a ID 2 TO 7 TO tag:x REPLYTO 1 8
		TL.LEN h                       -> 0
		TL.FOLLOW h 8
		TL.LEN h                       -> 1
		TL.FOLLOW g 7 tag:x
		TL.LEN g                       -> 1`,
	"retweets": `
		TL.FOLLOW h 8 9
		TWEET.POST 7 a ID 1
		TWEET.POST 8 _ ID 2 RETWEET 1  -> 2
		TWEET.POST 8 _ ID 3 RETWEET 1  -> 2
		TWEET.POST 9 _ ID 4 RETWEET 2  -> 4
		LIKE.ADD 4 5                   -> 1
		TL.RANGE h COLLAPSE 1 WITHTWEETS VIEWER 5 -> [[2 8 0 1 7 <nil> a 1 1]]
		TL.MUTE h 7
		TL.LEN h                       -> 0
		USER.HIDE 7
		TWEET.LIST 8                   -> []`,
	"filters and flush": `
		BF.ADD f a                     -> true
		BF.ADD f a                     -> false
		BF.EXISTS f b                  -> false
		BF.CARD f                      -> 1
		TWEET.POST 7 a                 -> 1600
		FLUSHALL                       -> OK
		BF.EXISTS f a                  -> false
		TWEET.POST 7 a                 -> 1601`,
	"retries": `
		TWEET.POST 7 a TOKEN t         -> 1600
		TWEET.POST 7 a TOKEN t         -> 1600
		TWEET.POST 7 b TOKEN t         -> CONFLICT
		TWEET.HIDE 1601
		TWEET.POST 8 a TOKEN t         -> 1602
		TWEET.EDIT 1600 b              -> OK
		TWEET.POST 7 a ID 1600         -> 1600
		TWEET.POST 7 b ID 1600         -> CONFLICT
		USER.DEL 7
		TWEET.POST 8 a ID 1600         -> DELETED`,
}

func newModel() *model.Model {
	now := func() time.Time { return time.UnixMilli(1100) }
	return model.New(model.Config{TimelineCap: 3, IDEpoch: 1000, IDTimeShift: 4, Now: now})
}

func TestScripts(t *testing.T) {
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			m := newModel()
			for line := range strings.Lines(strings.TrimSpace(script)) {
				request, expected, checked := strings.Cut(line, "->")
				command := strings.Fields(request)
				for i, argument := range command {
					command[i] = strings.Trim(argument, "_")
				}
				got := fmt.Sprint(m.Do(command...))
				if expected = strings.TrimSpace(expected); checked && got != expected {
					t.Errorf("%q = %s, expected %s", command, got, expected)
				}
			}
		})
	}
}

func TestCloneSharesNothing(t *testing.T) {
	m := newModel()
	for _, write := range []string{
		"TL.PUSH h 1 7", "TL.FOLLOW h 7", "TL.MUTE h 8", "TWEET.POST 7 a TOKEN t", "TWEET.POST 7 a ID 1",
		"TWEET.EDIT 1 b", "LIKE.ADD 1 7", "LIKE.ADD 1 8", "BF.ADD f a", "BF.ADD f b",
		"TWEET.HIDE 1", "TWEET.DEL 1", "USER.HIDE 7", "USER.DEL 7",
	} {
		before := m.Clone()
		m.Do(strings.Fields(write)...)
		if before.Equal(m) {
			t.Errorf("%s changed an earlier clone too", write)
		}
		if !m.Clone().Equal(m) {
			t.Errorf("a clone lost the effect of %s", write)
		}
	}
}
