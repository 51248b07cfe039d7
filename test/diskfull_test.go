package test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tlcache/durable"
	"tlcache/internal/daemon"
	"tlcache/internal/testutil/model"
)

const diskFull = model.Error("DISKFULL")

func startOnSmallDisk(t *testing.T, size int64) (*server, *smallDisk, *crashChecker) {
	t.Parallel()
	disk := &smallDisk{MemFS: vfs.NewMem(), size: size}
	s := startServer(t, withTimelineCap(checkerTimelineCap), func(cfg *daemon.Config) { cfg.FS = disk })
	waitUntil(t, "the ballast", func() bool { return disk.getSize(s.cfg.Dir+"/BALLAST") >= min(size/16, 16<<20) })
	checker := newCrashChecker(t, 1)
	checker.runLoad(s.daemon.Addr(), 50, nil)
	return s, disk, checker
}

func (s *server) waitForDiskFull(full int) {
	s.t.Helper()
	waitUntil(s.t, fmt.Sprint("disk_full:", full), func() bool { return s.getInfo("disk_full") == full })
}

func TestNearlyFullDiskRejectsWritesAndRecovers(t *testing.T) {
	for name, c := range map[string]struct{ size, sufficientBytes, insufficientBytes int64 }{
		"64 MB": {64 << 20, 16 << 20, 6 << 20},
		"4 TB":  {4 << 40, 1 << 30, 200 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			s, disk, checker := startOnSmallDisk(t, c.size)
			disk.setFreeBytes(c.sufficientBytes)
			s.expectInfo("disk_full", 0)
			s.expect(1, cmdf("HINCRBY h n 1"))

			disk.setFreeBytes(c.insufficientBytes)
			waitUntil(t, "DISKFULL", func() bool { return isMatch(diskFull, s.do(cmdf("DEL nothing")), false) })
			s.expect(diskFull, cmdf("HINCRBY h n 1"))
			s.mustPipeline([]command{cmd("MULTI"), cmdf("HGET h n"), cmdf("HINCRBY h n 1")})
			s.expect(execAbort, cmd("EXEC"))
			checker.mustVerify(s.client)
			if free, reserve := s.getInfo("disk_free_bytes"), s.getInfo("disk_reserve_bytes"); free == 0 || free >= reserve {
				t.Errorf("INFO has %d bytes free and a reserve of %d", free, reserve)
			}

			disk.setFreeBytes(c.sufficientBytes)
			waitUntil(t, "a write", func() bool { return s.do(cmdf("HINCRBY h n 1")) == 2 })
		})
	}
}

// The disk reserve must fit the checkpoint that allows the log to be trimmed.
func TestDaemonFillsItsOwnDisk(t *testing.T) {
	s, disk, checker := startOnSmallDisk(t, 32<<20)
	text := func(id int) string { return makeRandomText(uint64(id), 8<<10) }
	posts := 0
	for rejections := 0; rejections < 3; {
		if isMatch(diskFull, s.do(cmd("TWEET.POST", 9, text(posts), "ID", 100+posts)), false) {
			rejections++
			s.checkpoint()
		} else {
			posts++
		}
	}
	if failedWrites := disk.failedWrites.Load(); failedWrites > 0 || posts < 500 {
		t.Errorf("after %d posts, %d writes had got ENOSPC", posts, failedWrites)
	}
	s.restart()
	checker.mustVerify(s.client)
	s.compare(cmd("the last post"), text(posts-1), s.asArray(s.asArray(s.mustDo("TWEET.LIST 9 COUNT 1 WITHTWEETS"))[0])[6])
}

func TestAnotherProgramFillsTheDiskUnderLoad(t *testing.T) {
	s, disk, checker := startOnSmallDisk(t, 256<<20)
	stop := startLoad(checker, s.daemon.Addr())
	// The daemon may start rejecting writes before one gets ENOSPC, so repeat until one has.
	for round := 0; round < 3 || disk.failedWrites.Load() == 0; round++ {
		rejected := checker.rejectedWrites.Load()
		disk.setFreeBytes(0)
		waitUntil(t, "rejected writes", func() bool { return checker.rejectedWrites.Load() > rejected+10 })
		s.mustDo("TL.RANGE home:1") // waits until every admitted write is in the log
		disk.releaseForeignBytes()
		s.waitForDiskFull(0)
	}
	stop()
	checker.mustVerify(s.client)
	s.restart()
	checker.mustVerify(s.client)
	if disk.haltCount.Load() > 0 {
		t.Error("the daemon halted")
	}
}

func TestStopAndStartOnAFullDisk(t *testing.T) {
	s, disk, checker := startOnSmallDisk(t, 256<<20)
	disk.setFreeBytes(0)
	saved := make(chan error)
	go func() { saved <- s.daemon.Checkpoint() }()
	s.waitForDiskFull(1)
	checker.mustVerify(s.client)
	if err := errors.Join(s.daemon.Close(), <-saved); !errors.Is(err, durable.ErrDiskFull) {
		t.Fatalf("closing gives %v, expected %v", err, durable.ErrDiskFull)
	}
	disk.setFreeBytes(0)
	s.start()
	s.expect(diskFull, cmdf("HINCRBY h n 1"))
	checker.mustVerify(s.client)
	if disk.haltCount.Load() > 0 {
		t.Error("the daemon halted")
	}
	disk.releaseForeignBytes()
	s.waitForDiskFull(0)
	s.checkpoint()
}

func TestBackupIsRejectedOnlyIfCheckpointCannotFit(t *testing.T) {
	s, disk, checker := startOnSmallDisk(t, 256<<20)
	disk.setFreeBytes(0)
	for range 3 { // more than the limit on open snapshots
		s.expect(diskFull, cmdf("SNAPSHOT.OPEN BACKUP"))
	}
	disk.setFreeBytes(24 << 20)
	s.waitForDiskFull(1)
	stream := s.openSnapshot(t, "BACKUP")
	s.cfg.FS = s.disk
	s.restoreFrom(stream)
	checker.mustVerify(s.client)
}

func TestWriteWaitsWhenEvenTheBallastIsTaken(t *testing.T) {
	s, disk, checker := startOnSmallDisk(t, 256<<20)
	// A write must be admitted before the daemon's next poll detects the full disk.
	blockWrite := func() {
		for {
			disk.releaseForeignBytes()
			s.waitForDiskFull(0)
			failedWrites := disk.failedWrites.Load()
			disk.setFreeBytes(-1)
			s.send(cmd("TWEET.POST", 9, makeRandomText(1, 64<<10)))
			replied, replies := make(chan struct{}), s.r
			go func() { _, _ = replies.Peek(1); close(replied) }()
			waitUntil(t, "ENOSPC or a reply", func() bool { return disk.failedWrites.Load() > failedWrites+3 || isClosed(replied) })
			if !isClosed(replied) {
				return
			}
			s.receive()
		}
	}
	blockWrite()
	disk.releaseForeignBytes()
	s.reconnect(false)
	if len(s.parseIDs(s.mustDo("TWEET.LIST 9"))) == 0 || disk.haltCount.Load() > 0 {
		t.Error("the write did not succeed after space was freed")
	}

	blockWrite()
	_ = s.daemon.Close() // a real process would have exited in Halt
	if disk.haltCount.Load() == 0 {
		t.Error("the daemon shut down cleanly with an unsynced write")
	}
	s.start()
	checker.mustVerify(s.client)
}
