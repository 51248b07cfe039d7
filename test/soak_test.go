//go:build !race

package test

import (
	"os"
	"slices"
	"testing"
	"time"
)

const (
	soakVariable = "TLCACHE_TEST_SOAK"

	soakUsers         = 2000
	soakWindow        = 20_000 // rounds after which a round's writes are undone
	soakRate          = 400    // rounds per second; a round has 16 commands
	soakIntervalCount = 20     // intervals that are measured and reported
)

// makeSoakRound returns the commands of round n, which remove as much as they add.
func makeSoakRound(rng RNG, n int) []command {
	user, old := n%soakUsers, n-soakWindow
	commands := []command{
		cmd("TWEET.POST", user, makeRandomText(uint64(n), 140), "ID", n),
		cmdf("LIKE.ADD %d %d", n, rng.IntN(soakUsers)),
		cmdf("TL.FOLLOW home:%d %d", user, n/soakUsers*37%soakUsers),
		cmdf("TL.PUSH list:%d %d %d", n%20, n, user),
		cmdf("HINCRBY counts:%d views 1", rng.IntN(soakUsers)),
		cmd("MULTI"),
		cmdf("BF.ADD seen:%d %d", n/100, n),
		cmdf("HSET session:%d at %d", n, n),
		cmdf("EXPIRE session:%d 20", n),
		cmd("EXEC"),
		cmdf("TL.RANGE home:%d WITHTWEETS VIEWER %d", rng.IntN(soakUsers), user),
		cmdf("TL.RANGE home:%d", rng.IntN(soakUsers)),
		cmdf("TL.RANGE list:%d", rng.IntN(20)),
	}
	if old > 0 {
		commands = append(commands,
			cmd("TWEET.DEL", old),
			cmdf("TL.UNFOLLOW home:%d %d", user, old/soakUsers*37%soakUsers),
			cmdf("DEL seen:%d", old/100))
	}
	return commands
}

// Memory and disk usage vary with checkpoints and compactions, so the test compares the peaks
// of the last third with those of the middle third.
func TestSoak(t *testing.T) {
	if os.Getenv(soakVariable) == "" {
		t.Skipf("set %s to a duration, such as 20m", soakVariable)
	}
	duration, err := time.ParseDuration(os.Getenv(soakVariable))
	if err != nil {
		t.Fatal(err)
	}
	s, rng, n := startDaemonProcess(t, t.TempDir(), "--maxmemory", "256mb"), newRNG(1), 1
	for ; n <= 2*soakWindow; n += 50 {
		var commands []command
		for i := range 50 {
			commands = append(commands, makeSoakRound(rng, n+i)...)
		}
		s.mustPipeline(commands)
	}

	var memory, disk []int
	for interval := range soakIntervalCount {
		var latencies []time.Duration
		memory, disk = append(memory, 0), append(disk, 0)
		for start := time.Now(); time.Since(start) < duration/soakIntervalCount; n++ {
			time.Sleep(time.Until(start.Add(time.Duration(len(latencies)) * time.Second / soakRate)))
			commands, sent := makeSoakRound(rng, n), time.Now()
			s.mustPipeline(commands)
			if latencies = append(latencies, time.Since(sent)); len(latencies)%soakRate == 1 {
				memory[interval] = max(memory[interval], s.getInfo("used_memory_rss"))
				disk[interval] = max(disk[interval], s.getInfo("disk_bytes"))
			}
		}
		slices.Sort(latencies)
		t.Logf("%2d: %d rounds, p99 %v; peak memory %.1f MiB, peak disk %.1f MiB; cache %.1f MiB, %d checkpoints",
			interval+1, len(latencies), latencies[len(latencies)*99/100].Round(time.Microsecond),
			toMebibytes(memory[interval]), toMebibytes(disk[interval]), toMebibytes(s.getInfo("cache_bytes")), s.getInfo("checkpoints"))
	}
	for name, peaks := range map[string][]int{"memory": memory, "disk": disk} {
		const third = soakIntervalCount / 3
		middle, last := slices.Max(peaks[third:soakIntervalCount-third]), slices.Max(peaks[soakIntervalCount-third:])
		if last > middle*115/100 {
			t.Errorf("%s grew from %.1f to %.1f MiB", name, toMebibytes(middle), toMebibytes(last))
		}
	}
}

func toMebibytes(bytes int) float64 { return float64(bytes) / (1 << 20) }
