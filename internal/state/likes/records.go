package likes

import (
	"tlcache/internal/state/record"
)

// The ops of this package's records. The values are part of the data format.
const (
	OpLike            record.Op = 19
	OpUnlike          record.Op = 20
	OpEraseLikes      record.Op = 21
	OpIndexLikes      record.Op = 31
	OpEraseUserLikes  record.Op = 32
	OpEraseTweetLikes record.Op = 33
)

// Tweets is the part of package tweets that likes depend on.
type Tweets interface {
	IsDeleted(tweet uint64) bool
	IsUserDeleted(user uint64) bool
	ResolveLikeTarget(tweet uint64) (original uint64, ok bool)
}

// RecordTypes returns the types of the records that change likes. ID is the tweet,
// and Count is the maximum number of likes to erase.
func RecordTypes(s *Store, tweets Tweets) []record.Type {
	return []record.Type{
		{
			Op: OpLike, Name: "Like", Fields: record.FieldID | record.FieldUser,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return s.Add(r.ID, r.User), nil },
			Invalidates: record.NoPages,
			Export: &record.Export{
				Line:    "like",
				Members: []record.Member{record.IDMember, record.UserMember},
				Command: func(c record.CommandBuilder, r *record.Record) { c.Start("LIKE.ADD").AddUint(r.ID).AddUint(r.User) },
			},
		},
		{
			Op: OpUnlike, Name: "Unlike", Fields: record.FieldID | record.FieldUser,
			Apply:       func(r record.Record, _ uint64) (bool, error) { return s.Remove(r.ID, r.User), nil },
			Invalidates: record.NoPages,
			NotExported: record.OnlyRemoves,
		},
		{
			// Only logs of format 1 contain this type. It has no effect, because IndexLikes
			// removes the same likes.
			Op: OpEraseLikes, Name: "EraseLikes", Fields: record.FieldCount,
			Apply:       func(record.Record, uint64) (bool, error) { return true, nil },
			Invalidates: record.NoPages,
			NotExported: record.OnlyRemoves,
		},
		{
			// A step of the migration from format 1, which ends at the like of ID by User.
			Op: OpIndexLikes, Name: "IndexLikes", Fields: record.FieldID | record.FieldUser,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				s.IndexUpTo(r.ID, r.User, func(tweet, user uint64) bool { return tweets.IsUserDeleted(user) || tweets.IsDeleted(tweet) })
				return true, nil
			},
			Invalidates: record.NoPages,
			NotExported: "the importing server indexes each like that it adds",
		},
		{
			Op: OpEraseUserLikes, Name: "EraseUserLikes", Fields: record.FieldUser | record.FieldCount,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				s.EraseByUser(r.User, int(r.Count))
				return true, nil
			},
			Invalidates: record.NoPages,
			NotExported: record.OnlyRemoves,
		},
		{
			Op: OpEraseTweetLikes, Name: "EraseTweetLikes", Fields: record.FieldCount,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				s.EraseOfDeletedTweets(int(r.Count))
				return true, nil
			},
			Invalidates: record.NoPages,
			NotExported: record.OnlyRemoves,
		},
	}
}
