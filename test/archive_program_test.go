//go:build !race

package test

import (
	"strings"
	"testing"
	"time"

	"tlcache/internal/testutil/testenv"
)

func TestKilledProcessIsRestoredOnEmptyDisk(t *testing.T) {
	t.Parallel()
	addr, keyspace := testenv.Cassandra(t)
	flags := []string{"--cassandra", addr, "--cassandra-keyspace", keyspace, "--cassandra-consistency", "quorum", "--cassandra-max-backlog", "1gb"}
	first := startDaemonProcess(t, t.TempDir(), flags...)
	first.expectInfo("cassandra_max_backlog", 1<<30)
	first.mustPipeline([]command{cmdf("TL.FOLLOW home 1"), cmdf("TWEET.POST 1 text ID 5")})

	second := launchDaemon(t, t.TempDir(), flags...)
	if status := second.Wait(t); status != 1 || !strings.Contains(second.Output(), "is running on it") {
		t.Fatalf("a second daemon exited with status %d:\n%s", status, second.Output())
	}
	for start := time.Now(); first.getInfo("cassandra_backlog") > 0 && time.Since(start) < testTimeout; {
		time.Sleep(10 * time.Millisecond)
	}
	first.kill()
	startDaemonProcess(t, t.TempDir(), flags...).expectIDs([]uint64{5}, "TL.RANGE home")
}
