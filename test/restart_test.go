//go:build !race

package test

import (
	"fmt"
	"slices"
	"testing"
)

// BenchmarkRestart measures the time from a start after kill -9 to the first correct page.
// The daemon is killed under load, when its log is nearly large enough to trigger a checkpoint.
func BenchmarkRestart(b *testing.B) {
	const users, followsEach, tweets = 100_000, 100, 1_000_000
	dir, rng := b.TempDir(), newRNG(1)
	s := startDaemonProcess(b, dir)
	follow := func(user, n int) command {
		request := command{"TL.FOLLOW", fmt.Sprint("home:", user)}
		for range n {
			request = append(request, fmt.Sprint(rng.IntN(users)))
		}
		return request
	}
	post := func(i int) command {
		return command{"TWEET.POST", fmt.Sprint(rng.IntN(users)), makeRandomText(uint64(i), 100)}
	}
	send := func(n int, request func(i int) command) {
		for first := 0; first < n; first += 1000 {
			var requests []command
			for i := range 1000 {
				requests = append(requests, request(first+i))
			}
			s.mustPipeline(requests)
		}
	}
	send(users, func(user int) command { return follow(user, followsEach) })
	send(tweets, post)
	s.kill()

	for _, load := range []struct {
		name    string
		request func(i int) command
	}{
		{"posts", post},
		{"follows", func(int) command { return follow(1+rng.IntN(users-1), 10) }},
	} {
		// The interval between two checkpoints gives the log size that triggers one.
		writeUntilCheckpoint := func() (position int) {
			for before := s.getInfo("checkpoints"); s.getInfo("checkpoints") == before; {
				send(1000, load.request)
			}
			return s.getInfo("log_position")
		}
		b.Run(load.name, func(b *testing.B) {
			s = startDaemonProcess(b, dir)
			for b.Loop() {
				b.StopTimer()
				first := writeUntilCheckpoint()
				second := writeUntilCheckpoint()
				period, before := second-first, s.getInfo("checkpoints")
				for s.getInfo("log_position") < second+period*9/10 && s.getInfo("checkpoints") == before {
					send(1000, load.request)
				}
				page := cmdf("TL.RANGE home:0 WITHTWEETS")
				expected, missed := s.do(page), s.getInfo("checkpoints") != before
				s.send(slices.Repeat([]command{follow(1, 10)}, 1000)...)
				s.kill()

				b.StartTimer()
				s = startDaemonProcess(b, dir)
				s.expect(expected, page)
				b.StopTimer()
				user, system := s.getInfoText("used_cpu_user"), s.getInfoText("used_cpu_sys")
				b.Logf("checkpoints are %.0f MiB of log apart (one ran before the kill: %t); the restart used %s s user and %s s system",
					toMebibytes(period), missed, user, system)
				b.StartTimer()
			}
		})
	}
}
