package bench

import (
	"context"

	"tlcache/internal/ctl/rawclient"
	"tlcache/internal/util/sleep"
)

func listIsolationGroups() []isolationGroup {
	return []isolationGroup{
		{cases: []IsolationCase{{Name: "idle", Title: "No load", setUp: setUpIdle}}},
		{loadData: loadFilterData, cases: []IsolationCase{
			{Name: "filter-range", Title: "TL.RANGE whose filter matches none of 2,000,000 tweets from 5,000 follows", setUp: newFilterSetup("range", 1, addFilteredRange)},
			{Name: "filter-len", Title: "TL.LEN with that filter", setUp: newFilterSetup("len", 1, addFilteredLen)},
			{Name: "filter-exec", Title: "That TL.RANGE in a read-only EXEC", setUp: newFilterSetup("exec", 1, addFilteredExec)},
			{Name: "filter-clients", Title: "That TL.RANGE from 8 clients", setUp: newFilterSetup("clients", 8, addFilteredRange)},
		}},
		{loadData: loadLargeTimeline, cases: []IsolationCase{
			{Name: "restart-page", Title: "First page of 250,000 follows, after a restart", restart: true, setUp: setUpLargePage},
			{Name: "restart-drop", Title: "TL.DROP of 250,000 follows, after a restart", restart: true, setUp: newDeletionSetup("TL.DROP")},
		}},
		{loadData: loadLargeHash, cases: []IsolationCase{
			{Name: "restart-hgetall", Title: "HGETALL of 2,000,000 fields, after a restart", restart: true, setUp: setUpHGetAll},
			{Name: "restart-del", Title: "DEL of 2,000,000 fields, after a restart", restart: true, setUp: newDeletionSetup("DEL")},
		}},
		{loadData: loadManyTimelines, cases: []IsolationCase{
			{Name: "restart-scan", Title: "SCAN COUNT 100000 of 1,000,000 keys, after a restart", restart: true, setUp: setUpScan},
			{Name: "restart-mpush", Title: "TL.MPUSH to 1,000,000 timelines, after a restart", restart: true, setUp: setUpMPush},
		}},
		{cases: []IsolationCase{{Name: "bot-hide", Title: "USER.HIDE of a bot with 100,000 tweets and 1,000 readers", setUp: newBotSetup("USER.HIDE")}}},
		{cases: []IsolationCase{{Name: "bot-del", Title: "USER.DEL of that bot", setUp: newBotSetup("USER.DEL")}}},
		{cases: []IsolationCase{{Name: "bot-mute", Title: "TL.MUTE of that bot by every reader", setUp: newBotSetup("TL.MUTE")}}},
		{loadData: loadMutedData, cases: []IsolationCase{
			{Name: "muted", Title: "First page behind 4,000,000 muted tweets", setUp: newFirstReadSetup(mutingReaders)},
		}},
		{loadData: loadReplyData, cases: []IsolationCase{
			{Name: "replies", Title: "First page behind 1,000,000 replies to other users", setUp: newFirstReadSetup(replyReaders)},
		}},
		{cases: []IsolationCase{
			{Name: "subscribers", Title: "300 pipelined posts to 5,000 subscribers, at --maxmemory 512mb", restart: true, maxMemory: "512mb", setUp: setUpSubscribers},
		}},
		{loadData: loadColdTimelines, cases: []IsolationCase{
			{Name: "cold-clients", Title: "1,500 clients reading 30,000 cold timelines, at --maxmemory 128mb", restart: true, maxMemory: "128mb", setUp: setUpColdClients},
		}},
	}
}

func setUpIdle(ctx context.Context, sb *sandbox) (loadFunc, error) {
	return func(*caseRun) error { return sleep.For(ctx, sb.cfg.Duration) }, nil
}

// startNumberedPost starts a TWEET.POST whose id is getSnowflakeID(tweet). Its text is short,
// because no case reads it and loading is faster.
func startNumberedPost(b *rawclient.Batch, tweet int, authorID uint64) *rawclient.Batch {
	const textBytes = 8
	return b.StartCommand("TWEET.POST").AddUint(authorID).AddBytes(getTweetText(tweet)[:textBytes]).AddString("ID").AddUint(getSnowflakeID(tweet))
}

// postNumberedTweets posts tweets [0, count), by users [0, authorCount) in round-robin order.
func (s *sandbox) postNumberedTweets(ctx context.Context, count, authorCount int) error {
	return s.runPipeline(ctx, count, func(b *rawclient.Batch, tweet int) {
		startNumberedPost(b, tweet, s.getUserID(tweet%authorCount)).EndCommand()
	}, expectSuccess(1))
}

// followAuthors makes each of timelines follow users [0, authorCount).
func (s *sandbox) followAuthors(ctx context.Context, timelines keyRange, authorCount int) error {
	commandCount := countCommands(authorCount) // for each timeline
	return s.runPipeline(ctx, timelines.count*commandCount, func(b *rawclient.Batch, step int) {
		timelines.startCommand(b, "TL.FOLLOW", step/commandCount)
		from := step % commandCount * keysPerCommand
		for author := from; author < min(from+keysPerCommand, authorCount); author++ {
			b.AddUint(s.getUserID(author))
		}
		b.EndCommand()
	}, expectSuccess(1))
}

// scaleTweetCount is scaleCount with a minimum of one full page.
func (s *sandbox) scaleTweetCount(n int) int { return max(defaultPageSize, s.scaleCount(n)) }

// expectNumberedPage accepts a default page of the tweets that precede tweet number end.
func expectNumberedPage(end int) replyCheck {
	ids := make([]uint64, defaultPageSize)
	for row := range ids {
		ids[row] = getSnowflakeID(end - 1 - row)
	}
	return expectPageIDs(ids)
}
