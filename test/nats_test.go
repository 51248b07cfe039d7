//go:build !race

package test

import (
	"slices"
	"testing"

	"tlcache/internal/testutil/model"
	"tlcache/internal/testutil/testenv"
)

func TestNATSOutageChangesNoReply(t *testing.T) {
	t.Parallel()
	for name, keepsStreams := range map[string]bool{"NATS restarts": true, "NATS loses its disk": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, port := t.TempDir(), testenv.FreePort(t)
			n := startNATS(t, store, port)
			s := startDaemonProcess(t, t.TempDir(), "--nats-url", n.ClientURL(), "--pull-threshold", "off")
			s.mustDo("TL.FOLLOW home 1")
			s.expectIDs(nil, "TL.RANGE home")
			expectHome := func(newest uint64) {
				t.Helper()
				s.expectIDs(slices.Collect(inclusiveRange(newest, 1)), "TL.RANGE home")
			}
			// The delivery count is checked before any read, which could pull the tweet first.
			deliver := func(id uint64) {
				t.Helper()
				before := s.getInfo("fanout_deliveries")
				s.mustDo("TWEET.POST 1 text ID %d", id)
				s.expect(model.OK, cmdf("FANOUT.WAIT"))
				s.expectInfo("fanout_deliveries", before+1)
				expectHome(id)
			}

			deliver(1)
			stopNATS(n)
			for id := range inclusiveRange(2, 9) {
				s.mustDo("TWEET.POST 1 text ID %d", id)
				expectHome(id)
			}
			s.expect(model.Error("TIMEOUT"), cmdf("FANOUT.WAIT 50"))

			if !keepsStreams {
				store = t.TempDir()
			}
			startNATS(t, store, port)
			s.expect(model.OK, cmdf("FANOUT.WAIT"))
			s.expectInfo("fanout_dead", 0)
			expectHome(9)
			deliver(10)
		})
	}
}
