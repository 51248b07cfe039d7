package bench

import (
	"context"
	"math/rand/v2"

	"tlcache/internal/ctl/rawclient"
)

const likedTweetCount = 50_000

func setUpLikes(ctx context.Context, sb *sandbox) (roundFunc, error) {
	tweets := sb.scaleCount(likedTweetCount)
	return newLikeRound(sb, tweets, func(b *rawclient.Batch, tweet int) *rawclient.Batch {
		return b.StartCommand("LIKE.ADD").AddUint(sb.tweetIDs[tweet])
	}), sb.postTweets(ctx, tweets, tweets)
}

func setUpLikeSets(_ context.Context, sb *sandbox) (roundFunc, error) {
	sets := sb.reserveKeys("", sb.scaleCount(likedTweetCount))
	return newLikeRound(sb, sets.count, func(b *rawclient.Batch, tweet int) *rawclient.Batch {
		return sets.startCommand(b, "SADD", tweet)
	}), nil
}

// newLikeRound returns a round of likes. startCommand adds the command name and the tweet. The
// user is different each time, so that every like is a write.
func newLikeRound(sb *sandbox, tweets int, startCommand func(b *rawclient.Batch, tweet int) *rawclient.Batch) roundFunc {
	// Samples are precomputed, because one Zipf sample costs about as much as the rest of a
	// request.
	zipf := rand.NewZipf(newSeededRand(0), 1.01, 1, uint64(tweets-1))
	samples := make([]int, 20*tweets)
	for i := range samples {
		samples[i] = int(zipf.Uint64())
	}
	return sb.newRound(closedLoop{
		depth: 32,
		send: func(b *rawclient.Batch, n int) {
			startCommand(b, samples[n%len(samples)]).AddUint(sb.getUserID(permuteIndex(n))).EndCommand()
		},
		receive: receiveOneUnit(expectInt(1)),
	})
}
