package bench

import (
	"context"
	"fmt"
	"time"

	"tlcache/internal/ctl/rawclient"
	"tlcache/internal/util/sleep"
)

const (
	memoryUnit      = "entries"
	memoryTimelines = 100_000

	tinyTimelines = 2_000_000
	tinyLength    = 3
)

func setUpResidentWindows(ctx context.Context, sb *sandbox) (roundFunc, error) {
	data := newDataset(sb, memoryTimelines, timelineCap)
	return newResidentMemoryRound(sb, data.countEntries(), func() error { return data.loadTimelines(ctx) })
}

func setUpResidentLists(ctx context.Context, sb *sandbox) (roundFunc, error) {
	data := newDataset(sb, memoryTimelines, timelineCap)
	return newMemoryRound(sb, data.countEntries()), data.loadLists(ctx)
}

// setUpTinyWindows pushes entries that are each unique to one timeline.
func setUpTinyWindows(ctx context.Context, sb *sandbox) (roundFunc, error) {
	timelines := sb.reserveTimelines(sb.scaleCount(tinyTimelines))
	entries := timelines.count * tinyLength
	return newResidentMemoryRound(sb, entries, func() error {
		err := sb.runPipeline(ctx, entries, func(b *rawclient.Batch, n int) {
			id, author := getPushedEntry(sb, n)
			timelines.startCommand(b, "TL.PUSH", n/tinyLength).AddUint(id).AddUint(author).EndCommand()
		}, expectInt(1))
		if err != nil {
			return err
		}
		return sb.makeResident(ctx, timelines, expectPackedPage(1))
	})
}

func setUpTinyLists(ctx context.Context, sb *sandbox) (roundFunc, error) {
	lists := sb.reserveTimelines(sb.scaleCount(tinyTimelines))
	return newMemoryRound(sb, lists.count*tinyLength), sb.runPipeline(ctx, lists.count, func(b *rawclient.Batch, list int) {
		lists.startCommand(b, "LPUSH", list)
		for i := range tinyLength {
			id, author := getPushedEntry(sb, list*tinyLength+i)
			addEntry(b, id, author)
		}
		b.EndCommand()
	}, expectInt(tinyLength))
}

// newMemoryRound returns a round that sleeps for its duration, waits until the server is idle,
// and divides the server's RSS by entries.
func newMemoryRound(sb *sandbox, entries int) roundFunc {
	return func(ctx context.Context, idleTime time.Duration) (Metrics, error) {
		if err := sleep.For(ctx, idleTime); err != nil {
			return Metrics{}, err
		}
		if _, err := sb.server.cpu.readWhenIdle(ctx, loadIdleTimeout); err != nil {
			return Metrics{}, err
		}
		rss, err := sb.server.fetchCounter("used_memory_rss")
		return Metrics{ResidentBytes: float64(rss), BytesPerEntry: float64(rss) / float64(entries)}, err
	}
}

// newResidentMemoryRound calls load to add the entries to tlcache, and returns a memory round
// that also fails if any of them is not resident.
func newResidentMemoryRound(sb *sandbox, entries int, load func() error) (roundFunc, error) {
	const field = "timeline_entries"
	before, err := sb.server.fetchCounter(field)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, idleTime time.Duration) (Metrics, error) {
		metrics, err := newMemoryRound(sb, entries)(ctx, idleTime)
		if err != nil {
			return Metrics{}, err
		}
		after, err := sb.server.fetchCounter(field)
		if err == nil && after-before < entries {
			err = fmt.Errorf("%d of the %d entries are resident: the server needs --timeline-cap %d and enough --maxmemory",
				after-before, entries, timelineCap)
		}
		return metrics, err
	}, load()
}
