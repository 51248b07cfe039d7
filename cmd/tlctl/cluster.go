package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"tlcache/internal/ctl/terminal"
	"tlcache/internal/util/slot"
)

type clusterCommand struct{}

func (*clusterCommand) Help() string {
	return formatHelp("--addr can be any node. Lag is the size of the log that a node has not yet applied. "+
		"Exits with status 4 if there is no writer, or some slots have no node.",
		"tlctl cluster --addr 10.0.0.1:6380")
}

type node struct {
	ID                string `json:"id"`
	Addr              string `json:"addr"`
	Role              string `json:"role"`
	Slots             int64  `json:"slots"`
	Position          int64  `json:"position"`
	LagBytes          int64  `json:"lag_bytes"`
	TimelinesResident int64  `json:"timelines_resident"`
	TimelineEntries   int64  `json:"timeline_entries"`
	FanoutDeliveries  int64  `json:"fanout_deliveries"`
	CassandraBacklog  int64  `json:"cassandra_backlog"`
}

func (*clusterCommand) Run(ctx context.Context, env environment) error {
	return env.withClient(ctx, func(server client) error {
		replies, err := server.Do(ctx, "CLUSTER", "STATUS").Slice()
		if err != nil && strings.Contains(err.Error(), "cluster support disabled") {
			return fmt.Errorf("the server at %s is not part of a cluster: see tlctl status", env.Addr)
		} else if err != nil {
			return err
		}
		nodes, table := []node{}, terminal.Table{RightAligned: []int{3, 4, 5, 6, 7, 8, 9}}
		table.AddRow("NODE", "ADDRESS", "ROLE", "SLOTS", "POSITION", "LAG", "TIMELINES", "ENTRIES", "DELIVERIES", "UNARCHIVED")
		for _, reply := range replies {
			f := parseFields(reply)
			n := node{
				f.getString("id"), f.getString("addr"), f.getString("role"), f.getInt("slots"), f.getInt("position"), f.getInt("lag_bytes"),
				f.getInt("timelines_resident"), f.getInt("timeline_entries"), f.getInt("fanout_deliveries"), f.getInt("cassandra_backlog"),
			}
			nodes = append(nodes, n)
			table.AddRow(fmt.Sprintf("%.8s", n.ID), n.Addr, n.Role, n.Slots, n.Position, formatBytes(n.LagBytes),
				formatCount(n.TimelinesResident), formatCount(n.TimelineEntries), formatCount(n.FanoutDeliveries), formatBytes(n.CassandraBacklog))
		}
		return cmp.Or(env.printResult(nodes, table.FormatLines(0)...), checkClusterHealth(nodes))
	})
}

func checkClusterHealth(nodes []node) error {
	slots, hasWriter := int64(0), false
	for _, n := range nodes {
		slots, hasWriter = slots+n.Slots, hasWriter || n.Role == "writer"
	}
	switch {
	case !hasWriter:
		return checkError{errors.New("the cluster has no writer")}
	case slots < slot.Count:
		return checkError{fmt.Errorf("%d slots have no node", slot.Count-slots)}
	}
	return nil
}
