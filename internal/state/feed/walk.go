package feed

import (
	"tlcache/internal/state/keyspace"
	"tlcache/internal/state/record"
	"tlcache/internal/state/walk"
	"tlcache/internal/storage/sets"
)

// WalkKey emits the follows, mutes and pushed entries of the timeline at key. For
// the home timeline of a deleted user, it emits nothing and returns false.
func WalkKey(w *walk.Walker, getFeed func() *Feed, key []byte, k keyspace.Key) bool {
	if getFeed().tweets.IsHomeOfDeletedUser(key) {
		return false
	}
	if k.Value.Parts&keyspace.Follows != 0 {
		walk.ForEach(w, func() sets.Set[uint32] { return getFeed().graph.Follows(k.Number) }, func(source uint32) {
			f := getFeed()
			r := record.Record{Op: OpFollow, Key: key, Name: f.graph.SourceName(source)}
			if f.graph.Bounds(k.Number).Get(source).SetIn(&r); !f.tweets.IsDeletedAuthor(r.Name) {
				w.Emit(r)
			}
		})
	}
	if k.Value.Parts&keyspace.Mutes != 0 {
		walk.ForEach(w, func() sets.Set[uint64] { return getFeed().graph.Mutes(k.Number) }, func(author uint64) {
			w.Emit(record.Record{Op: OpMute, Key: key, User: author})
		})
	}
	if k.Value.Parts&keyspace.Pushed != 0 {
		for _, e := range getFeed().ReadSavedPushed(k.Number) {
			w.Emit(record.Record{Op: OpPush, Key: key, ID: e.ID, User: e.Author, Flags: e.Flags, RetweetOf: e.RetweetOf})
		}
	}
	return true
}
