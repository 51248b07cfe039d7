package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// DeleteRows deletes the rows of all plain tables up to and including timestamp, and
// reports whether it had to truncate a table. TRUNCATE is only a fallback: it has no
// timestamp, so it also deletes newer rows.
func (c *Conn) DeleteRows(ctx context.Context, timestamp uint64) (truncated bool, _ error) {
	batcher := c.NewBatcher(ctx)
	for _, t := range plainTables {
		key := make([]rawValue, strings.Count(t.partition, ",")+1)
		dest := make([]any, len(key))
		for i := range key {
			dest[i] = &key[i]
		}
		cql, partitionIndex := t.formatPartitionDelete(), uint64(0)
		err := c.scan(ctx, t.selectPartitions(), dest, func() error {
			args := []any{timestamp}
			for _, column := range key {
				args = append(args, column)
			}
			partitionIndex++
			batcher.add(partition{table: t.name, id: partitionIndex}, cql, args...)
			return batcher.Err()
		})
		if t.clustering != "" && errors.As(err, new(*gocql.RequestErrReadFailure)) {
			// One partition starts with so many tombstones that its key cannot be read.
			truncated, err = true, c.exec(ctx, "TRUNCATE "+t.name)
		}
		if err != nil {
			return truncated, fmt.Errorf("delete the rows of %s: %w", t.name, err)
		}
	}
	return truncated, batcher.Flush()
}

// selectPartitions returns a span over the partition keys of t.
func (t table) selectPartitions() span {
	return overTable("DISTINCT "+t.partition, t.name, t.partition)
}

// formatPartitionDelete returns a statement whose parameters are a timestamp and the partition key.
func (t table) formatPartitionDelete() string {
	return fmt.Sprintf("DELETE FROM %s USING TIMESTAMP ? WHERE %s = ?", t.name, strings.ReplaceAll(t.partition, ",", " = ? AND"))
}

// rawValue is a value of any type in Cassandra's encoding.
type rawValue []byte

func (v rawValue) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return v, nil }

func (v *rawValue) UnmarshalCQL(_ gocql.TypeInfo, data []byte) error {
	*v = bytes.Clone(data)
	return nil
}
