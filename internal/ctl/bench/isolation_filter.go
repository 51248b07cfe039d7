package bench

import (
	"context"
	"time"

	"tlcache/internal/ctl/rawclient"
)

// The cases in this file read timelines whose pages omit most tweets of their sources.

const (
	filterFollows = 5_000
	filterTweets  = 2_000_000

	botTweets     = 100_000
	botReaders    = 1_000
	mutedTweets   = 4_000_000
	mutingReaders = 3
	replyTweets   = 1_000_000
	replyReaders  = 100

	// Each reader follows two users. friendUser has the oldest friendTweets tweets, and botUser
	// has the others.
	friendUser   = 0
	botUser      = 1
	friendTweets = 100
)

func loadFilterData(ctx context.Context, sb *sandbox) error {
	return sb.postNumberedTweets(ctx, sb.scaleTweetCount(filterTweets), sb.scaleCount(filterFollows))
}

// A filteredRead adds a read of timeline n whose filter matches no tweet, and returns the check
// of its replies.
type filteredRead func(b *rawclient.Batch, timelines keyRange, n int) replyCheck

func addFilteredRange(b *rawclient.Batch, timelines keyRange, n int) replyCheck {
	timelines.startCommand(b, "TL.RANGE", n).AddString("WITHFLAGS").AddUint(1).EndCommand()
	return expectPage(0)
}

func addFilteredLen(b *rawclient.Batch, timelines keyRange, n int) replyCheck {
	timelines.startCommand(b, "TL.LEN", n).AddString("WITHFLAGS").AddUint(1).EndCommand()
	return expectInt(0)
}

func addFilteredExec(b *rawclient.Batch, timelines keyRange, n int) replyCheck {
	b.StartCommand("MULTI").EndCommand()
	check := addFilteredRange(b, timelines, n)
	b.StartCommand("EXEC").EndCommand()
	return expectSequence(expectSuccess(2), expectArray(1, check))
}

// newFilterSetup returns a case in which each of clientCount clients sends one read. Each has its
// own timeline under keyName, so that no read uses what the server cached for another.
func newFilterSetup(keyName string, clientCount int, addRead filteredRead) caseSetupFunc {
	return func(ctx context.Context, sb *sandbox) (loadFunc, error) {
		timelines := sb.reserveKeys(keyName, clientCount)
		if err := sb.followAuthors(ctx, timelines, sb.scaleCount(filterFollows)); err != nil {
			return nil, err
		}
		if err := sb.makeResident(ctx, timelines, expectPackedPage(1)); err != nil {
			return nil, err
		}
		conns, err := sb.server.dialClients(ctx, clientCount)
		return func(run *caseRun) error {
			return run.runClients(ctx, conns, func(conn *rawclient.Conn, index int) error {
				var request rawclient.Batch
				check := addRead(&request, timelines, index)
				return run.measureRequest(conn, &request, check)
			})
		}, err
	}
}

// loadFriendAndBot posts the tweets of friendUser and then botTweetCount of botUser, and makes
// readers follow both. If asReplies is set, each tweet of botUser replies to a different user.
func loadFriendAndBot(ctx context.Context, sb *sandbox, readers keyRange, botTweetCount int, asReplies bool) error {
	err := sb.runPipeline(ctx, friendTweets+botTweetCount, func(b *rawclient.Batch, tweet int) {
		if tweet < friendTweets {
			startNumberedPost(b, tweet, sb.getUserID(friendUser)).EndCommand()
			return
		}
		startNumberedPost(b, tweet, sb.getUserID(botUser))
		if asReplies { // the id of the parent is not one of getSnowflakeID's
			b.AddString("REPLYTO").AddUint(uint64(tweet)).AddUint(sb.getUserID(tweet))
		}
		b.EndCommand()
	}, expectSuccess(1))
	if err != nil {
		return err
	}
	return sb.followAuthors(ctx, readers, 2)
}

func muteBot(ctx context.Context, sb *sandbox, readers keyRange) error {
	return sb.runPipeline(ctx, readers.count, func(b *rawclient.Batch, reader int) {
		readers.startCommand(b, "TL.MUTE", reader).AddUint(sb.getUserID(botUser)).EndCommand()
	}, expectInt(1))
}

