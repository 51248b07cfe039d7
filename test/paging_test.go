package test

import (
	"math"
	"slices"
	"sync/atomic"
	"testing"
)

// createResidentHome makes the timeline "home" follow author 1 and reads it, so that fan-out
// has a resident window to deliver to.
func (s *server) createResidentHome() {
	s.t.Helper()
	s.mustDo("TL.FOLLOW home 1")
	s.expectIDs(nil, "TL.RANGE home")
}

// expectPages pages through read backwards with MAXID and forwards with MINID. Every page
// except the last must have count entries. ids is newest first, and does not contain 0.
func (c *client) expectPages(ids []uint64, read string, count int) {
	c.t.Helper()
	c.expectIDs(ids[:min(count, len(ids))], "%s COUNT %d", read, count)
	for i, id := range ids {
		c.expectIDs(ids[i+1:min(i+1+count, len(ids))], "%s COUNT %d MAXID %d", read, count, id)
		c.expectIDs(ids[max(i-count, 0):i], "%s COUNT %d MINID %d", read, count, id)
	}
	c.expectIDs(ids[max(len(ids)-count, 0):], "%s COUNT %d MINID 0", read, count)
}

// A float, a signed integer or a 32-bit integer would order these ids incorrectly.
func TestLargeIDsPageExactly(t *testing.T) {
	var ids []uint64
	for _, middle := range []uint64{math.MaxUint64 - 1, 1 << 63, 1<<60 + 2, 1 << 53, 1 << 32, 2} {
		ids = append(ids, middle+1, middle, middle-1)
	}
	forEachDelivery(t, func(_ *testing.T, s *server) {
		s.createResidentHome()
		for _, id := range shuffle(newRNG(1), slices.Clone(ids)) {
			s.mustDo("TWEET.POST 1 text ID %d", id)
			s.mustDo("TL.PUSH pushed %d 1", id)
		}
		s.checkInEachState(func() {
			for _, read := range []string{"TL.RANGE home", "TL.RANGE pushed", "TWEET.LIST 1"} {
				s.expectPages(ids, read, 1)
			}
		})
	})
}

func TestFollowedTweetsPagePastTheCap(t *testing.T) {
	forEachDelivery(t, func(_ *testing.T, s *server) {
		s.createResidentHome()
		for id := range inclusiveRange(1, 25) {
			s.mustDo("TWEET.POST 1 text ID %d", id)
			s.mustDo("TL.PUSH pushed %d 1", id)
		}
		s.checkInEachState(func() {
			for _, count := range []int{1, 7, 10, 25, 26} {
				s.expectPages(slices.Collect(inclusiveRange(25, 1)), "TL.RANGE home", count)
				s.expectPages(slices.Collect(inclusiveRange(25, 16)), "TL.RANGE pushed", count)
			}
			s.expect(10, cmdf("TL.LEN home"))
		})
	}, withTimelineCap(10))
}

// Ids 6 to 300 are author 2's retweets of author 3's tweets 1006 to 1300. After each way of
// removing them, the first page must have ids 5 to 1.
func TestPageIsShortOnlyAtTheEnd(t *testing.T) {
	t.Parallel()
	retweets, originals := slices.Collect(inclusiveRange(6, 300)), slices.Collect(inclusiveRange(1006, 1300))
	for name, tc := range map[string]struct {
		removal command
		filter  string
	}{
		"deleted":                 {removal: cmd("TWEET.DEL", retweets)},
		"hidden":                  {removal: cmd("TWEET.HIDE", retweets)},
		"originals deleted":       {removal: cmd("TWEET.DEL", originals)},
		"originals hidden":        {removal: cmd("TWEET.HIDE", originals)},
		"author deleted":          {removal: cmdf("USER.DEL 2")},
		"author hidden":           {removal: cmdf("USER.HIDE 2")},
		"author muted":            {removal: cmdf("TL.MUTE home 2")},
		"author unfollowed":       {removal: cmdf("TL.UNFOLLOW home 2")},
		"original author deleted": {removal: cmdf("USER.DEL 3")},
		"original author hidden":  {removal: cmdf("USER.HIDE 3")},
		"original author muted":   {removal: cmdf("TL.MUTE home 3")},
		"blocked":                 {removal: cmdf("TL.MUTE blocks 3"), filter: "MUTES blocks"},
	} {
		t.Run(name, func(t *testing.T) {
			forEachDelivery(t, func(_ *testing.T, s *server) {
				s.mustDo("TL.FOLLOW home 2")
				s.createResidentHome()
				var posts []command
				for id := range inclusiveRange(1, 5) {
					posts = append(posts, cmd("TWEET.POST", 1, "kept", "ID", id))
				}
				for i, id := range retweets {
					posts = append(posts,
						cmd("TWEET.POST", 3, "original", "ID", originals[i]),
						cmd("TWEET.POST", 2, "", "ID", id, "RETWEET", originals[i]))
				}
				s.mustPipeline(posts)
				s.mustDo("FANOUT.WAIT")
				s.expectIDs(slices.Collect(inclusiveRange(300, 281)), "TL.RANGE home")

				s.mustPipeline([]command{tc.removal})
				for _, disrupt := range []func(){s.checkpoint, s.runBackgroundTasks, s.evictAll} {
					disrupt()
					s.expectIDs(slices.Collect(inclusiveRange(5, 1)), "TL.RANGE home %s", tc.filter)
					s.expect(5, cmdf("TL.LEN home %s", tc.filter))
				}
			}, withTimelineCap(50))
		})
	}
}

func TestPollingMissesNoGeneratedID(t *testing.T) {
	const writers, postsEach = 8, 100
	forEachDelivery(t, func(t *testing.T, s *server) {
		s.expect(writers, cmd("TL.FOLLOW", "home", slices.Collect(inclusiveRange(0, writers-1))))
		var (
			posted   [writers][]uint64
			seen     []uint64
			finished atomic.Int64
		)
		runConcurrently(t, writers+1, func(t *testing.T, i int) {
			c := s.connect(t)
			if i == writers {
				seen = pollHome(c, func() bool { return finished.Load() == writers })
				return
			}
			defer finished.Add(1)
			for range postsEach {
				posted[i] = append(posted[i], parseID(t, c.mustDo("TWEET.POST %d text", i)))
			}
		})
		if expected := slices.Sorted(slices.Values(slices.Concat(posted[:]...))); !slices.Equal(seen, expected) {
			t.Errorf("the reader saw %d ids, expected these %d, each once:\n got %v\nexpected %v", len(seen), len(expected), seen, expected)
		}
	}, withTimelineCap(30))
}

// pollHome pages forwards through home, until a read that started after done returned true is
// empty.
func pollHome(c *client, done func() bool) (seen []uint64) {
	for cursor := uint64(0); ; {
		last := done()
		page := c.parseIDs(c.mustDo("TL.RANGE home MINID %d COUNT 7", cursor))
		if len(page) == 0 && last {
			return seen
		}
		for _, cursor = range slices.Backward(page) {
			seen = append(seen, cursor)
		}
	}
}
