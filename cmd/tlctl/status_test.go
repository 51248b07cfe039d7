package main

import (
	"slices"
	"testing"
)

func TestStatusReportsTheCauseOfAnUnhealthyState(t *testing.T) {
	for healthy, expected := range map[string][]string{
		"0": {"the archive is unhealthy: too few replicas", "the cluster is unhealthy: no writer"},
		"1": {},
	} {
		s, err := parseStatus(replyFields{
			"tlcache_version": "1", "fanout_connected": "1",
			"cassandra_healthy": healthy, "cassandra_error": "too few replicas",
			"cluster_healthy": healthy, "cluster_error": "no writer",
		})
		if err != nil || !slices.Equal(s.Problems, expected) {
			t.Errorf("with healthy=%s the problems are %q, %v; expected %q", healthy, s.Problems, err, expected)
		}
	}
}
