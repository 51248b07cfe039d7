package feed

import (
	"tlcache/internal/state/graph"
	"tlcache/internal/state/record"
)

// The ops of this package's records. The values are part of the data format.
const (
	OpPush         record.Op = 7
	OpRemovePushed record.Op = 8
	OpFollow       record.Op = 9
	OpUnfollow     record.Op = 10
	OpMute         record.Op = 11
	OpUnmute       record.Op = 12
)

// followReplayCost reflects that a follow changes several rows, most of which a
// replay must read from disk.
const followReplayCost = 5

// RecordTypes returns the types of the records that change one timeline, Key.
func RecordTypes(f *Feed) []record.Type {
	return []record.Type{
		{
			Op: OpPush, Name: "Push",
			Fields: record.FieldKey | record.FieldID | record.FieldUser | record.FieldFlags | record.FieldRetweetOf,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				return f.Push(r.Key, Entry{ID: r.ID, Author: r.User, Flags: r.Flags, RetweetOf: r.RetweetOf})
			},
			Invalidates: record.PagesOfKey,
			Export: &record.Export{
				Line:    "push",
				Members: []record.Member{record.KeyMember, record.IDMember, record.AuthorMember, record.FlagsMember, record.RetweetOfMember},
				Command: buildPushCommand,
			},
		},
		{
			Op: OpRemovePushed, Name: "RemovePushed", Fields: record.FieldKey | record.FieldID,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return f.RemovePushed(r.Key, r.ID) },
			Invalidates: record.PagesOfKey,
			NotExported: record.OnlyRemoves,
		},
		{
			// Name is the source. The other fields encode a graph.FollowBounds.
			Op: OpFollow, Name: "Follow",
			Fields:      record.FieldKey | record.FieldName | record.FieldOptions | record.FieldID | record.FieldCount,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return f.Follow(r.Key, r.Name, graph.BoundsOf(&r)) },
			ReplayCost:  followReplayCost,
			Preload:     f.preloadFollow,
			Invalidates: record.PagesOfKey,
			Export: &record.Export{
				Line: "follow",
				Members: []record.Member{
					record.KeyMember,
					{Name: "source", Field: record.FieldName, Format: record.AsText},
					{Name: "since_id", Field: record.FieldID, Format: record.AsID, Option: record.Bounded},
					{Name: "generated_since_id", Field: record.FieldCount, Format: record.AsID, Option: record.GeneratedID},
				},
				Command: buildFollowCommand,
			},
		},
		{
			Op: OpUnfollow, Name: "Unfollow", Fields: record.FieldKey | record.FieldName,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return f.Unfollow(r.Key, r.Name) },
			ReplayCost:  followReplayCost,
			Preload:     f.preloadFollow,
			Invalidates: record.PagesOfKey,
			NotExported: record.OnlyRemoves,
		},
		{
			Op: OpMute, Name: "Mute", Fields: record.FieldKey | record.FieldUser,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return f.Mute(r.Key, r.User) },
			Invalidates: record.PagesOfKey,
			Export: &record.Export{
				Line:    "mute",
				Members: []record.Member{record.KeyMember, record.AuthorMember},
				Command: func(c record.CommandBuilder, r *record.Record) { c.Start("TL.MUTE").AddBytes(r.Key).AddUint(r.User) },
			},
		},
		{
			Op: OpUnmute, Name: "Unmute", Fields: record.FieldKey | record.FieldUser,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return f.Unmute(r.Key, r.User) },
			Invalidates: record.PagesOfKey,
			NotExported: record.OnlyRemoves,
		},
	}
}

// ApplyPost implements tweets.Timelines.
func (f *Feed) ApplyPost(r record.Record, position uint64) error { return f.Post(&r, position) }

func (f *Feed) preloadFollow(r *record.Record) {
	if k, ok := f.keys.FindStored(r.Key); ok {
		f.graph.Follows(k.Number)
	}
	if source, ok := f.graph.FindSource(r.Name); ok {
		f.graph.Followers(source.Number)
	}
}

func buildPushCommand(c record.CommandBuilder, r *record.Record) {
	c.Start("TL.PUSH").AddBytes(r.Key).AddUint(r.ID).AddUint(r.User).AddUint(uint64(r.Flags))
	if r.RetweetOf != 0 {
		c.AddString("RETWEET").AddUint(r.RetweetOf)
	}
}

func buildFollowCommand(c record.CommandBuilder, r *record.Record) {
	c.Start("TL.FOLLOW").AddBytes(r.Key).AddBytes(r.Name)
	if r.Has(record.Bounded) {
		c.AddString("SINCEID").AddUint(r.ID)
	}
	if r.Has(record.GeneratedID) {
		c.AddString("GENERATED").AddUint(r.Count)
	}
}
