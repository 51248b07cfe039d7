package bench

import (
	"context"
	"iter"

	"tlcache/internal/ctl/rawclient"
)

const followsPerTimeline = 100

// A dataset is a set of home timelines of equal length. Each follows followsPerTimeline
// authors. Authors post in round-robin order, so tweet n is by author n % authorCount.
type dataset struct {
	sandbox     *sandbox
	timelines   keyRange
	authorCount int
	length      int // entries in each timeline
}

func newDataset(sb *sandbox, timelines, length int) dataset {
	count := sb.scaleCount(timelines)
	return dataset{
		sandbox:     sb,
		timelines:   sb.reserveTimelines(count),
		authorCount: max(1, count/followsPerTimeline) * followsPerTimeline,
		length:      length,
	}
}

func (d dataset) countTweets() int { return d.authorCount * d.length / followsPerTimeline }

func (d dataset) getAuthorID(tweet int) uint64 { return d.sandbox.getUserID(tweet % d.authorCount) }

func (d dataset) countEntries() int { return d.timelines.count * d.length }

func (d dataset) encodeEntry(tweet int) [listEntryBytes]byte {
	return encodeListEntry(getSnowflakeID(tweet), d.getAuthorID(tweet))
}

// getFollows returns the authors that timeline follows, in ascending order. They are distinct
// because each is sampled from a separate range of authors.
func (d dataset) getFollows(timeline int) (authors [followsPerTimeline]int) {
	rng, rangeSize := newSeededRand(timeline), d.authorCount/followsPerTimeline
	for i := range authors {
		authors[i] = i*rangeSize + rng.IntN(rangeSize)
	}
	return authors
}

// iterateNewest yields the last count tweets of a timeline, oldest first.
func (d dataset) iterateNewest(timeline, count int) iter.Seq[int] {
	return func(yield func(int) bool) {
		follows := d.getFollows(timeline)
		for i := d.length - count; i < d.length; i++ {
			if !yield(i/followsPerTimeline*d.authorCount + follows[i%followsPerTimeline]) {
				return
			}
		}
	}
}

// loadTimelines loads the follows and tweets into tlcache, and makes every timeline resident.
func (d dataset) loadTimelines(ctx context.Context) error {
	err := d.sandbox.runPipeline(ctx, d.timelines.count, func(b *rawclient.Batch, timeline int) {
		d.timelines.startCommand(b, "TL.FOLLOW", timeline)
		for _, author := range d.getFollows(timeline) {
			b.AddUint(d.sandbox.getUserID(author))
		}
		b.EndCommand()
	}, expectInt(followsPerTimeline))
	if err != nil {
		return err
	}
	if err := d.sandbox.postTweets(ctx, d.countTweets(), d.authorCount); err != nil {
		return err
	}
	if err := d.sandbox.waitForFanout(); err != nil {
		return err
	}
	return d.sandbox.makeResident(ctx, d.timelines, expectPackedPage(1))
}

// loadLists loads each timeline into Redis as a list, without follows or tweets.
func (d dataset) loadLists(ctx context.Context) error {
	return d.sandbox.loadOnce(ctx, d.timelines, func(b *rawclient.Batch, timeline int) {
		d.timelines.startCommand(b, "LPUSH", timeline)
		for tweet := range d.iterateNewest(timeline, d.length) {
			entry := d.encodeEntry(tweet)
			b.AddBytes(entry[:])
		}
		b.EndCommand()
	}, expectInt(d.length))
}
