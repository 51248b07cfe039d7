package timelinecache

import "encoding/binary"

// EncodedEntryBytes is the size of an encoded entry, in PACKED replies and on disk:
//
//	id 8 | author 8 | flags 4 | retweet-of 8     all big-endian
const EncodedEntryBytes = 28

// EncodeEntries encodes entries into dst, which must have [EncodedEntryBytes] bytes per entry.
func EncodeEntries(dst []byte, entries []Entry) {
	for i := range entries {
		e, encoded := &entries[i], (*[EncodedEntryBytes]byte)(dst[i*EncodedEntryBytes:])
		binary.BigEndian.PutUint64(encoded[0:], e.ID)
		binary.BigEndian.PutUint64(encoded[8:], e.Author)
		binary.BigEndian.PutUint32(encoded[16:], e.Flags)
		binary.BigEndian.PutUint64(encoded[20:], e.RetweetOf)
	}
}

// DecodeEntry decodes the entry at the start of encoded.
func DecodeEntry(encoded []byte) Entry {
	return Entry{
		ID:        binary.BigEndian.Uint64(encoded[0:]),
		Author:    binary.BigEndian.Uint64(encoded[8:]),
		Flags:     binary.BigEndian.Uint32(encoded[16:]),
		RetweetOf: binary.BigEndian.Uint64(encoded[20:]),
	}
}
