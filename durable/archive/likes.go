package archive

import "context"

// InsertLike writes a like to likes and likes_by_user.
func (b *Batcher) InsertLike(tweet, user, timestamp uint64) {
	b.add(likesPartition(tweet, user), "INSERT INTO likes (tweet, bucket, user) VALUES (?, ?, ?) USING TIMESTAMP ?",
		tweet, getBucket(user), user, timestamp)
	b.add(likedPartition(user, tweet), "INSERT INTO likes_by_user (user, bucket, tweet) VALUES (?, ?, ?) USING TIMESTAMP ?",
		user, getBucket(tweet), tweet, timestamp)
}

// DeleteLiker deletes a row of likes.
func (b *Batcher) DeleteLiker(tweet, user, timestamp uint64) {
	b.add(likesPartition(tweet, user), "DELETE FROM likes USING TIMESTAMP ? WHERE tweet = ? AND bucket = ? AND user = ?",
		timestamp, tweet, getBucket(user), user)
}

// DeleteLikedTweet deletes a row of likes_by_user.
func (b *Batcher) DeleteLikedTweet(user, tweet, timestamp uint64) {
	b.add(likedPartition(user, tweet), "DELETE FROM likes_by_user USING TIMESTAMP ? WHERE user = ? AND bucket = ? AND tweet = ?",
		timestamp, user, getBucket(tweet), tweet)
}

// ScanLikers calls visit with each user that likes has for tweet, at least once.
func (c *Conn) ScanLikers(ctx context.Context, tweet uint64, visit func(user uint64) error) (Partitions, error) {
	return c.scanBuckets(ctx, &likesTable, tweet, visit)
}

// ScanLikedTweets calls visit with each tweet that likes_by_user has for user, at least once.
func (c *Conn) ScanLikedTweets(ctx context.Context, user uint64, visit func(tweet uint64) error) (Partitions, error) {
	return c.scanBuckets(ctx, &likedTable, user, visit)
}

// SetLikeCount writes a row of like_counts, or deletes it if count is 0.
func (b *Batcher) SetLikeCount(tweet uint64, count int, timestamp uint64) {
	target := partition{table: "like_counts", id: tweet}
	if count == 0 {
		b.add(target, "DELETE FROM like_counts USING TIMESTAMP ? WHERE tweet = ?", timestamp, tweet)
	} else {
		b.add(target, "INSERT INTO like_counts (tweet, likes) VALUES (?, ?) USING TIMESTAMP ?", tweet, count, timestamp)
	}
}

// ScanLikeCounts calls visit with each tweet in like_counts, at least once.
func (c *Conn) ScanLikeCounts(ctx context.Context, visit func(tweet uint64) error) error {
	var tweet uint64
	return c.scan(ctx, overTable("tweet", "like_counts", "tweet"), []any{&tweet}, func() error { return visit(tweet) })
}

func likesPartition(tweet, user uint64) partition {
	return partition{table: "likes", id: tweet, bucket: getBucket(user)}
}

func likedPartition(user, tweet uint64) partition {
	return partition{table: "likes_by_user", id: user, bucket: getBucket(tweet)}
}
