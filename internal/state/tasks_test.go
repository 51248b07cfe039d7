package state_test

import (
	"fmt"
	"testing"

	"tlcache/internal/state/feed"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
)

// A backup and a purge wait for the erasure tasks, whose cost must not depend on the follower count.
func TestErasureTasksExcludeUnlinking(t *testing.T) {
	s := openState(t)
	for user := range 1000 {
		mustApply(t, s, record.Record{Op: feed.OpFollow, Key: fmt.Append(nil, "home:", 100+user), Name: []byte("2")})
	}
	mustApply(t, s,
		record.Record{Op: tweets.OpPost, ID: 1, User: 2, Sources: [][]byte{[]byte("2")}, Text: []byte("x")},
		record.Record{Op: tweets.OpSetUserStatus, User: 2, Count: uint64(tweets.Deleted)})
	stepCount := 0
	for ; s.HasErasureTask(0); stepCount++ {
		if err := s.RunTask(0, func(records ...record.Record) (err error) {
			for i := 0; i < len(records) && err == nil; i++ {
				_, err = s.Apply(&records[i], 0)
			}
			return err
		}); err != nil {
			t.Fatal(err)
		}
	}
	if stepCount != 1 || !s.HasTask(0) {
		t.Errorf("erasure took %d steps and HasTask = %t, expected 1 step and pending unfollows", stepCount, s.HasTask(0))
	}
}
