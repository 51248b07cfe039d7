package archive

// InsertFollow writes a row of the follows table. It stores sinceID only if hasSinceID.
func (b *Batcher) InsertFollow(timeline, source []byte, sinceID uint64, hasSinceID bool, timestamp uint64) {
	key := EncodeName(timeline)
	b.add(followsPartition(key), "INSERT INTO follows (timeline, source, since_id) VALUES (?, ?, ?) USING TIMESTAMP ?",
		key, EncodeName(source), bindIf(sinceID, hasSinceID), timestamp)
}

// DeleteFollow deletes a row of the follows table.
func (b *Batcher) DeleteFollow(timeline, source []byte, timestamp uint64) {
	key := EncodeName(timeline)
	b.add(followsPartition(key), "DELETE FROM follows USING TIMESTAMP ? WHERE timeline = ? AND source = ?", timestamp, key, EncodeName(source))
}

// DeleteFollows deletes all follows of timeline.
func (b *Batcher) DeleteFollows(timeline []byte, timestamp uint64) {
	key := EncodeName(timeline)
	b.add(followsPartition(key), "DELETE FROM follows USING TIMESTAMP ? WHERE timeline = ?", timestamp, key)
}

func followsPartition(key string) partition { return partition{table: "follows", name: key} }
