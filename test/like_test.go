//go:build !race

package test

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
)

// The connections use the same users, so each like and unlike races with others. A reply of 1
// reports a change, and the changes must sum to the like count.
func TestContendedLikesAreExactAfterAKill(t *testing.T) {
	t.Parallel()
	const connections, rounds, pipeline, users = 64, 20, 16, 2000
	dir := t.TempDir()
	s := startDaemonProcess(t, dir)
	s.mustDo("TWEET.POST 1 text ID 5")

	var changes atomic.Int64
	runConcurrently(t, connections, func(t *testing.T, i int) {
		c, random := dial(t, s.addr, false), rand.New(rand.NewPCG(1, uint64(i)))
		for round := range rounds {
			verb, sign := "LIKE.ADD", int64(1)
			if (round+i)%3 == 0 {
				verb, sign = "LIKE.REM", -1
			}
			var requests []command
			for range pipeline {
				requests = append(requests, cmd(verb, 5, random.IntN(users)))
			}
			for _, reply := range c.mustPipeline(requests) {
				if reply == 1 {
					changes.Add(sign)
				}
			}
		}
	})
	expected := int(changes.Load())
	if expected <= 0 || expected >= users {
		t.Fatalf("the replies add up to %d likes, expected some of the %d users", expected, users)
	}

	check := func(s *daemonProcess) {
		t.Helper()
		s.expect([]any{expected}, cmdf("LIKE.COUNT 5"))
		if listed := s.asArray(s.asArray(s.mustDo("LIKE.USERS 5 0 COUNT %d", users))[1]); len(listed) != expected {
			t.Errorf("LIKE.USERS lists %d users, expected %d", len(listed), expected)
		}
	}
	check(s)
	s.kill()
	check(startDaemonProcess(t, dir))
}
