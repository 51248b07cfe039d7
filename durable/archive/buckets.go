package archive

import (
	"context"
	"fmt"
	"strings"
)

// bucketCount is the number of partitions that hold the rows of one source, tweet or
// user. It is prime, because the low bits of ids are mostly zero.
const bucketCount = 13

func getBucket(id uint64) int { return int(id % bucketCount) }

var allBuckets = func() (all []int) {
	for bucket := range bucketCount {
		all = append(all, bucket)
	}
	return all
}()

// Partitions is a set of partitions of one source, tweet or user, as found by a scan.
type Partitions struct {
	table   *table
	key     any
	hasRows [bucketCount]bool
}

// scanBuckets calls visit with each id under key in t, a bucketed table, and returns the
// partitions that have rows. An id may be visited more than once.
func (c *Conn) scanBuckets(ctx context.Context, t *table, key any, visit func(id uint64) error) (Partitions, error) {
	keyColumn, _, _ := strings.Cut(t.partition, ",")
	cql := fmt.Sprintf("SELECT %s FROM %s WHERE %s = ? AND bucket IN ? AND %[1]s >= ? AND %[1]s <= ?", t.clustering, t.name, keyColumn)
	found := Partitions{table: t, key: key}
	var id uint64
	err := c.scan(ctx, overIDs(cql, key, allBuckets), []any{&id}, func() error {
		found.hasRows[getBucket(id)] = true
		return visit(id)
	})
	return found, err
}

// DeletePartitions deletes all rows in partitions.
func (b *Batcher) DeletePartitions(partitions Partitions, timestamp uint64) {
	for bucket, hasRows := range partitions.hasRows {
		if hasRows {
			target := partition{table: partitions.table.name, bucket: bucket}
			target.id, _ = partitions.key.(uint64)
			target.name, _ = partitions.key.(string)
			b.add(target, partitions.table.formatPartitionDelete(), timestamp, partitions.key, bucket)
		}
	}
}
