package test

import (
	"testing"
	"time"

	"tlcache/internal/testutil/model"
)

func TestGeneratedIDsIncreaseDespiteClockSteps(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	var last uint64
	post := func() {
		t.Helper()
		id := parseID(t, s.mustDo("TWEET.POST 1 text"))
		if id <= last {
			t.Fatalf("got id %d after %d", id, last)
		}
		last = id
	}
	for range 100 {
		post()
	}
	s.checkInEachState(func() {
		s.clock.advance(-time.Hour)
		post()
		// Deleting the newest tweet must not let its id be generated again.
		s.expect(1, cmd("TWEET.DEL", last))
	})
	s.clock.millis.Store(s.settings().IDs.Epoch - 1)
	post()
}

func TestDeletedIDStaysDeleted(t *testing.T) {
	forEachDelivery(t, func(_ *testing.T, s *server) {
		s.createResidentHome()
		s.mustDo("TL.FOLLOW home 2")
		s.expect(1, cmdf("TWEET.DEL 1"))
		s.mustDo("TWEET.POST 1 text ID 2")
		s.expect(1, cmdf("TWEET.DEL 2"))
		s.mustDo("TWEET.POST 2 text ID 3")
		s.expect(1, cmdf("USER.DEL 2"))
		s.checkInEachState(func() {
			for id := range inclusiveRange(1, 3) {
				s.expect(model.ErrDeleted, cmdf("TWEET.POST 1 text ID %d", id))
				s.expect(model.ErrDeleted, cmdf("LIKE.ADD %d 1", id))
				s.expect(model.ErrNotFound, cmdf("TWEET.EDIT %d text", id))
				s.expect(model.ErrNotFound, cmd("TWEET.POST", 1, "", "RETWEET", id))
				s.expect(0, cmd("TWEET.UNHIDE", id))
				s.expect(nil, cmd("TWEET.GET", id))
				s.mustDo("TL.PUSH home %d 9 RETWEET %d", 10+id, id)
			}
			s.mustDo("TL.PUSH home 1 1")
			s.expectIDs(nil, "TL.RANGE home")
			s.expectIDs(nil, "TWEET.LIST 1")
			s.runBackgroundTasks()
		})
	})
}

func TestSimultaneousRetriesMakeOneTweet(t *testing.T) {
	t.Parallel()
	for name, post := range map[string]command{
		"token":   cmdf("TWEET.POST 1 text TOKEN t"),
		"id":      cmdf("TWEET.POST 1 text ID 5"),
		"retweet": cmd("TWEET.POST", 1, "", "RETWEET", 2),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startServer(t)
			s.createResidentHome()
			s.mustDo("TWEET.POST 2 original ID 2")
			var first any
			s.checkInEachState(func() {
				var clients []*client
				for range 10 {
					clients = append(clients, s.connect(t))
				}
				for _, c := range clients {
					c.send(post)
				}
				for _, c := range clients {
					reply := c.receive()
					if first == nil {
						first = reply
					}
					c.compare(post, first, reply)
				}
				s.expectIDs([]uint64{parseID(t, first)}, "TL.RANGE home")
			})
		})
	}
}

func TestTokenLastsADay(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	post := cmdf("TWEET.POST 1 text TOKEN t")
	first := s.do(post)
	s.clock.advance(24*time.Hour - time.Second)
	s.checkInEachState(func() {
		s.runBackgroundTasks()
		s.expect(first, post)
	})

	s.clock.advance(2 * time.Second)
	second := s.do(post)
	s.checkInEachState(func() {
		s.runBackgroundTasks() // Erasing the token's first use must keep the second.
		s.expect(second, post)
		s.expectIDs([]uint64{parseID(t, second), parseID(t, first)}, "TWEET.LIST 1")
	})
}

