package archive

import (
	"fmt"
	"testing"

	"tlcache/durable"
)

func TestSchemaVersionCoversTheDataFormat(t *testing.T) {
	if schemaVersion < durable.FormatVersion {
		t.Errorf("schemaVersion is %d, expected at least durable.FormatVersion, %d", schemaVersion, durable.FormatVersion)
	}
}

func TestReplicationDecisions(t *testing.T) {
	for name, c := range map[string]struct {
		mode                    string
		east, west, replicas    int // node counts, and the factor in east
		configured, unreachable int
		expectedReplicas        string // "" for no change
		expectWarning           bool
	}{
		"one node":               {mode: automaticReplication, east: 1, replicas: 1},
		"one step at a time":     {mode: automaticReplication, east: 5, replicas: 1, expectedReplicas: "2", expectWarning: true},
		"the second step":        {mode: automaticReplication, east: 5, replicas: 2, expectedReplicas: "3", expectWarning: true},
		"at most three":          {mode: automaticReplication, east: 5, replicas: 3},
		"a node is down":         {mode: automaticReplication, east: 3, replicas: 1, unreachable: 1, expectWarning: true},
		"a new datacenter":       {mode: automaticReplication, east: 3, west: 3, replicas: 3, expectWarning: true},
		"an explicit factor":     {mode: automaticReplication, east: 3, replicas: 1, configured: 1},
		"below an explicit one":  {mode: automaticReplication, east: 3, replicas: 1, configured: 2, expectWarning: true},
		"manual":                 {mode: manualReplication, east: 3, west: 3, replicas: 1},
		"an unknown creator":     {east: 3, replicas: 1, expectWarning: true},
		"unknown, with the flag": {east: 3, replicas: 1, configured: 1},
	} {
		cluster := topology{"east", map[string]int{"east": c.east}, map[string]string{"east": fmt.Sprint(c.replicas)}, c.mode}
		if c.west > 0 {
			cluster.nodeCounts["west"] = c.west
		}
		if actual := cluster.planReplication(c.configured, c.east-c.unreachable)["east"]; actual != c.expectedReplicas {
			t.Errorf("%s: the planned factor is %q, expected %q", name, actual, c.expectedReplicas)
		}
		if err := cluster.checkReplication(c.configured); (err != nil) != c.expectWarning {
			t.Errorf("%s: the warning is %v, expected one: %t", name, err, c.expectWarning)
		}
	}
}

func TestUploadDecisions(t *testing.T) {
	for name, c := range map[string]struct {
		replicas, added, restarted int
		head                       Head
		logEnd                     uint64
		expectUpload               bool
	}{
		"no restart":               {replicas: 1, head: Head{Committed: 20}},
		"everything was synced":    {replicas: 1, restarted: 1, head: Head{Committed: 10}, logEnd: 10},
		"a head that may be stale": {replicas: 1, restarted: 1, head: Head{Committed: 10}, logEnd: 20, expectUpload: true},
		"a backlog, no restart":    {replicas: 1, head: Head{Committed: 10}, logEnd: 20},
		"an unsynced segment":      {replicas: 1, restarted: 1, head: Head{Committed: 20}, expectUpload: true},
		"an unsynced base":         {replicas: 1, restarted: 1, head: Head{Committed: 10, Base: Base{ID: 7}}, expectUpload: true},
		"one of three replicas":    {replicas: 3, restarted: 1, head: Head{Committed: 20}},
		"two of three replicas":    {replicas: 3, restarted: 2, head: Head{Committed: 20}, expectUpload: true},
		"a new replica":            {replicas: 1, added: 1, head: Head{Committed: 10}, expectUpload: true},
		"a new replica of no data": {replicas: 1, added: 1},
	} {
		o := observation{point: syncPoint{Replicas: c.replicas + c.added}, restarted: c.restarted}
		if reason := (syncPoint{Position: 10, Replicas: c.replicas}).explainUpload(o, c.head, c.logEnd); (reason != "") != c.expectUpload {
			t.Errorf("%s: the reason to upload is %q, expected one: %t", name, reason, c.expectUpload)
		}
	}
}
