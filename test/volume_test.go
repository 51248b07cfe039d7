//go:build !race

// These tests send much data through one connection. Under the race detector they take minutes
// and add no coverage.

package test

import (
	"slices"
	"strings"
	"testing"

	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
)

func TestFollowLimit(t *testing.T) {
	testenv.SkipUnlessFull(t)
	t.Parallel()
	const limit = 250_000
	s := startServer(t)
	s.expect(limit-1, cmd("TL.FOLLOW", "home:1", slices.Collect(inclusiveRange(1, limit-1))))
	s.expect(model.ErrInvalid, cmdf("TL.FOLLOW home:1 tag:a tag:b"))
	s.expect(1, cmdf("TL.FOLLOW home:1 1 tag:a tag:a"))
	s.expect(model.ErrInvalid, cmdf("TL.FOLLOW home:1 tag:b"))
	s.expect(0, cmdf("TL.FOLLOW home:1 tag:a"))
	s.expect(limit, cmdf("TL.FOLLOWINGCOUNT home:1"))
}

func TestDataLargerThanTheCache(t *testing.T) {
	testenv.SkipUnlessFull(t)
	t.Parallel()
	const authors, tweets, textBytes = 20, 2000, 10 * tinyCacheBytes / 2000
	mt := newModelTest(startServer(t, func(cfg *daemon.Config) { cfg.CacheBytes = tinyCacheBytes }), newRNG(1))
	mt.check(cmd("TL.FOLLOW", "home", slices.Collect(inclusiveRange(0, authors-1))))
	for id := range inclusiveRange(1, tweets) {
		mt.check(cmd("TWEET.POST", id%authors, strings.Repeat(string(rune('a'+id%26)), textBytes), "ID", id))
	}
	mt.checkPages(cmdf("TL.RANGE home WITHTWEETS"))
}
