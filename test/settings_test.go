//go:build !race

package test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tlcache/internal/testutil/testenv"
)

var mastodonFlags = []string{"--timeline-cap", "2000", "--id-epoch", "0", "--id-time-shift", "16"}

// expectMastodonSettings checks a server that has mastodonFlags' settings and 1000 pushed entries.
func (c *client) expectMastodonSettings() {
	c.t.Helper()
	c.expect(1000, cmdf("TL.LEN pushed"))
	c.expect([]any{"timeline-cap", "2000"}, cmdf("CONFIG GET timeline-cap"))
	c.expect([]any{"id-epoch", "0", "id-time-shift", "16"}, cmdf("CONFIG GET id-*"))
	if id, limit := parseID(c.t, c.mustDo("TWEET.POST 8 text")), uint64(time.Now().AddDate(10, 0, 0).UnixMilli())<<16; id > limit {
		c.t.Errorf("generated the id %d, expected one below %d", id, limit)
	}
}

func TestOmittedFlagsKeepTheStoredSettings(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := startDaemonProcess(t, dir, append(mastodonFlags, "--allow-flush")...)
	s.mustDo("FLUSHALL")
	var pushes []command
	for id := range inclusiveRange(1, 1000) {
		pushes = append(pushes, cmdf("TL.PUSH pushed %d 1", id))
	}
	s.mustPipeline(pushes)
	s.kill()

	s = startDaemonProcess(t, dir)
	s.expectMastodonSettings()
	backup, restored := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "restored")
	runProgram(t, getProgramPath(t, "tlctl"), "backup", backup, "--addr", s.addr)
	runProgram(t, getProgramPath(t, "tlctl"), "restore", backup, "--dir", restored)
	startDaemonProcess(t, restored).expectMastodonSettings()

	export := filepath.Join(t.TempDir(), "export.jsonl")
	runProgram(t, getProgramPath(t, "tlctl"), "export", export, "--addr", s.addr)
	other := startDaemonProcess(t, t.TempDir(), "--timeline-cap", "2000")
	p := testenv.Start(t, getProgramPath(t, "tlctl"), "import", export, "--addr", other.addr)
	if p.Wait(t) == 0 || !strings.Contains(p.Output(), "--id-epoch 0 --id-time-shift 16") {
		t.Errorf("an import into a server with another id scheme printed %q, expected an error that names the flags", p.Output())
	}
	other.expect(0, cmdf("DBSIZE"))

	for _, step := range []struct {
		flags   []string
		entries int
	}{
		{[]string{"--retention", "1d"}, 0},
		{nil, 0},
		{[]string{"--retention", "off"}, 1000},
		{[]string{"--timeline-cap", "10"}, 10},
		{nil, 10},
	} {
		s.kill()
		s = startDaemonProcess(t, dir, step.flags...)
		s.expect(step.entries, cmdf("TL.LEN pushed"))
	}
}

func TestSettingsAreRestoredFromCassandra(t *testing.T) {
	t.Parallel()
	address, keyspace := testenv.Cassandra(t)
	flags := []string{"--cassandra", address, "--cassandra-keyspace", keyspace}
	s := startDaemonProcess(t, t.TempDir(), append(flags, mastodonFlags...)...)
	var pushes []command
	for id := range inclusiveRange(1, 1000) {
		pushes = append(pushes, cmdf("TL.PUSH pushed %d 1", id))
	}
	s.mustPipeline(pushes)
	waitUntil(t, "the archive", func() bool { return s.getInfo("cassandra_backlog") == 0 })
	s.kill()
	startDaemonProcess(t, t.TempDir(), flags...).expectMastodonSettings()
}
