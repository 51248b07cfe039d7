// Package slot maps keys to Redis Cluster slots, and to partitions, which are
// ranges of consecutive slots.
package slot

import "bytes"

const (
	// Count is the number of slots.
	Count = 16384
	// PartitionCount is the number of partitions.
	PartitionCount = 256
	// NumberBits is the number of low bits of a key's number that identify it
	// within its partition. The high bits are the partition, so sorting numbers
	// groups them by partition.
	NumberBits = 24
)

// ForKey returns the slot of key. If key has a non-empty {hash tag}, only the tag is
// hashed.
func ForKey(key []byte) int {
	if open := bytes.IndexByte(key, '{'); open >= 0 {
		if n := bytes.IndexByte(key[open+1:], '}'); n > 0 {
			key = key[open+1:][:n]
		}
	}
	var crc uint16
	for t := &crcTables; len(key) >= 4; key = key[4:] {
		crc = t[3][byte(crc>>8)^key[0]] ^ t[2][byte(crc)^key[1]] ^ t[1][key[2]] ^ t[0][key[3]]
	}
	for _, b := range key {
		crc = crc<<8 ^ crcTables[0][byte(crc>>8)^b]
	}
	return int(crc % Count)
}

// Partition returns the partition of key.
func Partition(key []byte) int { return ForKey(key) / (Count / PartitionCount) }

// PartitionOfNumber returns the partition of the key with number.
func PartitionOfNumber(number uint32) int { return int(number >> NumberBits) }

// crcTables[n] is the CRC-16/XMODEM of each byte followed by n zero bytes.
var crcTables = func() (tables [4][256]uint16) {
	for b := range 256 {
		crc := uint16(b) << 8
		for n := range tables {
			for range 8 {
				crc = crc<<1 ^ crc>>15*0x1021
			}
			tables[n][b] = crc
		}
	}
	return tables
}()
