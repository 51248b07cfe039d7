package command

import (
	"tlcache/internal/service"
	"tlcache/internal/state/keyspace"
)

var kindNames = map[keyspace.Kind]string{0: "none", keyspace.Timeline: "timeline", keyspace.Hash: "hash", keyspace.Bloom: "MBbloom--"}

// KeyCommands returns the commands for keys of any kind.
func KeyCommands() []Spec {
	return []Spec{
		{
			Name: "DEL", Syntax: "key...", Arity: -2, Access: service.Write, Keys: allKeys,
			Summary: "Deletes keys. It rejects a timeline that has follows or mutes: see TL.EVICT and TL.DROP.",
			Reply:   "How many existed.",
			Run:     deleteKeys,
		},
		{
			Name: "UNLINK", Syntax: "key...", Arity: -2, Access: service.Write, Keys: allKeys,
			Summary: "An alias of DEL.",
			Reply:   "How many existed.",
			Run:     deleteKeys,
		},
		{
			Name: "EXISTS", Syntax: "key...", Arity: -2, Access: service.Read, Keys: allKeys,
			Summary: "Counts the keys that exist.",
			Reply:   "The count.",
			Run:     countExisting,
		},
		{
			Name: "TYPE", Syntax: "key", Arity: 2, Access: service.Read, Keys: OneKey,
			Summary: "Returns the type of a key.",
			Reply:   "timeline, hash, MBbloom-- or none.",
			Run:     getKeyType,
		},
		{
			Name: "SCAN", Syntax: scanSyntax + " [TYPE type]", Arity: -2, Access: service.Read,
			Summary: "Iterates over the keys. A key that exists throughout the iteration is listed once.",
			Reply:   "The next cursor, 0 at the end, and an array of keys.",
			Run:     scanKeys,
		},
		{
			Name: "DBSIZE", Arity: 1, Access: service.Read,
			Summary: "Counts all keys. Tweets and likes are not keys.",
			Reply:   "The count.",
			Run:     countKeys,
		},
	}
}

func deleteKeys(c *Call) error { return c.runWithKeys((*service.Session).DeleteKeys) }

func countExisting(c *Call) error {
	count := 0
	for _, key := range c.ParseKeys(len(c.Rest)) {
		if _, exists := c.Service.FindKey(key); exists {
			count++
		}
	}
	return c.replyCount(count, c.Err)
}

func getKeyType(c *Call) error {
	info, _ := c.Service.FindKey(c.ParseKey())
	c.Out.WriteSimpleString(kindNames[info.Kind])
	return c.Err
}

func countKeys(c *Call) error {
	c.Out.WriteInt(c.Service.CountKeys())
	return nil
}
