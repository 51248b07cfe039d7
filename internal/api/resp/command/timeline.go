package command

import (
	"math"

	"tlcache/internal/service"
	"tlcache/protocol"
)

// TimelineCommands returns the commands that change and read timelines.
func TimelineCommands() []Spec {
	return []Spec{
		{
			Name: "TL.PUSH", Syntax: "key id author [flags] [RETWEET id]", Arity: -4, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Adds an entry to a timeline, which keeps the --timeline-cap largest pushed ids. RETWEET names the original, not another retweet.",
			Reply:   "1 if it was kept; 0 if that id is already pushed there, is older than a full timeline, or the key is a deleted user's home; PRIVATE if the retweeted tweet was not posted to its author's followers.",
			Run:     push, Prefetch: prefetchPushes, EstimateDemand: estimatePushDemand,
		},
		{
			Name: "TL.MPUSH", Syntax: "numkeys key... id author [flags] [RETWEET id]", Arity: -5, Access: service.Write, Flags: Grows, Keys: countedKeys,
			Summary: "Adds one entry to several timelines.",
			Reply:   "How many kept it; PRIVATE as for TL.PUSH.",
			Run:     pushToMany, EstimateDemand: estimatePushDemand,
		},
		{
			Name: "TL.REM", Syntax: "key id...", Arity: -3, Access: service.Write, Keys: OneKey,
			Summary: "Removes pushed entries. Followed tweets are not affected.",
			Reply:   "How many were removed.",
			Run:     removePushed, EstimateDemand: estimatePushDemand,
		},
		{
			Name: "TL.RANGE", Syntax: "key [start stop] " + boundsSyntax + " " + filtersSyntax + " " + formSyntax, Arity: -2, Access: service.ReadTimeline, Keys: OneKey,
			Summary: "Reads a page of a timeline. With start and stop, which take no bound or filter, it indexes the newest --timeline-cap entries as LRANGE does.",
			Reply:   "Rows, newest first.",
			Run:     readTimeline, Prefetch: prefetchPages,
		},
		{
			Name: "TL.LEN", Syntax: "key [MAXID id] [SINCEID id] " + filtersSyntax, Arity: -2, Access: service.ReadTimeline, Keys: OneKey,
			Summary: "Counts a timeline's entries, or with SINCEID its unread ones.",
			Reply:   "The count, up to --timeline-cap.",
			Run:     countTimeline, Prefetch: prefetchPages,
		},
		{
			Name: "TL.EVICT", Syntax: "key...", Arity: -2, Access: service.WriteCache, Flags: Broadcast, Keys: allKeys,
			Summary: "Evicts timelines from memory. No data is lost.",
			Reply:   "How many were resident.",
			Run:     evictTimelines,
		},
		{
			Name: "TL.DROP", Syntax: "key...", Arity: -2, Access: service.Write, Keys: allKeys,
			Summary: "Deletes timelines, with their pushed entries, follows and mutes.",
			Reply:   "How many existed.",
			Run:     dropTimelines,
		},
		{
			Name: "TL.HOTKEYS", Syntax: "[COUNT n]", Arity: -1, Access: service.Read, Flags: OfNode,
			Summary: "Lists up to n timelines, 10 by default, that are hot: read at least 100 times a second.",
			Reply:   "Pairs of key and reads per second, hottest first.",
			Run:     listHotKeys,
		},
	}
}

func estimatePushDemand(demand *service.Demand, spec *Spec, request protocol.Request) {
	demand.AddTimelines(spec.Keys.Extract(request))
}

func push(c *Call) error {
	var e service.Entry
	key := c.ParseKey()
	if err := c.parseEntry(&e); err != nil {
		return err
	}
	return c.replyBit(c.Service.Push(key, &e))
}

func pushToMany(c *Call) error {
	var e service.Entry
	keys := c.parseCountedKeys(2)
	if err := c.parseEntry(&e); err != nil {
		return err
	}
	return c.replyCount(c.Service.PushToMany(keys, &e))
}

// parseEntry parses the arguments that follow the keys of a push into e.
func (a *Args) parseEntry(e *service.Entry) error {
	e.ID, e.Author = a.ParseID("id"), a.ParseID("author")
	if a.HasNext() && !a.isNext("RETWEET") {
		e.Flags = uint32(a.ParseNumber("flags", 0, math.MaxUint32))
	}
	if a.HasNext() && a.ParseOption("RETWEET") != "" {
		e.RetweetOf = a.ParseNumber("RETWEET", 1, math.MaxUint64)
	}
	return a.Finish()
}

func removePushed(c *Call) error { return c.runWithKeyAndIDs("id", (*service.Session).RemovePushed) }

// runWithKeyAndIDs runs a command of the form NAME key id..., whose reply is a count.
func (c *Call) runWithKeyAndIDs(idName string, operation func(*service.Session, []byte, []uint64) (int, error)) error {
	key, ids := c.ParseKey(), c.parseIDs(idName)
	if c.Err != nil {
		return c.Err
	}
	return c.replyCount(operation(c.Service, key, ids))
}

func evictTimelines(c *Call) error { return c.runWithKeys((*service.Session).EvictTimelines) }

func dropTimelines(c *Call) error { return c.runWithKeys((*service.Session).DropTimelines) }

// runWithKeys runs a command of the form NAME key..., whose reply is a count.
func (c *Call) runWithKeys(operation func(*service.Session, [][]byte) (int, error)) error {
	keys := c.ParseKeys(len(c.Rest))
	if c.Err != nil {
		return c.Err
	}
	return c.replyCount(operation(c.Service, keys))
}

func listHotKeys(c *Call) error {
	count := c.ParseOptionalCount(10)
	if err := c.Finish(); err != nil {
		return err
	}
	keys := c.Service.ListHotKeys(count)
	c.Out.WriteArrayHeader(len(keys))
	for _, hot := range keys {
		c.Out.WriteArrayHeader(2)
		c.Out.WriteBulkString(hot.Key)
		c.Out.WriteInt(int64(hot.ReadsPerSecond))
	}
	return nil
}
