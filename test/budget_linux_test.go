//go:build !race

package test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
)

var budgetMiB = flag.Uint64("budget", 96, "the --maxmemory, in MiB, of TestTenTimesTheMemoryBudget")

// The daemon stores ten times --maxmemory in tweets, pushed entries, follows and likes, and
// must read them back correctly.
func TestTenTimesTheMemoryBudget(t *testing.T) {
	testenv.SkipUnlessFull(t)
	t.Parallel()
	const (
		textBytes, pushedEach, pushedTogether = 2000, 800, 100
		tweetsEach, followsEach               = 100, 20
	)
	budget := *budgetMiB << 20
	authors := budget * 8 / textBytes / tweetsEach
	tweets, homes := authors*tweetsEach, authors*4
	lists := budget * 2 / (28 * pushedEach) / pushedTogether * pushedTogether
	followed := func(home uint64) (sources []uint64) {
		for i := range uint64(followsEach) {
			sources = append(sources, (home*31+i*(authors/followsEach))%authors)
		}
		return sources
	}
	text := func(id uint64) string { return makeRandomText(id, textBytes) }

	s := startDaemonProcess(t, t.TempDir(), "--maxmemory", fmt.Sprint(budget))
	runInPipelines := func(n uint64, request func(i uint64) command, check func(i uint64, reply any)) {
		t.Helper()
		for first := uint64(0); first < n; first += 50 {
			var requests []command
			for i := first; i < min(first+50, n); i++ {
				requests = append(requests, request(i))
			}
			for i, reply := range s.mustPipeline(requests) {
				if check != nil {
					check(first+uint64(i), reply)
				}
			}
		}
	}
	runInPipelines(homes, func(i uint64) command { return cmd("TL.FOLLOW", fmt.Sprint("home:", i), followed(i)) }, nil)
	runInPipelines(homes, func(i uint64) command { return cmdf("TL.LEN home:%d", i) }, nil)
	runInPipelines(tweets, func(id uint64) command { return cmd("TWEET.POST", id%authors, text(id), "ID", id) }, nil)
	runInPipelines(tweets, func(id uint64) command { return cmdf("LIKE.ADD %d 7", id) }, nil)
	runInPipelines(lists/pushedTogether*pushedEach, func(i uint64) command {
		request := cmd("TL.MPUSH", pushedTogether)
		for list := range uint64(pushedTogether) {
			request = append(request, fmt.Sprint("list:", i/pushedEach*pushedTogether+list))
		}
		return append(request, cmd(tweets+i, 1)...)
	}, nil)

	runInPipelines(homes, func(i uint64) command { return cmdf("TL.RANGE home:%d WITHTWEETS VIEWER 7", i) }, func(i uint64, page any) {
		sources := followed(i)
		slices.Sort(sources)
		var expected []any
		for _, author := range slices.Backward(sources) {
			id := tweets - authors + author
			expected = append(expected, []any{fmt.Sprint(id), fmt.Sprint(author), 0, nil, nil, nil, text(id), 1, 1})
		}
		s.compare(cmdf("TL.RANGE home:%d", i), expected, page)
	})
	runInPipelines(tweets/7, func(i uint64) command { return cmdf("TWEET.LIST %d MAXID %d COUNT 1 WITHTWEETS", i*7%authors, i*7+1) },
		func(i uint64, page any) {
			s.compare(cmdf("TWEET.GET %d", i*7), text(i*7), s.asArray(s.asArray(page)[0])[6])
		})
	runInPipelines(lists, func(i uint64) command { return cmdf("TL.RANGE list:%d -1 -1", i) }, func(i uint64, page any) {
		if got, expected := s.parseIDs(page), tweets+i/pushedTogether*pushedEach; !slices.Equal(got, []uint64{expected}) {
			t.Fatalf("list:%d ends with %v, expected %d", i, got, expected)
		}
	})

	t.Logf("%d MiB on disk", s.getInfo("disk_bytes")>>20)
	s.expectPeakWithinBudget()
}

func (s *daemonProcess) expectPeakWithinBudget() {
	s.t.Helper()
	peak, budget := readPeakResidentBytes(s.t, s.getInfo("process_id")), uint64(s.getInfo("maxmemory"))
	s.t.Logf("peak resident memory %d MiB, %d%% of the budget", peak>>20, peak*100/budget)
	if peak > budget*11/10 {
		s.t.Errorf("resident memory reached %d bytes, more than 10%% over --maxmemory %d", peak, budget)
	}
}

// Queued commands, subscriptions and buffers cannot be evicted. Each has a limit, but together
// they exceed the minimum --maxmemory.
func TestWritesGetOOMWhileTheBudgetIsFull(t *testing.T) {
	t.Parallel()
	s := startDaemonProcess(t, t.TempDir(), "--maxmemory", "80mb")
	s.mustDo("TL.PUSH home 1 7")

	consumer := dial(t, s.addr, true)
	isOOM := func(reply any) bool { return isMatch(model.Error("OOM"), reply, false) }
	var requests []command
	for key := range 12_000 {
		requests = append(requests, cmdf("SUBSCRIBE %0400d", key))
	}
	consumer.pipeline(append(append(requests, cmd("MULTI")), slices.Repeat([]command{cmd("ECHO", makeRandomText(1, 4100))}, 5000)...))
	dial(t, s.addr, false).sendIncomplete(cmd("ECHO", makeRandomText(1, 16<<20-100)))
	waitUntil(t, "OOM", func() bool { return isOOM(s.do(cmdf("TL.PUSH home 1 7"))) })
	s.expectIDs([]uint64{1}, "TL.RANGE home")

	consumer.conn.Close()
	waitUntil(t, "a write", func() bool { return !isOOM(s.do(cmdf("TL.PUSH home 2 7"))) })
	s.expectIDs([]uint64{2, 1}, "TL.RANGE home")
}

func readPeakResidentBytes(t testing.TB, pid int) uint64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	found := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if found == nil {
		t.Fatalf("no peak memory for process %d: %v", pid, err)
	}
	kib, _ := strconv.ParseUint(string(found[1]), 10, 64)
	return kib << 10
}
