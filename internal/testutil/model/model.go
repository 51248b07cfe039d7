// Package model is the reference implementation of tlcache's commands, with which tests
// compare the daemon.
//
// It stores only the source data (pushed entries, follows, tweets and statuses) and
// computes every reply from scratch, so it has no cache that could be stale. It shares
// no code with the server, so a bug goes undetected only if both have it.
package model

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Config holds the settings that affect replies. It omits those that affect only speed.
type Config struct {
	TimelineCap int
	Retention   time.Duration // zero keeps everything
	IDEpoch     int64
	IDTimeShift uint
	Now         func() time.Time
}

// A Model is one server's data. It is not safe for concurrent use.
type Model struct {
	cfg Config
	state

	subscribed set[string]
	messages   []Message
}

// state is everything that survives a restart.
type state struct {
	timelines map[string]timeline
	hashes    map[string]map[string]string
	filters   map[string]filter
	expiries  map[string]int      // Unix milliseconds
	tweets    map[uint64]tweet    // deleted ones included
	posted    map[string][]uint64 // by source, ascending
	tokens    map[token]tokenUse
	retweets  map[uint64][]uint64    // by original, deleted ones included
	likes     map[uint64]set[uint64] // users by tweet, including likes by or of deleted users and tweets

	hiddenTweets, deletedTweets set[uint64]
	hiddenUsers, deletedUsers   set[uint64]

	lastGenerated uint64
	isErasing     bool // a user was deleted since the last FinishErasure
}

// New returns an empty model.
func New(cfg Config) *Model {
	return &Model{cfg: cfg, subscribed: set[string]{}, state: state{
		timelines:     map[string]timeline{},
		hashes:        map[string]map[string]string{},
		filters:       map[string]filter{},
		expiries:      map[string]int{},
		tweets:        map[uint64]tweet{},
		posted:        map[string][]uint64{},
		tokens:        map[token]tokenUse{},
		retweets:      map[uint64][]uint64{},
		likes:         map[uint64]set[uint64]{},
		hiddenTweets:  set[uint64]{},
		deletedTweets: set[uint64]{},
		hiddenUsers:   set[uint64]{},
		deletedUsers:  set[uint64]{},
	}}
}

var commands = map[string]func(*Model, *args) any{
	"TL.PUSH":           (*Model).push,
	"TL.MPUSH":          (*Model).multiPush,
	"TL.REM":            (*Model).removePushed,
	"TL.RANGE":          (*Model).getTimelineRange,
	"TL.LEN":            (*Model).getTimelineLength,
	"TL.FOLLOW":         (*Model).follow,
	"TL.UNFOLLOW":       (*Model).unfollow,
	"TL.MUTE":           (*Model).mute,
	"TL.UNMUTE":         (*Model).unmute,
	"TL.FOLLOWING":      (*Model).scanFollowing,
	"TL.MUTED":          (*Model).scanMuted,
	"TL.FOLLOWERS":      (*Model).scanFollowers,
	"TL.FOLLOWS":        (*Model).checkFollows,
	"TL.FOLLOWINGCOUNT": (*Model).countFollowing,
	"TL.FOLLOWERCOUNT":  (*Model).countFollowers,
	"TL.EVICT":          (*Model).evict,
	"TL.DROP":           (*Model).drop,
	"DEL":               (*Model).deleteKeys,
	"EXISTS":            (*Model).countExisting,
	"TYPE":              (*Model).getKeyType,
	"DBSIZE":            (*Model).countKeys,
	"PEXPIRE":           (*Model).setExpiry,
	"PTTL":              (*Model).getTimeToLive,
	"PERSIST":           (*Model).persist,
	"HSET":              (*Model).setField,
	"HDEL":              (*Model).deleteFields,
	"HGET":              (*Model).getField,
	"HLEN":              (*Model).countFields,
	"BF.ADD":            (*Model).addToFilter,
	"BF.EXISTS":         (*Model).testFilter,
	"BF.CARD":           (*Model).countFilterItems,
	"BF.LOADCHUNK":      (*Model).loadFilterChunk,
	"FLUSHALL":          (*Model).flush,
	"TWEET.IMPORT":      (*Model).importTweet,
	"TWEET.POST":        (*Model).post,
	"TWEET.GET":         (*Model).getTweet,
	"TWEET.MGET":        (*Model).getTweets,
	"TWEET.LIST":        (*Model).listTweets,
	"TWEET.EDIT":        (*Model).editTweet,
	"TWEET.HIDE":        (*Model).hideTweets,
	"TWEET.UNHIDE":      (*Model).unhideTweets,
	"TWEET.DEL":         (*Model).deleteTweets,
	"USER.HIDE":         (*Model).hideUser,
	"USER.UNHIDE":       (*Model).unhideUser,
	"USER.DEL":          (*Model).deleteUser,
	"LIKE.ADD":          (*Model).addLike,
	"LIKE.REM":          (*Model).removeLike,
	"LIKE.COUNT":        (*Model).countLikes,
	"LIKE.HAS":          (*Model).hasLiked,
	"LIKE.USERS":        (*Model).scanLikers,
}

// Do runs one command and returns its reply: nil, a bool, an int, a string (bulk), a
// Status, an Error, a []any, a Map or Unspecified.
func (m *Model) Do(command ...string) any {
	run, ok := commands[strings.ToUpper(command[0])]
	if !ok {
		return ErrInvalid
	}
	m.expireKeys()
	return run(m, &args{rest: command[1:]})
}

// Restart ends every subscription and sets the timeline cap. A lower cap permanently
// trims pushed entries.
func (m *Model) Restart(timelineCap int) {
	clear(m.subscribed)
	m.cfg.TimelineCap = timelineCap
	for _, tl := range m.timelines {
		tl.trim(timelineCap)
	}
}

// FinishErasure records that the server has finished erasing deleted users' data. Until then,
// counts that could include such data are Unspecified.
func (m *Model) FinishErasure() { m.isErasing = false }

// replyIfErased returns reply, or Unspecified while likes or retweets await erasure.
func (m *Model) replyIfErased(reply any) any {
	if m.isErasing {
		return Unspecified{}
	}
	return reply
}

// Clone returns an independent copy of the data, without subscriptions.
func (m *Model) Clone() *Model {
	c := New(m.cfg)
	for key, tl := range m.timelines {
		c.timelines[key] = timeline{maps.Clone(tl.pushed), maps.Clone(tl.follows), maps.Clone(tl.mutes)}
	}
	for source, ids := range m.posted {
		c.posted[source] = slices.Clone(ids)
	}
	for original, ids := range m.retweets {
		c.retweets[original] = slices.Clone(ids)
	}
	for id, users := range m.likes {
		c.likes[id] = maps.Clone(users)
	}
	for key, fields := range m.hashes {
		c.hashes[key] = maps.Clone(fields)
	}
	for key, f := range m.filters {
		f.items = maps.Clone(f.items)
		c.filters[key] = f
	}
	maps.Copy(c.expiries, m.expiries)
	maps.Copy(c.tweets, m.tweets)
	maps.Copy(c.tokens, m.tokens)
	maps.Copy(c.hiddenTweets, m.hiddenTweets)
	maps.Copy(c.deletedTweets, m.deletedTweets)
	maps.Copy(c.hiddenUsers, m.hiddenUsers)
	maps.Copy(c.deletedUsers, m.deletedUsers)
	c.lastGenerated, c.isErasing = m.lastGenerated, m.isErasing
	return c
}

// Equal reports whether two models hold the same data.
func (m *Model) Equal(other *Model) bool { return reflect.DeepEqual(m.state, other.state) }
