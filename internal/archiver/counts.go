package archiver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tlcache/durable/archive"
	"tlcache/internal/state"
	"tlcache/internal/state/snapshot"
	"tlcache/internal/storage/rows"
)

// An update of a Cassandra counter is not idempotent, so like_counts stores absolute
// values that are read from the state.

// maxStaleCounts limits the size of projection.staleCounts.
const maxStaleCounts = 1 << 16

// invalidateLikeCount schedules a write of tweet's count. All its likes in a segment
// share that write.
func (p *projection) invalidateLikeCount(tweet uint64) {
	if p.staleCounts[tweet] = struct{}{}; len(p.staleCounts) == maxStaleCounts {
		p.writeLikeCounts()
	}
}

// writeLikeCounts reads the counts from the engine, which may be ahead of p.end. In that
// case the later records write the count again. If those records are lost with the data
// directory, rewriteLikeCounts corrects it.
func (p *projection) writeLikeCounts() {
	var counts [idsPerBatch]int
	for ids := range slices.Chunk(slices.Collect(maps.Keys(p.staleCounts)), idsPerBatch) {
		tx := p.engine.Begin()
		err := tx.RunRead(nil, func(s *state.State) error {
			tx.DependOn(tx.Position())
			rows.Gather(len(ids), func(i int) { counts[i] = countLikes(s, ids[i]) })
			return nil
		})
		if err = errors.Join(err, tx.Finish()); err != nil {
			p.countError = err
			break
		}
		for i, id := range ids {
			p.batcher.SetLikeCount(id, counts[i], p.end)
		}
	}
	clear(p.staleCounts)
}

// rewriteLikeCounts makes like_counts match restored, with the given write timestamp.
func rewriteLikeCounts(ctx context.Context, conn *archive.Conn, restored *snapshot.Snapshot, timestamp uint64) error {
	batcher := conn.NewBatcher(ctx)
	err := conn.ScanLikeCounts(ctx, func(id uint64) error {
		if countLikes(restored.State(), id) == 0 && restored.Err() == nil {
			batcher.SetLikeCount(id, 0, timestamp)
		}
		return errors.Join(restored.Err(), batcher.Err())
	})
	for from, hasMore := uint64(0), true; hasMore && err == nil; err = errors.Join(restored.Err(), batcher.Err()) {
		liked := slices.Clone(restored.State().Likes.LikedTweets().LeafItemsFrom(from))
		for _, id := range liked {
			if count := countLikes(restored.State(), id); restored.Err() == nil {
				batcher.SetLikeCount(id, count, timestamp)
			}
			from = id + 1
		}
		hasMore = len(liked) > 0 && from != 0
	}
	if err = errors.Join(err, batcher.Flush()); err != nil {
		return fmt.Errorf("rewrite like_counts: %w", err)
	}
	return nil
}

func countLikes(s *state.State, tweet uint64) int {
	if s.Tweets.IsDeleted(tweet) {
		return 0
	}
	return s.Likes.CountLive(tweet)
}
