package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const defaultReplication = 3

// The comment of the archive table records who chooses the keyspace's replication.
// With neither comment, tlcache reports too few replicas but never adds one. That
// applies to a keyspace whose creator is unknown, such as one of schema version 1.
const (
	automaticReplication = "replication: automatic"
	manualReplication    = "replication: manual"
)

const selectReplication = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = ?"

// A topology describes the Cassandra cluster and the keyspace's replication in it.
type topology struct {
	datacenter  string            // the local one
	nodeCounts  map[string]int    // by datacenter
	replication map[string]string // the keyspace's options
	mode        string            // the comment of the archive table
}

// countNodes returns the number of nodes that own tokens in each datacenter, and
// the datacenter of the node that replied. It reads the system tables because the
// driver's host list omits the datacenters that its filter excludes.
func (c *Conn) countNodes(ctx context.Context) (counts map[string]int, local string, _ error) {
	err := errors.New("no host is known")
	for _, host := range c.session.GetHosts() {
		var datacenter string
		var tokens []string
		counts = map[string]int{}
		count := func(table string) error { // both tables must come from the same node
			query := c.session.Query("SELECT data_center, tokens FROM " + table).SetHostID(host.HostID())
			return forEachRow(ctx, query, []any{&datacenter, &tokens}, func() error {
				if len(tokens) > 0 {
					counts[datacenter]++
				}
				return nil
			})
		}
		if err = count("system.peers"); err == nil {
			err = count("system.local")
		}
		if err == nil {
			return counts, datacenter, nil
		}
	}
	return nil, "", fmt.Errorf("count the nodes: %w", err)
}

func (c *Conn) readTopology(ctx context.Context) (t topology, err error) {
	t.datacenter = c.datacenter
	if t.nodeCounts, _, err = c.countNodes(ctx); err != nil {
		return t, err
	}
	err = c.session.Query(selectReplication, c.Keyspace).ScanContext(ctx, &t.replication)
	if err == nil {
		err = c.session.Query("SELECT comment FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?",
			c.Keyspace, headTable.name).ScanContext(ctx, &t.mode)
	}
	if err != nil {
		return t, fmt.Errorf("read the keyspace's replication: %w", err)
	}
	return t, nil
}

// countReplicas returns the replication factor in datacenter. SimpleStrategy has
// one factor for all datacenters.
func (t topology) countReplicas(datacenter string) int {
	factor, _, _ := strings.Cut(cmp.Or(t.replication[datacenter], t.replication["replication_factor"]), "/")
	count, _ := strconv.Atoi(factor) // 0 if the datacenter is not listed
	return count
}

// chooseReplicas returns the replication factor for a datacenter of nodeCount
// nodes. configured is Config.Replication.
func chooseReplicas(configured, nodeCount int) int {
	return cmp.Or(configured, min(nodeCount, defaultReplication))
}

// checkReplication returns an error if a datacenter has too few replicas, unless
// the user manages the replication.
func (t topology) checkReplication(configured int) error {
	if t.mode == manualReplication {
		return nil
	}
	for _, datacenter := range slices.Sorted(maps.Keys(t.nodeCounts)) {
		if actual, expected := t.countReplicas(datacenter), chooseReplicas(configured, t.nodeCounts[datacenter]); actual < expected {
			return fmt.Errorf("the replication factor in datacenter %q is %d, expected %d: see Replication in docs/cassandra.md", datacenter, actual, expected)
		}
	}
	return nil
}

// planReplication returns the keyspace's options with one more local replica, or
// nil if tlcache must not add one. reachable counts the local nodes that reply.
//
// One step is safe without a repair: a quorum of n+1 replicas overlaps every quorum
// of n, so reads still see every row. An upload must populate the new replica
// before the next step. No such overlap exists with another datacenter.
func (t topology) planReplication(configured, reachable int) map[string]string {
	nodeCount, replicas := t.nodeCounts[t.datacenter], t.countReplicas(t.datacenter)
	if t.mode != automaticReplication || configured != 0 || t.replication[t.datacenter] == "" ||
		replicas >= chooseReplicas(0, nodeCount) || reachable < nodeCount {
		return nil
	}
	options := maps.Clone(t.replication)
	options[t.datacenter] = strconv.Itoa(replicas + 1)
	return options
}

// formatReplication returns options as a CQL map literal.
func formatReplication(options map[string]string) string {
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
	var entries []string
	for _, key := range slices.Sorted(maps.Keys(options)) {
		entries = append(entries, quote(key)+": "+quote(options[key]))
	}
	return "{" + strings.Join(entries, ", ") + "}"
}
