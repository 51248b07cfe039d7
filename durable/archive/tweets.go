package archive

import (
	"context"
	"errors"
	"fmt"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// A Tweet is a row of the tweets table, without its hidden column.
type Tweet struct {
	ID, Author uint64
	Text       []byte
	Flags      uint32
	Created    int64    // Unix milliseconds
	Sources    []string // from EncodeName
	RetweetOf  uint64   // 0 for none
	// ReplyTo and ReplyAuthor are stored only if IsReply is set.
	IsReply              bool
	ReplyTo, ReplyAuthor uint64
	PostedDigest         uint64
}

// InsertTweet writes t. It preserves the hidden column, because a tweet can be hidden
// before it is posted.
func (b *Batcher) InsertTweet(t Tweet, timestamp uint64) {
	text, quoted := encodeText(t.Text)
	b.add(tweetPartition(t.ID), `INSERT INTO tweets (id, author, text, text_quoted, flags, created, sources, retweet_of,
		reply_to, reply_author, posted_digest) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) USING TIMESTAMP ?`,
		t.ID, t.Author, text, bindIf(true, quoted), int64(t.Flags), t.Created, t.Sources, bindIf(t.RetweetOf, t.RetweetOf != 0),
		bindIf(t.ReplyTo, t.IsReply), bindIf(t.ReplyAuthor, t.IsReply), int64(t.PostedDigest), timestamp)
}

// SetTweetText replaces a tweet's text.
func (b *Batcher) SetTweetText(id uint64, text []byte, timestamp uint64) {
	encoded, quoted := encodeText(text)
	b.add(tweetPartition(id), "UPDATE tweets USING TIMESTAMP ? SET text = ?, text_quoted = ? WHERE id = ?", timestamp, encoded, quoted, id)
}

// SetTweetHidden sets or deletes a tweet's hidden column.
func (b *Batcher) SetTweetHidden(id uint64, hidden bool, timestamp uint64) {
	if hidden {
		b.add(tweetPartition(id), "UPDATE tweets USING TIMESTAMP ? SET hidden = true WHERE id = ?", timestamp, id)
	} else {
		b.add(tweetPartition(id), "DELETE hidden FROM tweets USING TIMESTAMP ? WHERE id = ?", timestamp, id)
	}
}

// DeleteTweet deletes a row of the tweets table.
func (b *Batcher) DeleteTweet(id, timestamp uint64) {
	b.add(tweetPartition(id), "DELETE FROM tweets USING TIMESTAMP ? WHERE id = ?", timestamp, id)
}

// ReadTweetSources returns a tweet's author and sources. sources is empty if the table
// has no posted tweet with that id.
func (c *Conn) ReadTweetSources(ctx context.Context, id uint64) (author uint64, sources []string, err error) {
	err = c.session.Query("SELECT author, sources FROM tweets WHERE id = ?", id).ScanContext(ctx, &author, &sources)
	if errors.Is(err, gocql.ErrNotFound) {
		err = nil
	}
	return author, sources, err
}

// ScanTweetText calls visit with each posted tweet, at least once.
func (c *Conn) ScanTweetText(ctx context.Context, visit func(id uint64, text []byte, postedDigest uint64) error) error {
	var (
		id      uint64
		encoded string
		quoted  bool
		digest  *int64 // null where an id is hidden but not posted
	)
	all := overTable("id, text, text_quoted, posted_digest", "tweets", "id")
	return c.scan(ctx, all, []any{&id, &encoded, &quoted, &digest}, func() error {
		if digest == nil {
			return nil
		}
		text, err := decodeText(encoded, quoted)
		if err != nil {
			return fmt.Errorf("read the text of tweet %d: %w", id, err)
		}
		return visit(id, []byte(text), uint64(*digest))
	})
}

// InsertListing lists a tweet under source, which is from EncodeName.
func (b *Batcher) InsertListing(source string, id, author, timestamp uint64) {
	b.add(sourcePartition(source, id), "INSERT INTO tweets_by_source (source, bucket, id, author) VALUES (?, ?, ?, ?) USING TIMESTAMP ?",
		source, getBucket(id), id, author, timestamp)
}

// DeleteListing deletes a row of tweets_by_source.
func (b *Batcher) DeleteListing(source string, id, timestamp uint64) {
	b.add(sourcePartition(source, id), "DELETE FROM tweets_by_source USING TIMESTAMP ? WHERE source = ? AND bucket = ? AND id = ?",
		timestamp, source, getBucket(id), id)
}

// ScanListings calls visit with each tweet that is listed under source, at least once.
func (c *Conn) ScanListings(ctx context.Context, source string, visit func(id uint64) error) (Partitions, error) {
	return c.scanBuckets(ctx, &listingsTable, source, visit)
}

// SetUserHidden inserts or deletes a row of hidden_users.
func (b *Batcher) SetUserHidden(user uint64, hidden bool, timestamp uint64) {
	target := partition{table: "hidden_users", id: user}
	if hidden {
		b.add(target, "INSERT INTO hidden_users (user) VALUES (?) USING TIMESTAMP ?", user, timestamp)
	} else {
		b.add(target, "DELETE FROM hidden_users USING TIMESTAMP ? WHERE user = ?", timestamp, user)
	}
}

func tweetPartition(id uint64) partition { return partition{table: "tweets", id: id} }

func sourcePartition(source string, id uint64) partition {
	return partition{table: "tweets_by_source", name: source, bucket: getBucket(id)}
}
