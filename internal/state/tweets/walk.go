package tweets

import (
	"cmp"
	"strconv"

	"tlcache/internal/state/record"
	"tlcache/internal/state/walk"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

// Walk emits, in order:
//
//   - tweet statuses and hidden users, so that no hidden tweet is visible during an import;
//   - original tweets by id, and then retweets, whose originals may be hidden or deleted;
//   - deleted users, whose tweets could not be posted afterwards.
//
// A deleted user's tweet has only its id and author, which keep its retweets hidden.
// Tokens and the text before an edit are omitted.
func Walk(w *walk.Walker, getStore func() *Store) {
	walk.ForEach(w, func() sets.Set[StatusEntry] { return getStore().TweetStatuses() }, func(e StatusEntry) {
		w.Emit(record.Record{Op: OpSetTweetStatus, ID: e.ID, Count: uint64(e.Status)})
	})
	walkUsers(w, getStore, Hidden)
	walkPosts(w, getStore, false)
	walkPosts(w, getStore, true)
	walkUsers(w, getStore, Deleted)
}

func walkUsers(w *walk.Walker, getStore func() *Store, status Status) {
	walk.ForEach(w, func() sets.Set[StatusEntry] { return getStore().UserStatuses() }, func(e StatusEntry) {
		if e.Status == status {
			w.Emit(record.Record{Op: OpSetUserStatus, User: e.ID, Count: uint64(status)})
		}
	})
}

func walkPosts(w *walk.Walker, getStore func() *Store, isRetweet bool) {
	var aligned []byte
	w.Check(w.ScanTable(byte(rows.Tweets), func(key, value []byte) error {
		aligned = append(aligned[:0], value...)
		if id, t := DecodeRow(key[1:], aligned); isRetweet == (t.RetweetOf != 0) {
			getStore().emitPost(w, id, t)
		}
		return cmp.Or(w.Err(), w.Context.Err())
	}))
}

func (s *Store) emitPost(w *walk.Walker, id uint64, t Tweet) {
	if s.TweetStatus(id) == Deleted {
		return
	}
	r := record.Record{Op: OpPost, Options: record.HasCreated, ID: id, User: t.Author}
	if !s.IsUserDeleted(t.Author) {
		r.Flags, r.Created, r.Text, r.RetweetOf = t.Flags, t.Created, t.Text, t.RetweetOf
		if t.HasGeneratedID() {
			r.Options |= record.GeneratedID
		}
		if t.IsReply {
			r.Options |= record.IsReply
			r.ReplyTo, r.ReplyAuthor = t.ReplyTo, t.ReplyAuthor
		}
		if !t.IsPublic || len(t.Sources) > 1 {
			for _, source := range t.Sources {
				r.Sources = append(r.Sources, s.graph.SourceName(source))
			}
		}
	}
	if r.Sources == nil {
		r.Sources = [][]byte{strconv.AppendUint(nil, t.Author, 10)}
	}
	w.Emit(r)
}
