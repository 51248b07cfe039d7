package tweets

import (
	"tlcache/internal/state/record"
)

// The ops of this package's records. The values are part of the data format.
const (
	OpPost           record.Op = 13
	OpEdit           record.Op = 14
	OpSetTweetStatus record.Op = 15
	OpSetUserStatus  record.Op = 16
	OpEraseTweets    record.Op = 17
	OpPurgeTokens    record.Op = 18
	OpStoreToken     record.Op = 27
	OpAdvanceIDs     record.Op = 29
	OpUserUnlinked   record.Op = 30
)

// Timelines applies the tweet records that also change timelines. Package feed
// implements it.
type Timelines interface {
	ApplyPost(r record.Record, position uint64) error
	SetTweetStatus(id uint64, status Status) bool
	ApplyUserStatus(user uint64, status Status, position uint64) bool
}

// RecordTypes returns the types of the records that change tweets, statuses and tokens.
func RecordTypes(s *Store, timelines Timelines) []record.Type {
	// With HasToken, Name is the token and Count is the digest of the post.
	const tokenFields = record.FieldID | record.FieldUser | record.FieldOptions | record.FieldTime | record.FieldCreated |
		record.FieldName | record.FieldCount
	return []record.Type{
		newIndexRepliesType(s),
		{
			Op: OpPost, Name: "Post",
			Fields: tokenFields | record.FieldFlags | record.FieldText | record.FieldSources |
				record.FieldRetweetOf | record.FieldReplyTo | record.FieldReplyAuthor,
			Apply: func(r record.Record, position uint64) (bool, error) {
				return record.DoneUnless(timelines.ApplyPost(r, position))
			},
			ReplayCost:   5, // it changes several rows, most of which a replay must read from disk
			Preload:      s.preloadPost,
			Invalidates:  record.PagesWithNewTweet,
			HasTweetText: true,
			Event:        buildPostEvent,
			Export:       &postExport,
		},
		{
			Op: OpEdit, Name: "Edit", Fields: record.FieldID | record.FieldText | record.FieldOptions,
			Apply:        func(r record.Record, _ uint64) (bool, error) { return record.DoneUnless(s.Edit(r.ID, r.Text)) },
			Invalidates:  record.NoPages,
			HasTweetText: true,
			Event:        buildEditEvent,
			NotExported:  "Post exports the current text",
		},
		{
			// Count is the Status.
			Op: OpSetTweetStatus, Name: "SetTweetStatus", Fields: record.FieldID | record.FieldCount,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				return timelines.SetTweetStatus(r.ID, Status(r.Count)), nil
			},
			Invalidates: record.PagesWithTweetStatus,
			Event:       buildTweetStatusEvent,
			Export:      &tweetStatusExport,
		},
		{
			// Count is the Status.
			Op: OpSetUserStatus, Name: "SetUserStatus", Fields: record.FieldUser | record.FieldCount,
			Apply: func(r record.Record, position uint64) (bool, error) {
				return timelines.ApplyUserStatus(r.User, Status(r.Count), position), nil
			},
			Invalidates: record.AllPages,
			Event:       buildUserStatusEvent,
			Export:      &userStatusExport,
		},
		{
			// Count is the maximum number of tweets to erase.
			Op: OpEraseTweets, Name: "EraseTweets", Fields: record.FieldCount,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				s.EraseTweets(int(r.Count))
				return true, nil
			},
			Invalidates: record.AllPages,
			NotExported: record.OnlyRemoves,
		},
		{
			Op: OpUserUnlinked, Name: "UserUnlinked", Fields: record.FieldUser,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				s.FinishUnlinking(r.User)
				return true, nil
			},
			Invalidates: record.NoPages,
			NotExported: "it records the progress of a background task, which the importing server repeats",
		},
		{
			Op: OpAdvanceIDs, Name: "AdvanceIDs", Fields: record.FieldID,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				s.AdvanceIDs(r.ID)
				return true, nil
			},
			Invalidates: record.NoPages,
			NotExported: "the importing server's clock and the imported ids advance its id generator",
		},
		{
			// A retweet that has a token and repeats an existing retweet, ID.
			Op: OpStoreToken, Name: "StoreToken", Fields: tokenFields,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				s.StoreToken(&r)
				return true, nil
			},
			Invalidates: record.NoPages,
			NotExported: "only a digest of the token is stored",
		},
		{
			// Count is the maximum number of tokens to delete, of those expired at Time.
			Op: OpPurgeTokens, Name: "PurgeTokens", Fields: record.FieldCount | record.FieldTime,
			Apply: func(r record.Record, _ uint64) (bool, error) {
				s.PurgeTokens(r.Time, int(r.Count))
				return true, nil
			},
			Invalidates: record.NoPages,
			NotExported: record.OnlyRemoves,
		},
	}
}

func (s *Store) preloadPost(r *record.Record) {
	for _, name := range r.Sources {
		if source, ok := s.graph.FindSource(name); ok {
			s.Listings(source.Number)
		}
	}
}

// IsUserDeleted reports whether user has the status Deleted.
func (s *Store) IsUserDeleted(user uint64) bool { return s.UserStatus(user) == Deleted }
