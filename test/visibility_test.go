package test

import (
	"testing"

	"tlcache/internal/testutil/model"
)

func TestSinceNowIgnoresDeletedTweets(t *testing.T) {
	forEachDelivery(t, func(_ *testing.T, s *server) {
		s.mustDo("TWEET.POST 2 old ID 10")
		s.mustDo("TWEET.POST 2 stray ID 9000000000000000000")
		s.mustDo("TWEET.DEL 9000000000000000000")
		s.mustDo("TWEET.POST 3 stray ID 9000000000000000001 TO g:1")
		s.mustDo("USER.DEL 3")
		s.mustDo("TL.FOLLOW k 2 g:1 SINCEID NOW")
		s.expectIDs(nil, "TL.RANGE k")
		s.mustDo("TWEET.POST 2 new ID 11")
		s.mustDo("TWEET.POST 4 new ID 12 TO g:1")
		s.checkInEachState(func() { s.expectIDs([]uint64{12, 11}, "TL.RANGE k") })
	})
}

func TestSinceNowShowsLaterGeneratedIDs(t *testing.T) {
	forEachDelivery(t, func(t *testing.T, s *server) {
		s.mustDo("TWEET.POST 2 old")
		s.mustDo("TWEET.POST 2 stray ID 9000000000000000000")
		s.mustDo("TL.FOLLOW k 2 SINCEID NOW")
		s.expectIDs(nil, "TL.RANGE k")
		first, second := parseID(t, s.mustDo("TWEET.POST 2 first")), parseID(t, s.mustDo("TWEET.POST 2 second"))
		s.mustDo("TWEET.POST 2 below-the-bound ID 8000000000000000000")
		s.mustDo("TWEET.POST 2 above-the-bound ID 9000000000000000001")
		check := func() { s.expectIDs([]uint64{9000000000000000001, second, first}, "TL.RANGE k") }
		s.checkInEachState(check)
		s.reimport()
		check()
	}, withTimelineCap(2))
}

func TestPushedRetweetOfAPrivateTweetIsNeverShown(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustDo("TL.PUSH early 9101 702 0 RETWEET 9100")
	s.expectIDs([]uint64{9101}, "TL.RANGE early")
	s.mustDo("TWEET.POST 701 secret ID 9100 TO dm:702")
	s.expect(model.ErrPrivate, cmdf("TL.PUSH late 9101 702 0 RETWEET 9100"))
	s.expect(model.ErrPrivate, cmdf("TL.MPUSH 2 late other 9101 702 0 RETWEET 9100"))
	check := func() {
		s.expectIDs(nil, "TL.RANGE early WITHTWEETS")
		s.expect(0, cmdf("EXISTS late other"))
	}
	s.checkInEachState(check)
	s.reimport()
	check()
}

func TestTweetOfAHiddenUserIsHidden(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustDo("TWEET.POST 2 text ID 1")
	for _, step := range []struct {
		command string
		hidden  int
	}{{"USER.HIDE 2", 1}, {"USER.UNHIDE 2", 0}} {
		s.mustDo("%s", step.command)
		s.compare(cmdf("TWEET.GET 1"), step.hidden, pairsToMap(s.asArray(s.mustDo("TWEET.GET 1")))["hidden"])
	}
}

func TestHomeShowsItsOwnersReplies(t *testing.T) {
	forEachDelivery(t, func(_ *testing.T, s *server) {
		for _, key := range []string{"home:1", "home:01", "home:2"} {
			s.mustDo("TL.FOLLOW %s 1", key)
			s.expectIDs(nil, "TL.RANGE %s", key)
		}
		s.mustDo("TWEET.POST 1 reply ID 20 REPLYTO 10 9")
		s.checkInEachState(func() {
			s.expectIDs([]uint64{20}, "TL.RANGE home:1")
			s.expectIDs(nil, "TL.RANGE home:01")
			s.expectIDs(nil, "TL.RANGE home:2")
		})
	})
}

func TestMuteHidesRepliesToTheMutedUser(t *testing.T) {
	forEachDelivery(t, func(_ *testing.T, s *server) {
		s.mustDo("TL.FOLLOW home:1 2 3 9 g:1")
		s.mustDo("TL.MUTE home:1 9")
		s.mustDo("TWEET.POST 2 plain ID 10")
		s.mustDo("TWEET.POST 2 reply ID 11 REPLYTO 5 9")
		s.mustPipeline([]command{cmd("TWEET.POST", 3, "", "ID", 12, "RETWEET", 11)})
		s.mustDo("TWEET.POST 4 reply ID 13 REPLYTO 5 9 TO g:1")
		s.mustDo("TL.PUSH home:1 14 4")
		for range 200 { // makes the timeline hot, so that its reply is cached
			s.expectIDs([]uint64{14, 10}, "TL.RANGE home:1")
		}
		s.mustDo("TWEET.POST 4 reply ID 14 REPLYTO 5 9")
		s.checkInEachState(func() {
			s.expectIDs([]uint64{10}, "TL.RANGE home:1")
			s.expectIDs([]uint64{10}, "TWEET.LIST 2 MUTES home:1")
			s.expectIDs(nil, "TWEET.LIST 3 MUTES home:1")
			s.expectIDs([]uint64{11, 10}, "TWEET.LIST 2")
		})
	})
}
