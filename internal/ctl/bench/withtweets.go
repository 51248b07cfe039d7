package bench

import (
	"context"
	"encoding/binary"
	"slices"

	"tlcache/internal/ctl/rawclient"
)

const likedPerPage = 2

// setUpWithTweets reads each timeline with its owner as the viewer. The viewer has liked the
// newest likedPerPage tweets.
func (p pageSpec) setUpWithTweets(ctx context.Context, sb *sandbox) (roundFunc, error) {
	data := p.newDataset(sb)
	if err := data.loadTimelines(ctx); err != nil {
		return nil, err
	}
	err := sb.runPipeline(ctx, data.timelines.count, func(b *rawclient.Batch, viewer int) {
		for tweet := range data.iterateNewest(viewer, likedPerPage) {
			b.StartCommand("LIKE.ADD").AddUint(sb.tweetIDs[tweet]).AddUint(sb.getUserID(viewer)).EndCommand()
		}
	}, expectSuccess(likedPerPage))

	// A row has six fields, then the text, the like count and the liked flag.
	row := expectArray(9, expectSequence(expectSuccess(6), expectNonNull(3)))
	page := expectArray(p.size, expectSequence(slices.Repeat([]replyCheck{row}, p.size)...))
	return p.newRound(data, page, func(b *rawclient.Batch, viewer int) {
		p.startTLRange(b, data, viewer).AddString("WITHTWEETS").AddString("VIEWER").AddUint(sb.getUserID(viewer)).EndCommand()
	}), err
}

// expectFullColumns accepts n arrays that each have a value for every row of the page.
func (p pageSpec) expectFullColumns(n int) replyCheck {
	return expectSequence(slices.Repeat([]replyCheck{expectArray(p.size, expectNonNull(p.size))}, n)...)
}

// newLookupRound returns a round that reads a page of the list, then each tweet's key in every
// one of columns, then the viewer's likes. A real client would need the list's reply to build
// the other commands. This one knows the ids in advance, which saves Redis a round trip.
func (p pageSpec) newLookupRound(data dataset, liked keyRange, addLikeID func(*rawclient.Batch, int), columns ...keyRange) roundFunc {
	return p.newRound(data, p.expectFullColumns(2+len(columns)), func(b *rawclient.Batch, viewer int) {
		p.addLRange(b, data, viewer)
		for _, keys := range columns {
			b.StartCommand("MGET")
			for tweet := range data.iterateNewest(viewer, p.size) {
				keys.addKey(b, tweet)
			}
			b.EndCommand()
		}
		liked.startCommand(b, "SMISMEMBER", viewer)
		for tweet := range data.iterateNewest(viewer, p.size) {
			addLikeID(b, tweet)
		}
		b.EndCommand()
	})
}

// A like is stored as the tweet's id: in decimal, which Redis encodes as an integer, or as the
// 8 bytes that a script extracts from a list entry.
func addDecimalID(b *rawclient.Batch, tweet int) { b.AddUint(getSnowflakeID(tweet)) }
func addBinaryID(b *rawclient.Batch, tweet int)  { b.AddBytes(appendID(nil, tweet)) }

func appendID(dst []byte, tweet int) []byte {
	return binary.BigEndian.AppendUint64(dst, getSnowflakeID(tweet))
}

// loadLikeSets loads the lists and each viewer's set of liked tweets into Redis.
func (d dataset) loadLikeSets(ctx context.Context, name string, id func(*rawclient.Batch, int)) (keyRange, error) {
	liked := d.sandbox.reserveKeys(name, d.timelines.count)
	if err := d.loadLists(ctx); err != nil {
		return liked, err
	}
	return liked, d.sandbox.runPipeline(ctx, liked.count, func(b *rawclient.Batch, viewer int) {
		liked.startCommand(b, "SADD", viewer)
		for tweet := range d.iterateNewest(viewer, likedPerPage) {
			id(b, tweet)
		}
		b.EndCommand()
	}, expectSuccess(1))
}

// loadStrings stores one Redis string for each tweet.
func (d dataset) loadStrings(ctx context.Context, keys keyRange, value func(tweet int) []byte) error {
	return d.sandbox.runPipeline(ctx, keys.count, func(b *rawclient.Batch, tweet int) {
		keys.startCommand(b, "SET", tweet).AddBytes(value(tweet)).EndCommand()
	}, expectSuccess(1))
}

// encodeTextWithLikeCount returns a tweet's text prefixed with a 4-byte like count, which
// BITFIELD can increment.
func encodeTextWithLikeCount(tweet int) []byte {
	return append(make([]byte, 4), getTweetText(tweet)...)
}

// setUpTwoMGets stores texts and like counts in separate keys.
func (p pageSpec) setUpTwoMGets(ctx context.Context, sb *sandbox) (roundFunc, error) {
	data := p.newDataset(sb)
	texts, counts := sb.reserveKeys("t", data.countTweets()), sb.reserveKeys("c", data.countTweets())
	if err := data.loadStrings(ctx, texts, getTweetText); err != nil {
		return nil, err
	}
	if err := data.loadStrings(ctx, counts, func(int) []byte { return []byte("1") }); err != nil {
		return nil, err
	}
	liked, err := data.loadLikeSets(ctx, "l", addDecimalID)
	return p.newLookupRound(data, liked, addDecimalID, texts, counts), err
}

// setUpOneMGet stores a tweet's text and like count in one key.
func (p pageSpec) setUpOneMGet(ctx context.Context, sb *sandbox) (roundFunc, error) {
	data := p.newDataset(sb)
	tweets := sb.reserveKeys("r", data.countTweets())
	if err := data.loadStrings(ctx, tweets, encodeTextWithLikeCount); err != nil {
		return nil, err
	}
	liked, err := data.loadLikeSets(ctx, "l", addDecimalID)
	return p.newLookupRound(data, liked, addDecimalID, tweets), err
}

// setUpScriptedPage runs the commands of setUpOneMGet in a script, which reads the ids from
// the list.
func (p pageSpec) setUpScriptedPage(ctx context.Context, sb *sandbox) (roundFunc, error) {
	data := p.newDataset(sb)
	tweets := sb.reserveKeysWithSuffix("i", data.countTweets(), appendID)
	if err := data.loadStrings(ctx, tweets, encodeTextWithLikeCount); err != nil {
		return nil, err
	}
	liked, err := data.loadLikeSets(ctx, "b", addBinaryID)
	if err != nil {
		return nil, err
	}
	page, err := sb.server.loadScript(pageScript)
	return p.newRound(data, expectArray(3, p.expectFullColumns(3)), func(b *rawclient.Batch, viewer int) {
		data.timelines.addKey(page.startCall(b, 2), viewer)
		liked.addKey(b, viewer).AddUint(uint64(p.size - 1)).AddString(tweets.prefix).EndCommand()
	}), err
}
