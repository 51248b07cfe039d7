//go:build !race

package test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"tlcache/internal/ctl/offline"
	"tlcache/internal/util/slot"
)

func TestTlctlImportsAndBacksUpThroughReader(t *testing.T) {
	t.Parallel()
	tlctl, dir := getProgramPath(t, "tlctl"), t.TempDir()
	export, backup, restored := filepath.Join(dir, "export"), filepath.Join(dir, "backup"), filepath.Join(dir, "restored")
	source := startServer(t)
	source.mustPipeline([]command{
		cmdf("TL.FOLLOW home 1 2"), cmdf("TWEET.POST 1 first ID 5"), cmd("TWEET.POST", 2, "", "ID", 6, "RETWEET", 5),
		cmdf("TWEET.POST 1 second ID 7"), cmdf("TWEET.HIDE 5"), cmdf("BF.ADD seen 1"),
	})
	runProgram(t, tlctl, "--addr", source.daemon.Addr(), "export", export)

	c := startCluster(t)
	through := "--addr=" + c.findReader().daemon.Addr()
	runProgram(t, tlctl, through, "import", export)
	c.findWriter().mustDo("TWEET.UNHIDE 5")
	runProgram(t, tlctl, through, "backup", backup)
	runProgram(t, tlctl, "restore", backup, "--dir", restored)
	s := startDaemonProcess(t, restored)
	s.expectIDs([]uint64{7, 6, 5}, "TL.RANGE home")
	s.expect(1, cmdf("BF.EXISTS seen 1"))

	var nodes []struct {
		Addr  string `json:"addr"`
		Role  string `json:"role"`
		Slots int    `json:"slots"`
	}
	if err := json.Unmarshal([]byte(runProgram(t, tlctl, through, "cluster", "--json")), &nodes); err != nil {
		t.Fatal(err)
	}
	table, slots := runProgram(t, tlctl, through, "cluster"), 0
	for _, n := range nodes {
		if slots += n.Slots; !strings.Contains(table, n.Addr) || (n.Role == "writer") != (n.Addr == c.findWriter().daemon.Addr()) {
			t.Errorf("got %+v and\n%s", n, table)
		}
	}
	if len(nodes) != len(c.nodes) || slots != slot.Count {
		t.Errorf("got %+v", nodes)
	}

	node := c.findReader()
	node.stop()
	if _, err := offline.Verify(node.disk, node.cfg.Dir, func(offline.Contents) {}); err != nil {
		t.Errorf("verify a node's data directory: %v", err)
	}
}
