package tweets

import (
	"math"
	"slices"

	"tlcache/internal/state/graph"
	"tlcache/internal/storage/rows"
)

// A deleted user's tweets stay listed until EraseTweets, so the largest live id of a group can be
// below millions of them.

// A deletedRun is the progress of LargestLiveID in one source: while the source has had postCount
// posts, all its listings above resumeAt are by deleted users. It describes committed rows only.
type deletedRun struct {
	postCount, resumeAt uint64
	// sliceSize is the number of listings to visit in one critical section. It doubles whenever a
	// post invalidates the run, so the search ends however often that happens.
	sliceSize int
}

const minSliceSize = 4 * rows.MaxLockedItems

// LargestLiveID returns the largest id among the tweets of source that are not deleted. It requires
// exclusive access. Unless the write has changed rows already, a long search saves its progress
// and aborts the write with a rows.Miss, which lets other clients run.
func (s *Store) LargestLiveID(source graph.Source) (id uint64, ok bool) {
	cache, listings := s.tweets.Cache(), s.Listings(source.Number)
	progress := deletedRun{postCount: source.Value.Posts, resumeAt: math.MaxUint64, sliceSize: minSliceSize}
	if saved, isSaved := s.deletedRuns[source.Number]; saved.postCount == progress.postCount && isSaved {
		progress = saved
	} else if isSaved {
		progress.sliceSize = 2 * saved.sliceSize
	}
	var previous *Listing
	visitedCount := 0
	for run := range listings.LeavesDownFrom(progress.resumeAt) {
		if visitedCount >= progress.sliceSize && cache.IsNonBlocking() && !cache.HasUncommittedChanges() {
			if progress.resumeAt = run[len(run)-1].ID; s.deletedRuns == nil {
				s.deletedRuns = map[uint32]deletedRun{}
			}
			s.deletedRuns[source.Number] = progress
			panic(new(rows.Miss))
		}
		for i := range slices.Backward(run) {
			if l := &run[i]; (previous == nil || l.Author != previous.Author) && s.UserStatus(l.Author) != Deleted {
				return l.ID, true
			}
			previous = &run[i]
		}
		visitedCount += len(run)
	}
	return 0, false
}
