package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// schemaVersion covers the tables, and the records and rows in their chunks.
// Claiming a keyspace raises its version, so that older programs reject it.
const schemaVersion = 2

type table struct {
	name, columns         string
	partition, clustering string // the partition key and the clustering columns
	options               string
}

// headTable is created first, so its presence identifies a tlcache keyspace.
var (
	headTable = table{name: "archive", partition: "name", columns: `name text, version int, owner text,
		revision bigint, running boolean, uploading boolean, base_id bigint, base_position bigint, base_bytes bigint,
		settled bigint, committed bigint, pending_id bigint, tail_start bigint, tail_crc bigint`}
	chunksTable = table{
		name: "archive_chunks", partition: "stream, bucket", clustering: "id, offset",
		columns: "stream text, bucket bigint, id bigint, offset bigint, data blob",
	}
)

// Ids are varints, because a bigint would make ids of 2^63 and above negative.
var (
	listingsTable = table{
		name: "tweets_by_source", partition: "source, bucket", clustering: "id",
		columns: "source text, bucket int, id varint, author varint", options: " WITH CLUSTERING ORDER BY (id DESC)",
	}
	likesTable = table{name: "likes", partition: "tweet, bucket", clustering: "user", columns: "tweet varint, bucket int, user varint"}
	likedTable = table{name: "likes_by_user", partition: "user, bucket", clustering: "tweet", columns: "user varint, bucket int, tweet varint"}

	plainTables = []table{
		{name: "tweets", partition: "id", columns: `id varint, author varint, text text, text_quoted boolean,
			flags bigint, created timestamp, sources frozen<list<text>>, retweet_of varint,
			reply_to varint, reply_author varint, hidden boolean, posted_digest bigint`},
		listingsTable,
		{name: "follows", partition: "timeline", clustering: "source", columns: "timeline text, source text, since_id varint"},
		likesTable,
		likedTable,
		{name: "like_counts", partition: "tweet", columns: "tweet varint, likes bigint"},
		{name: "hidden_users", partition: "user", columns: "user varint"},
	}
)

// prepareSchema creates the keyspace and tables that are missing. It checks first, so a
// role without the CREATE permission can use an existing schema.
func (c *Conn) prepareSchema(ctx context.Context) error {
	queryCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	nodeCounts, datacenter, err := c.countNodes(queryCtx)
	if err != nil {
		return err
	}
	if len(nodeCounts) > 1 && c.Datacenter == "" {
		return NewRejection("set --cassandra-datacenter to one of the datacenters %q", slices.Sorted(maps.Keys(nodeCounts)))
	}
	c.datacenter = datacenter

	var name string
	exists := map[string]bool{}
	err = forEachRow(queryCtx, c.session.Query("SELECT table_name FROM system_schema.tables WHERE keyspace_name = ?", c.Keyspace),
		[]any{&name}, func() error { exists[name] = true; return nil })
	if err != nil {
		return fmt.Errorf("list the tables: %w", err)
	}
	tables := append([]table{headTable, chunksTable}, plainTables...)
	if exists[headTable.name] {
		err = c.checkVersion(queryCtx)
	} else if i := slices.IndexFunc(tables, func(t table) bool { return exists[t.name] }); i >= 0 {
		err = NewRejection("it has a table named %s that tlcache did not create", tables[i].name)
	} else {
		var mode string
		mode, err = c.createKeyspace(ctx, nodeCounts)
		tables[0].options = " WITH comment = '" + mode + "'"
	}
	if err != nil {
		return err
	}
	for _, t := range tables {
		if exists[t.name] {
			continue
		}
		key := strings.TrimSuffix("("+t.partition+"), "+t.clustering, ", ")
		cql := fmt.Sprintf("CREATE TABLE IF NOT EXISTS %q.%s (%s, PRIMARY KEY (%s))%s", c.Keyspace, t.name, t.columns, key, t.options)
		if err := c.exec(ctx, cql); err != nil {
			return fmt.Errorf("create table %s: %w", t.name, err)
		}
	}
	return nil
}

func (c *Conn) checkVersion(ctx context.Context) error {
	var version int
	err := c.session.Query(fmt.Sprintf("SELECT version FROM %q.archive WHERE name = 'head'", c.Keyspace)).ScanContext(ctx, &version)
	if err != nil && !errors.Is(err, gocql.ErrNotFound) {
		return fmt.Errorf("read the schema version: %w", err)
	}
	return checkSchemaVersion(version)
}

func checkSchemaVersion(version int) error {
	if version > schemaVersion {
		return NewRejection("its schema is version %d, and this tlcache reads up to %d: upgrade tlcache", version, schemaVersion)
	}
	return nil
}

// createKeyspace creates the keyspace unless it exists, and returns its replication
// mode. nodeCounts has the number of nodes in each datacenter.
func (c *Conn) createKeyspace(ctx context.Context, nodeCounts map[string]int) (mode string, _ error) {
	options := map[string]string{"class": "NetworkTopologyStrategy"}
	for datacenter, nodeCount := range nodeCounts {
		options[datacenter] = strconv.Itoa(chooseReplicas(c.Replication, nodeCount))
	}
	var existing topology
	err := c.session.Query(selectReplication, c.Keyspace).ScanContext(ctx, &existing.replication)
	if !errors.Is(err, gocql.ErrNotFound) {
		for datacenter := range nodeCounts {
			if existing.replication[datacenter] != options[datacenter] {
				return manualReplication, err
			}
		}
		return "", err // the user created it, or an interrupted or concurrent start did
	}
	replication := formatReplication(options)
	c.Log.Info("creating the keyspace", "keyspace", c.Keyspace, "replication", replication)
	if err := c.exec(ctx, fmt.Sprintf("CREATE KEYSPACE IF NOT EXISTS %q WITH replication = %s", c.Keyspace, replication)); err != nil {
		return "", fmt.Errorf("create the keyspace: %w", err)
	}
	if c.Replication != 0 {
		return manualReplication, nil
	}
	return automaticReplication, nil
}