func TestRestrictedPostReachesOnlyItsGroup(t *testing.T) {
	forEachDelivery(t, func(t *testing.T, s *server) {
		s.createResidentHome()
		s.mustDo("TL.FOLLOW member group:secret")
		s.expectIDs(nil, "TL.RANGE member")
		subscriber := s.connect(t)
		subscriber.mustDo("SUBSCRIBE home")

		s.mustDo("TWEET.POST 1 secret ID 2 TO group:secret")
		s.mustDo("TWEET.POST 3 public ID 1")
		s.expect("3", cmd("TWEET.POST", 1, "", cmdf("ID 3 RETWEET 1 TO group:secret")))
		subscriber.compare(cmdf("SUBSCRIBE home"), []any{}, subscriber.receiveMessages())
		s.checkInEachState(func() {
			s.expectIDs(nil, "TL.RANGE home")
			s.expect(0, cmdf("TL.LEN home"))
			s.expectIDs(nil, "TWEET.LIST 1")
			s.expectIDs([]uint64{3, 2}, "TL.RANGE member")
			s.expectIDs([]uint64{3, 2}, "TWEET.LIST group:secret")
			for _, retweeter := range []int{1, 4} {
				s.expect(model.ErrPrivate, cmd("TWEET.POST", retweeter, "", "RETWEET", 2))
				s.expect(model.ErrPrivate, cmd("TWEET.POST", retweeter, "", "RETWEET", 3))
			}
		})
	})
}

// The power failure occurs while a pipeline is still being written to the log.
func TestPowerCutKeepsAcknowledgedPosts(t *testing.T) {
	t.Parallel()
	const batch, acknowledged = 300, 40
	s := startServer(t)
	s.createResidentHome()
	var kept uint64
	for range 5 {
		var posts []command
		for id := range inclusiveRange(kept+1, kept+batch) {
			posts = append(posts, cmdf("TWEET.POST 1 text ID %d", id))
		}
		s.send(posts[:acknowledged]...)
		for _, post := range posts[acknowledged:] {
			s.send(post)
		}
		for _, post := range posts[:acknowledged] {
			s.compare(post, post[len(post)-1], s.receive())
		}
		s.cutPower()

		ids := s.parseIDs(s.mustDo("TL.RANGE home SINCEID %d COUNT %d", kept, batch))
		if len(ids) < acknowledged || ids[0] != kept+uint64(len(ids)) {
			t.Fatalf("after %d, got %v; expected at least the next %d, with no gap", kept, ids, acknowledged)
		}
		kept = ids[0]
	}
}

func TestTokenOfAnotherPostConflicts(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustDo("TWEET.POST 6 original ID 1")
	id := s.mustDo("TWEET.POST 5 one TOKEN k TO 5 TO g:1 CREATED 7")
	check := func() {
		s.expect(id, cmdf("TWEET.POST 5 one TOKEN k TO g:1 TO 5"))
		for _, different := range []string{
			"two TO 5 TO g:1", "one", "one TO 5 TO g:1 FLAGS 1", "one TO 5 TO g:1 CREATED 8", "one TO 5 TO g:1 REPLYTO 1 6",
		} {
			s.expect(model.ErrConflict, cmdf("TWEET.POST 5 %s TOKEN k", different))
		}
	}
	s.checkInEachState(check)
	s.mustDo("TWEET.EDIT %s edited", id)
	check()
	s.mustDo("TWEET.DEL %s", id)
	s.checkInEachState(check)
	s.expect(model.ErrInvalid, cmd("TWEET.POST", 5, "text", "TOKEN", ""))
}

func TestSecondRetweetWithOtherSourcesConflicts(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.mustDo("TWEET.POST 2 x ID 100")
	s.expect("101", cmd("TWEET.POST", 3, "", "ID", 101, "RETWEET", 100, "TO", "g:1"))
	s.expect("101", cmd("TWEET.POST", 3, "", "ID", 102, "RETWEET", 100, "TO", "g:1"))
	s.expect(model.ErrConflict, cmd("TWEET.POST", 3, "", "ID", 102, "RETWEET", 100))
	s.expect(model.ErrConflict, cmd("TWEET.POST", 3, "", "RETWEET", 100, "TO", "g:1", "FLAGS", 1))
	s.mustDo("TWEET.HIDE 100")
	s.expect(model.ErrConflict, cmd("TWEET.IMPORT", 3, "", "ID", 102, "RETWEET", 100))
}
