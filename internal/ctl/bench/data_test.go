package bench

import (
	"math"
	"slices"
	"testing"
)

func TestSnowflakeIDsIncrease(t *testing.T) {
	for n := range 100_000 {
		if getSnowflakeID(n) >= getSnowflakeID(n+1) {
			t.Fatalf("tweet %d has id %d and the next has %d", n, getSnowflakeID(n), getSnowflakeID(n+1))
		}
	}
}

func TestPowerLawGraphHasExpectedMeanAndLongTail(t *testing.T) {
	const authors = 2000
	total, maxFollowers := 0, 0
	for author, followers := range newPowerLawGraph(20_000, authors, meanFollowers).followers {
		if len(slices.Compact(slices.Clone(followers))) != len(followers) {
			t.Fatalf("author %d has a duplicate follower", author)
		}
		total, maxFollowers = total+len(followers), max(maxFollowers, len(followers))
	}
	if mean := float64(total) / authors; math.Abs(mean-meanFollowers) > 1 || maxFollowers < 100*meanFollowers {
		t.Errorf("got a mean of %.1f followers and a maximum of %d", mean, maxFollowers)
	}
}
