package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"tlcache/internal/ctl/terminal"
)

type statusCommand struct{}

func (*statusCommand) Help() string {
	return formatHelp("Exits with status 4 if the disk is full, there are dead letters, fan-out is paused, NATS is unreachable, or the archive or the cluster is unhealthy.",
		"tlctl status",
		"tlctl status --json | jq .memory_bytes")
}

type status struct {
	Version       string `json:"version"`
	UptimeSeconds int64  `json:"uptime_seconds"`
	Clients       int64  `json:"clients"`

	Keys              int64 `json:"keys"`
	Tweets            int64 `json:"tweets"`
	TimelinesResident int64 `json:"timelines_resident"`
	TimelineEntries   int64 `json:"timeline_entries"`

	MemoryBytes    int64 `json:"memory_bytes"`
	MaxMemoryBytes int64 `json:"max_memory_bytes"`
	DiskBytes      int64 `json:"disk_bytes"`
	DiskFreeBytes  int64 `json:"disk_free_bytes"`
	LogPosition    int64 `json:"log_position"`

	Fanout           fanoutState `json:"fanout"`
	CassandraBacklog int64       `json:"cassandra_backlog_bytes"`
	Problems         []string    `json:"problems"`
}

func parseStatus(info replyFields) (status, error) {
	if _, ok := info["tlcache_version"]; !ok {
		return status{}, errors.New("the server is not tlcache")
	}
	s := status{
		Version: info.getString("tlcache_version"), UptimeSeconds: info.getInt("uptime_in_seconds"), Clients: info.getInt("connected_clients"),
		Keys: info.getSubfields("db0").getInt("keys"), Tweets: info.getInt("tweets"),
		TimelinesResident: info.getInt("timelines_resident"), TimelineEntries: info.getInt("timeline_entries"),
		MemoryBytes: info.getInt("used_memory_rss"), MaxMemoryBytes: info.getInt("maxmemory"),
		DiskBytes: info.getInt("disk_bytes"), DiskFreeBytes: info.getInt("disk_free_bytes"), LogPosition: info.getInt("log_position"),
		Fanout: parseFanoutState(info), CassandraBacklog: info.getInt("cassandra_backlog"), Problems: []string{},
	}
	addProblemIf := func(present bool, description string) {
		if present {
			s.Problems = append(s.Problems, description)
		}
	}
	addProblemIf(info.getInt("disk_full") == 1, "the disk is nearly full, so writes are rejected")
	addProblemIf(s.Fanout.Dead > 0, "fan-out has dead letters: see tlctl fanout dead")
	addProblemIf(s.Fanout.Paused, "fan-out is paused: run tlctl fanout resume")
	addProblemIf(!s.Fanout.Connected, "fan-out cannot reach NATS")
	addProblemIf(info.getString("cassandra_healthy") == "0", "the archive is unhealthy: "+info.getString("cassandra_error"))
	addProblemIf(info.getString("cluster_healthy") == "0", "the cluster is unhealthy: "+info.getString("cluster_error"))
	return s, nil
}

func (s status) formatHeadline(addr string) string {
	return fmt.Sprintf("tlcache %s at %s, up %s", s.Version, addr, time.Duration(s.UptimeSeconds)*time.Second)
}

func (s status) formatMemory() string {
	return formatBytes(s.MemoryBytes) + " of " + formatBytes(s.MaxMemoryBytes)
}

func (*statusCommand) Run(ctx context.Context, env environment) error {
	return env.withClient(ctx, func(server client) error {
		s, err := server.fetchStatus(ctx)
		if err != nil {
			return err
		}
		var table terminal.Table
		table.AddRow("server", s.formatHeadline(env.Addr))
		table.AddRow("clients", formatCount(s.Clients))
		table.AddRow("data", fmt.Sprintf("%s keys, %s tweets", formatCount(s.Keys), formatCount(s.Tweets)))
		table.AddRow("resident", fmt.Sprintf("%s timelines, %s entries", formatCount(s.TimelinesResident), formatCount(s.TimelineEntries)))
		table.AddRow("memory", s.formatMemory())
		table.AddRow("disk", fmt.Sprintf("%s used, %s free; log position %d", formatBytes(s.DiskBytes), formatBytes(s.DiskFreeBytes), s.LogPosition))
		table.AddRow("fan-out", s.Fanout)
		if s.CassandraBacklog > 0 {
			table.AddRow("archive", formatBytes(s.CassandraBacklog)+" behind")
		}
		if len(s.Problems) > 0 {
			err = checkError{errors.New(strings.Join(s.Problems, "; "))}
		}
		return cmp.Or(env.printResult(s, table.FormatLines(0)...), err)
	})
}

func (c client) fetchStatus(ctx context.Context) (status, error) {
	info, err := c.fetchInfo(ctx)
	if err != nil {
		return status{}, err
	}
	return parseStatus(info)
}
