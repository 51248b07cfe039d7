package likes

import (
	"tlcache/internal/state/record"
	"tlcache/internal/state/walk"
	"tlcache/internal/storage/sets"
)

// Walk emits the likes, ordered by tweet. It omits those that no command returns,
// including those that are pending erasure.
func Walk(w *walk.Walker, getStores func() (*Store, Tweets)) {
	getLikes := func() *Store { s, _ := getStores(); return s }
	getTweets := func() Tweets { _, t := getStores(); return t }
	walk.ForEach(w, func() sets.Set[uint64] { return getLikes().LikedTweets() }, func(tweet uint64) {
		if original, ok := getTweets().ResolveLikeTarget(tweet); !ok || original != tweet {
			return
		}
		walk.ForEach(w, func() sets.Set[uint64] { return getLikes().Users(tweet) }, func(user uint64) {
			if !getTweets().IsUserDeleted(user) {
				w.Emit(record.Record{Op: OpLike, ID: tweet, User: user})
			}
		})
	})
}
