package test

import (
	"testing"

	"tlcache/internal/testutil/model"
)

func TestDeletedUserIsRemovedFromGraph(t *testing.T) {
	t.Parallel()
	const followCount = 1000 // several background steps
	s := startServer(t)
	writes := []command{cmdf("TL.FOLLOW home:1 2 3"), cmdf("TL.MUTE home:2 7"), cmdf("TL.PUSH home:2 1 1")}
	for user := range inclusiveRange(100, 100+followCount) {
		writes = append(writes, cmdf("TL.FOLLOW home:2 %d", user), cmdf("TL.FOLLOW home:%d 2", user), cmdf("LIKE.ADD %d 2", user))
	}
	s.mustPipeline(append(writes, cmdf("LIKE.ADD 100 3")))
	replies := s.mustPipeline([]command{
		cmdf("MULTI"), cmdf("USER.DEL 2"), cmdf("TL.PUSH home:2 5 5"), cmdf("TL.MPUSH 1 home:2 6 5"), cmdf("EXEC"),
	})
	s.compare(cmdf("EXEC"), []any{1, 0, 0}, replies[4])
	s.cutPower()
	s.runBackgroundTasks()
	check := func() {
		s.expect(model.ErrDeleted, cmdf("TL.FOLLOW home:1 4 2"))
		s.expect(model.ErrDeleted, cmdf("TL.FOLLOW home:2 3"))
		s.expect(model.ErrDeleted, cmdf("TL.MUTE home:2 3"))
		s.expect(0, cmdf("TL.PUSH home:2 5 5"))
		s.expect(1, cmdf("DBSIZE"))
		s.expect([]any{"0", []any{"3"}}, cmdf("TL.FOLLOWING home:1 0"))
		s.expect(0, cmdf("TL.FOLLOWERCOUNT 2"))
		s.expect(0, cmdf("TL.FOLLOWERCOUNT 100"))
		s.expect([]any{1, 0, 0}, cmdf("LIKE.COUNT 100 101 %d", 100+followCount))
	}
	s.checkInEachState(check)
	s.reimport()
	check()
}

// The logged bytes are proportional to the background steps, so they measure the work without
// a clock.
func TestDeletingAUserDoesNotVisitOtherUsersLikes(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	var likes []command
	for tweet := range inclusiveRange(1, 50_000) {
		likes = append(likes, cmdf("LIKE.ADD %d %d", tweet, 1_000_000+tweet))
	}
	s.mustPipeline(append(likes, cmdf("LIKE.ADD 50000 2")))
	before := s.getInfo("log_position")
	s.mustDo("USER.DEL 2")
	s.runBackgroundTasks()
	s.expect([]any{1}, cmdf("LIKE.COUNT 50000"))
	if logged := s.getInfo("log_position") - before; logged > 100 {
		t.Errorf("erasing a user with one like logged %d bytes, expected at most 100", logged)
	}
}
