package archiver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tlcache/durable/archive"
)

// A deletion record has only the id of a tweet or user, so erasure finds the dependent
// rows by reading the tables. A row that refers to other rows is deleted after them, so
// that a retry of an interrupted erasure finds the remaining rows.

// A deletion is the id of a deleted tweet or user, and the log position of its record.
type deletion struct{ id, position uint64 }

// eraseTweets deletes tweets with their listings and likes. If keepAuthorListings is set,
// the caller deletes the listings under each tweet's author.
func (p *projection) eraseTweets(deleted []deletion, keepAuthorListings bool) error {
	type erasure struct {
		deletion
		likes archive.Partitions
	}
	erasures := make([]*erasure, len(deleted))
	for i, tweet := range deleted {
		erasures[i] = &erasure{deletion: tweet}
	}
	err := archive.RunInParallel(p.ctx, erasures, func(ctx context.Context, tweet *erasure) (err error) {
		if err := p.deleteListings(ctx, tweet.deletion, keepAuthorListings); err != nil {
			return err
		}
		tweet.likes, err = p.conn.ScanLikers(ctx, tweet.id, func(user uint64) error {
			p.batcher.DeleteLikedTweet(user, tweet.id, tweet.position)
			return p.batcher.Err()
		})
		return err
	})
	if err := errors.Join(err, p.batcher.Flush()); err != nil {
		return fmt.Errorf("erase tweets: %w", err)
	}
	for _, tweet := range erasures {
		p.batcher.DeletePartitions(tweet.likes, tweet.position)
		p.batcher.SetLikeCount(tweet.id, 0, p.end)
		p.batcher.DeleteTweet(tweet.id, tweet.position)
	}
	return p.batcher.Flush()
}

func (p *projection) deleteListings(ctx context.Context, tweet deletion, keepAuthorListing bool) error {
	author, sources, err := p.conn.ReadTweetSources(ctx, tweet.id)
	if err != nil || len(sources) == 0 {
		return err
	}
	authorSource := formatAuthorSource(author)
	if !slices.Contains(sources, authorSource) {
		authorSource = formatRestrictedSource(author)
		sources = append(sources, authorSource)
	}
	for _, source := range sources {
		if source != authorSource || !keepAuthorListing {
			p.batcher.DeleteListing(source, tweet.id, tweet.position)
		}
	}
	return nil
}

// eraseUser deletes a user's tweets and likes.
func (p *projection) eraseUser(user deletion) error {
	for _, source := range []string{formatAuthorSource(user.id), formatRestrictedSource(user.id)} {
		if err := eraseIndex(p, p.conn.ScanListings, source, user.position, func(ids []uint64) error {
			posted := make([]deletion, len(ids))
			for i, id := range ids {
				posted[i] = deletion{id, user.position}
			}
			return p.eraseTweets(posted, true)
		}); err != nil {
			return fmt.Errorf("erase the tweets of user %d: %w", user.id, err)
		}
	}
	if err := eraseIndex(p, p.conn.ScanLikedTweets, user.id, user.position, func(ids []uint64) error {
		for _, id := range ids {
			p.batcher.DeleteLiker(id, user.id, user.position)
			p.invalidateLikeCount(id)
		}
		return p.flush()
	}); err != nil {
		return fmt.Errorf("erase the likes of user %d: %w", user.id, err)
	}
	return nil
}

// A scanFunc visits the ids that a table has under key.
type scanFunc[K any] func(ctx context.Context, key K, visit func(id uint64) error) (archive.Partitions, error)

// eraseIndex calls erase with the ids that scan finds under key, at most idsPerBatch at a
// time, and then deletes the scanned partitions.
func eraseIndex[K any](p *projection, scan scanFunc[K], key K, timestamp uint64, erase func(ids []uint64) error) error {
	var ids []uint64
	partitions, err := scan(p.ctx, key, func(id uint64) (err error) {
		if ids = append(ids, id); len(ids) == idsPerBatch {
			err, ids = erase(ids), ids[:0]
		}
		return err
	})
	if err == nil && len(ids) > 0 {
		err = erase(ids)
	}
	if err != nil {
		return err
	}
	p.batcher.DeletePartitions(partitions, timestamp)
	return p.batcher.Flush()
}
