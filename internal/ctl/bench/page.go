package bench

import (
	"context"

	"tlcache/internal/ctl/rawclient"
)

// defaultPageSize is the size of a page without the COUNT option.
const defaultPageSize = 20

// A pageFormat is a reply format of TL.RANGE.
type pageFormat struct {
	endCommand func(b *rawclient.Batch) // adds the format's option and ends the command
	newCheck   func(rows int) replyCheck
}

var (
	rowFormat    = pageFormat{(*rawclient.Batch).EndCommand, expectPage}
	packedFormat = pageFormat{func(b *rawclient.Batch) { b.AddString("PACKED").EndCommand() }, expectPackedPage}
)

// A pageSpec describes a workload that reads one page from randomly chosen timelines.
type pageSpec struct {
	timelines, length int // of the dataset
	skip, size        int // the page's offset and size, in entries
	depth             int
}

func newFirstPageSpec(size, depth int) pageSpec {
	return pageSpec{timelines: 20_000, length: 200, size: size, depth: depth}
}

// newDeepPageSpec returns a workload that reads a page at offset skip from timelines of
// skip+100 entries.
func newDeepPageSpec(skip, depth int) pageSpec {
	return pageSpec{timelines: 5_000, length: skip + 100, skip: skip, size: defaultPageSize, depth: depth}
}

func (p pageSpec) newDataset(sb *sandbox) dataset { return newDataset(sb, p.timelines, p.length) }

func (p pageSpec) newRound(data dataset, check replyCheck, request func(b *rawclient.Batch, timeline int)) roundFunc {
	return data.sandbox.newRound(closedLoop{depth: p.depth, send: newReplaySender(data.timelines.count, request), receive: receiveOneUnit(check)})
}

// startTLRange starts the command that reads a page from tlcache.
func (p pageSpec) startTLRange(b *rawclient.Batch, data dataset, timeline int) *rawclient.Batch {
	data.timelines.startCommand(b, "TL.RANGE", timeline).AddString("COUNT").AddUint(uint64(p.size))
	for lastSkipped := range data.iterateNewest(timeline, p.skip) {
		return b.AddString("MAXID").AddUint(data.sandbox.tweetIDs[lastSkipped])
	}
	return b
}

// addLRange adds the command that reads a page from a Redis list.
func (p pageSpec) addLRange(b *rawclient.Batch, data dataset, timeline int) {
	data.timelines.startCommand(b, "LRANGE", timeline).AddUint(uint64(p.skip)).AddUint(uint64(p.skip + p.size - 1)).EndCommand()
}

// newTimelineSetup returns the tlcache variant for format.
func (p pageSpec) newTimelineSetup(format pageFormat) setupFunc {
	return func(ctx context.Context, sb *sandbox) (roundFunc, error) {
		data := p.newDataset(sb)
		if err := data.loadTimelines(ctx); err != nil {
			return nil, err
		}
		return p.newRound(data, format.newCheck(p.size), func(b *rawclient.Batch, timeline int) {
			format.endCommand(p.startTLRange(b, data, timeline))
		}), nil
	}
}

func (p pageSpec) setUpLRange(ctx context.Context, sb *sandbox) (roundFunc, error) {
	data := p.newDataset(sb)
	return p.newRound(data, expectPage(p.size), func(b *rawclient.Batch, timeline int) {
		p.addLRange(b, data, timeline)
	}), data.loadLists(ctx)
}

// setUpGetRange stores each timeline as one string of entries, newest last, so that reading a
// page is one copy. Such a timeline supports only appends and full rewrites.
func (p pageSpec) setUpGetRange(ctx context.Context, sb *sandbox) (roundFunc, error) {
	data := p.newDataset(sb)
	blobs := sb.reserveKeys("s", data.timelines.count)
	var blob []byte
	err := sb.runPipeline(ctx, blobs.count, func(b *rawclient.Batch, timeline int) {
		blob = blob[:0]
		for tweet := range data.iterateNewest(timeline, data.length) {
			entry := data.encodeEntry(tweet)
			blob = append(blob, entry[:]...)
		}
		blobs.startCommand(b, "SET", timeline).AddBytes(blob).EndCommand()
	}, expectSuccess(1))

	size, end := p.size*listEntryBytes, (data.length-p.skip)*listEntryBytes
	return p.newRound(data, expectBulkSize(size), func(b *rawclient.Batch, timeline int) {
		blobs.startCommand(b, "GETRANGE", timeline).AddUint(uint64(end - size)).AddUint(uint64(end - 1)).EndCommand()
	}), err
}

// setUpXRevRange stores each timeline as a stream with the fields of a default row, in their
// shortest encoding: the tweet id is the stream id, and an entry that is not a retweet omits
// that field.
func (p pageSpec) setUpXRevRange(ctx context.Context, sb *sandbox) (roundFunc, error) {
	data := p.newDataset(sb)
	streams := sb.reserveKeys("x", data.timelines.count)
	err := sb.runPipeline(ctx, streams.count, func(b *rawclient.Batch, timeline int) {
		for tweet := range data.iterateNewest(timeline, data.length) {
			streams.startCommand(b, "XADD", timeline).AddUint(getSnowflakeID(tweet)).
				AddString("a").AddUint(data.getAuthorID(tweet)).AddString("f").AddUint(0).EndCommand()
		}
	}, expectSuccess(data.length))
	return p.newRound(data, expectPage(p.size), func(b *rawclient.Batch, timeline int) {
		streams.startCommand(b, "XREVRANGE", timeline).AddString("+").AddString("-").AddString("COUNT").AddUint(uint64(p.size)).EndCommand()
	}), err
}

// setUpFieldList stores a row's id, author and flags as three list elements. The ids have a
// letter prefix, because Redis would otherwise store them as integers and format them on every
// read.
func (p pageSpec) setUpFieldList(ctx context.Context, sb *sandbox) (roundFunc, error) {
	const fields = 3
	data := p.newDataset(sb)
	lists := sb.reserveKeys("f", data.timelines.count)
	err := sb.runPipeline(ctx, lists.count, func(b *rawclient.Batch, timeline int) {
		lists.startCommand(b, "LPUSH", timeline)
		for tweet := range data.iterateNewest(timeline, data.length) {
			b.AddUint(0).AddKey("u", data.getAuthorID(tweet)).AddKey("t", getSnowflakeID(tweet))
		}
		b.EndCommand()
	}, expectInt(fields*data.length))
	return p.newRound(data, expectPage(fields*p.size), func(b *rawclient.Batch, timeline int) {
		lists.startCommand(b, "LRANGE", timeline).AddUint(0).AddUint(uint64(fields*p.size - 1)).EndCommand()
	}), err
}