func loadMutedData(ctx context.Context, sb *sandbox) error {
	readers := sb.reserveTimelines(mutingReaders)
	if err := loadFriendAndBot(ctx, sb, readers, sb.scaleCount(mutedTweets), false); err != nil {
		return err
	}
	return muteBot(ctx, sb, readers)
}

func loadReplyData(ctx context.Context, sb *sandbox) error {
	return loadFriendAndBot(ctx, sb, sb.reserveTimelines(replyReaders), sb.scaleCount(replyTweets), true)
}

// newFirstReadSetup returns a case that reads each of readerCount timelines once, one at a time.
// Each page must hold only tweets of friendUser.
func newFirstReadSetup(readerCount int) caseSetupFunc {
	return func(_ context.Context, sb *sandbox) (loadFunc, error) {
		readers, check := sb.reserveTimelines(readerCount), expectNumberedPage(friendTweets)
		return func(run *caseRun) error {
			var request rawclient.Batch
			for reader := range readers.count {
				readers.startCommand(&request, "TL.RANGE", reader).EndCommand()
				if err := run.measureRequest(sb.server.conn, &request, check); err != nil {
					return err
				}
			}
			return nil
		}, nil
	}
}

// newBotSetup returns a case that measures the page rate before and after command removes the
// tweets of botUser from every reader's timeline.
func newBotSetup(command string) caseSetupFunc {
	return func(ctx context.Context, sb *sandbox) (loadFunc, error) {
		readers, tweetCount := sb.reserveTimelines(sb.scaleCount(botReaders)), sb.scaleTweetCount(botTweets)
		if err := loadFriendAndBot(ctx, sb, readers, tweetCount, false); err != nil {
			return nil, err
		}
		if err := sb.server.forceCheckpoint(ctx); err != nil {
			return nil, err
		}
		removeBot := func() error {
			if command == "TL.MUTE" {
				return muteBot(ctx, sb, readers)
			}
			return sb.runPipeline(ctx, 1, func(b *rawclient.Batch, _ int) {
				b.StartCommand(command).AddUint(sb.getUserID(botUser)).EndCommand()
			}, expectInt(1))
		}
		return func(run *caseRun) (err error) {
			rates := &run.result.PagesPerSecond
			if rates.Before, _, err = measurePageRate(sb, run, readers, expectNumberedPage(friendTweets+tweetCount)); err != nil {
				return err
			}
			if err := removeBot(); err != nil {
				return err
			}
			rates.After, rates.FirstReads, err = measurePageRate(sb, run, readers, expectNumberedPage(friendTweets))
			return err
		}, sb.makeResident(ctx, readers, expectPackedPage(1))
	}
}

// measurePageRate reads all of readers in whole passes, until cfg.Duration has elapsed. It returns
// the pages per second of all passes and of the first. A TIMEOUT reply does not count as a page.
func measurePageRate(sb *sandbox, run *caseRun, readers keyRange, check replyCheck) (overall, firstPass float64, err error) {
	const pipelineDepth = 32
	var batch rawclient.Batch
	start, pageCount := time.Now(), 0
	for pass := 0; pass == 0 || time.Since(start) < sb.cfg.Duration; pass++ {
		for from := 0; from < readers.count; from += pipelineDepth {
			to := min(from+pipelineDepth, readers.count)
			for reader := from; reader < to; reader++ {
				readers.startCommand(&batch, "TL.RANGE", reader).EndCommand()
			}
			if err := sb.server.conn.SendBatch(&batch); err != nil {
				return 0, 0, err
			}
			for range to - from {
				switch err := check(sb.server.conn); {
				case err == nil:
					pageCount++
				case hasErrorCode(err, "TIMEOUT"):
					run.result.Timeouts++
				default:
					return 0, 0, err
				}
			}
		}
		overall = float64(pageCount) / time.Since(start).Seconds()
		if pass == 0 {
			firstPass = overall
		}
	}
	return overall, firstPass, nil
}
