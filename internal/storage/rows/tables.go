package rows

// A TableID is the first byte of a row's key on disk. The values are part of
// the data format: add new ones at the end.
type TableID byte

// The tables. Each is described beside the code that owns it.
const (
	Meta TableID = iota + 1
	Pushed
	Keys
	KeyNames
	KeyNumbers
	Expiries
	Sources
	SourceNames
	SourceNumbers
	Follows
	FollowBounds
	Followers
	Mutes
	Tweets
	SourceTweets
	RestrictedTweets
	Retweets
	TweetStatuses
	UserStatuses
	Tokens
	TokenQueue
	ErasingUsers
	Likes
	LikeIndex
	HashFields
	HashOrder
	BloomHeaders
	BloomPages
	GeneratedIDBounds
	LikeBuffers
	UserLikes
	RetiredKeys
	ReplyBuckets
	ReplyIndexSources

	tableCount
)

// A Setting names a row of the Meta table. These too are part of the format.
type Setting byte

// The settings.
const (
	tableSizes Setting = iota
	KeyCounters
	SourceCounters
	Clock
	TimelineCaps
	TweetIDs
	_ // format 1: the progress of erasing deleted users' likes
	Settings
	LikeIndexProgress
)
