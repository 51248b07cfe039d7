package archiver

import (
	"slices"
	"strconv"

	"tlcache/durable/archive"
	"tlcache/internal/state"
	"tlcache/internal/state/bloom"
	"tlcache/internal/state/feed"
	"tlcache/internal/state/graph"
	"tlcache/internal/state/hashes"
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/likes"
	"tlcache/internal/state/record"
	"tlcache/internal/state/tweets"
)

// A projector applies r, which ends at position, to the plain tables.
type projector func(p *projection, r *record.Record, position uint64)

// noTable is the projector of a record type that changes no plain table. A restore reads
// such records from the stored log.
func noTable(*projection, *record.Record, uint64) {}

// projectors has an entry for every record type.
var projectors = map[record.Op]projector{
	state.OpFlush: noTable, // writer.project deletes all rows before it applies the later records

	tweets.OpPost:           (*projection).applyPost,
	tweets.OpEdit:           (*projection).applyEdit,
	tweets.OpSetTweetStatus: (*projection).applyTweetStatus,
	tweets.OpSetUserStatus:  (*projection).applyUserStatus,
	feed.OpFollow:           (*projection).applyFollow,
	feed.OpUnfollow:         (*projection).applyUnfollow,
	keyspace.OpDrop:         (*projection).applyDrop,
	likes.OpLike:            (*projection).applyLike,
	likes.OpUnlike:          (*projection).applyUnlike,

	// These reclaim or index the server's own rows. The status record that deleted the tweet
	// or user has already erased its rows in the plain tables.
	tweets.OpEraseTweets:    noTable,
	likes.OpEraseLikes:      noTable,
	likes.OpEraseUserLikes:  noTable,
	likes.OpEraseTweetLikes: noTable,
	likes.OpIndexLikes:      noTable,
	tweets.OpUserUnlinked:   noTable,
	tweets.OpIndexReplies:   noTable,

	keyspace.OpReclaim: noTable, // the Drop record has deleted the follows

	// A timeline that has follows cannot expire.
	keyspace.OpExpire:       noTable,
	keyspace.OpPurgeExpired: noTable,

	keyspace.OpSetClock:  noTable,
	state.OpSetCap:       noTable,
	state.OpConfigure:    noTable,
	tweets.OpAdvanceIDs:  noTable,
	feed.OpPush:          noTable,
	feed.OpRemovePushed:  noTable,
	feed.OpMute:          noTable,
	feed.OpUnmute:        noTable,
	tweets.OpStoreToken:  noTable,
	tweets.OpPurgeTokens: noTable,
	hashes.OpSetField:    noTable,
	hashes.OpDeleteField: noTable,
	bloom.OpCreateFilter: noTable,
	bloom.OpAddToFilter:  noTable,
	bloom.OpLoadFilter:   noTable,
}

func (p *projection) applyPost(r *record.Record, position uint64) {
	p.insertTweet(r, tweets.DigestText(r.Text), position)
}

// insertTweet writes the tweet and the listings of r, a Post record.
func (p *projection) insertTweet(r *record.Record, postedDigest, position uint64) {
	sources := make([]string, len(r.Sources))
	for i, source := range r.Sources {
		sources[i] = archive.EncodeName(source)
	}
	created := r.Time
	if r.Has(record.HasCreated) {
		created = r.Created
	}
	p.batcher.InsertTweet(archive.Tweet{
		ID: r.ID, Author: r.User, Text: r.Text, Flags: r.Flags, Created: created, Sources: sources, RetweetOf: r.RetweetOf,
		IsReply: r.Has(record.IsReply), ReplyTo: r.ReplyTo, ReplyAuthor: r.ReplyAuthor, PostedDigest: postedDigest,
	}, position)

	if !slices.ContainsFunc(r.Sources, func(source []byte) bool { return !graph.IsGroup(source) }) {
		sources = append(sources, formatRestrictedSource(r.User))
	}
	for _, source := range sources {
		p.batcher.InsertListing(source, r.ID, r.User, position)
	}
}

func formatAuthorSource(author uint64) string { return strconv.FormatUint(author, 10) }

// formatRestrictedSource returns the source that lists the tweets that author posted only
// to groups, so that eraseUser can find them. It is not a valid source name in a command.
func formatRestrictedSource(author uint64) string { return "restricted/" + formatAuthorSource(author) }

func (p *projection) applyEdit(r *record.Record, position uint64) {
	p.batcher.SetTweetText(r.ID, r.Text, position)
}

func (p *projection) applyTweetStatus(r *record.Record, position uint64) {
	if status := tweets.Status(r.Count); status == tweets.Deleted {
		p.deletedTweets = append(p.deletedTweets, deletion{r.ID, position})
	} else {
		p.batcher.SetTweetHidden(r.ID, status == tweets.Hidden, position)
	}
}

func (p *projection) applyUserStatus(r *record.Record, position uint64) {
	status := tweets.Status(r.Count)
	p.batcher.SetUserHidden(r.User, status == tweets.Hidden, position)
	if status == tweets.Deleted {
		p.deletedUsers = append(p.deletedUsers, deletion{r.User, position})
	}
}

func (p *projection) applyFollow(r *record.Record, position uint64) {
	p.batcher.InsertFollow(r.Key, r.Name, r.ID, r.Has(record.Bounded), position)
}

func (p *projection) applyUnfollow(r *record.Record, position uint64) {
	p.batcher.DeleteFollow(r.Key, r.Name, position)
}

func (p *projection) applyDrop(r *record.Record, position uint64) {
	p.batcher.DeleteFollows(r.Key, position)
}

func (p *projection) applyLike(r *record.Record, position uint64) {
	p.batcher.InsertLike(r.ID, r.User, position)
	p.invalidateLikeCount(r.ID)
}

func (p *projection) applyUnlike(r *record.Record, position uint64) {
	p.batcher.DeleteLiker(r.ID, r.User, position)
	p.batcher.DeleteLikedTweet(r.User, r.ID, position)
	p.invalidateLikeCount(r.ID)
}
