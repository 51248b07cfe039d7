package bench

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync"

	"tlcache/internal/ctl/rawclient"
)

const (
	timelineCap      = 800
	meanFollowers    = 70 // Twitter's mean deliveries per post in 2012
	tweetBytes       = 100
	packedEntryBytes = 28
	listEntryBytes   = 20 // id, author and flags: the minimum that Redis must store
)

// newSeededRand returns a deterministic generator, so that every server gets the same data.
func newSeededRand(stream int) *rand.Rand { return rand.New(rand.NewPCG(0, uint64(stream))) }

// permuteIndex is a permutation of [0, 2^32) that maps consecutive inputs to distant outputs.
func permuteIndex(n int) int { return int(uint32(n) * 2654435761) }

// getSnowflakeID returns the id of tweet n on a service with six posts per millisecond and
// about 1,000 machines: 41 bits of time, 10 of machine and 12 of sequence. Ids increase with
// n.
func getSnowflakeID(n int) uint64 {
	const (
		firstMilli = 450_000_000_000
		perMilli   = 6
		machines   = 1024 / perMilli
	)
	hash := permuteIndex(n) >> 8
	machine := n%perMilli*machines + hash%machines
	return uint64(firstMilli+n/perMilli)<<22 | uint64(machine)<<12 | uint64(hash>>22)
}

// getTextCorpus returns the random text that tweets are sliced from. A single repeated text
// would compress unrealistically well.
var getTextCorpus = sync.OnceValue(func() []byte {
	const alphabet = "    eeettaaooiinnsshrdlcumwfgypbvk"
	rng := newSeededRand(0)
	text := make([]byte, 1<<20)
	for i := range text {
		text[i] = alphabet[rng.IntN(len(alphabet))]
	}
	return text
})

func getTweetText(n int) []byte {
	text := getTextCorpus()
	return text[permuteIndex(n)%(len(text)-tweetBytes):][:tweetBytes]
}

func encodeListEntry(id, author uint64) (entry [listEntryBytes]byte) {
	binary.BigEndian.PutUint64(entry[0:], id)
	binary.BigEndian.PutUint64(entry[8:], author)
	return entry
}

// addPushAndTrim adds the two commands of a capped push to a Redis list.
func addPushAndTrim(b *rawclient.Batch, lists keyRange, list int, entry [listEntryBytes]byte) {
	lists.startCommand(b, "LPUSH", list).AddBytes(entry[:]).EndCommand()
	lists.startCommand(b, "LTRIM", list).AddString("0").AddUint(timelineCap - 1).EndCommand()
}

// postTweets posts count tweets, by users [0, authors) in round-robin order, and appends their
// ids to s.tweetIDs.
func (s *sandbox) postTweets(ctx context.Context, count, authors int) error {
	return s.runPipeline(ctx, count, func(b *rawclient.Batch, n int) {
		b.StartCommand("TWEET.POST").AddUint(s.getUserID(n % authors)).AddBytes(getTweetText(n)).EndCommand()
	}, s.recordPostReply)
}

// makeResident reads each timeline, which loads its whole window into memory.
func (s *sandbox) makeResident(ctx context.Context, timelines keyRange, check replyCheck) error {
	return s.runPipeline(ctx, timelines.count, func(b *rawclient.Batch, n int) {
		timelines.startCommand(b, "TL.RANGE", n).AddString("COUNT").AddUint(1).AddString("PACKED").EndCommand()
	}, check)
}
