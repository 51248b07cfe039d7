package resp

import (
	"slices"
	"strings"

	"tlcache/internal/api/resp/command"
	"tlcache/internal/service"
)

// hints map the Redis commands that tlcache does not serve to their closest equivalents.
var hints = []struct{ commands, advice string }{
	{"LPUSH RPUSH LPUSHX RPUSHX LINSERT ZADD XADD", "use TL.PUSH to add to a timeline"},
	{"LRANGE LINDEX ZRANGE ZREVRANGE ZRANGEBYSCORE ZREVRANGEBYSCORE XRANGE XREVRANGE XREAD", "use TL.RANGE to read a timeline"},
	{"LLEN ZCARD ZCOUNT XLEN", "use TL.LEN to count a timeline's entries"},
	{"LREM LPOP RPOP ZREM XDEL", "use TL.REM to remove a pushed entry, or TWEET.DEL to delete a tweet everywhere"},
	{"LTRIM ZREMRANGEBYRANK ZREMRANGEBYSCORE XTRIM", "timelines trim themselves: see --timeline-cap and --retention"},
	{"BLPOP BRPOP PSUBSCRIBE SSUBSCRIBE", "use SUBSCRIBE with the key of each timeline"},
	{"PUNSUBSCRIBE SUNSUBSCRIBE", "use UNSUBSCRIBE"},
	{"PUBLISH SPUBLISH", "TL.PUSH and TWEET.POST notify a timeline's subscribers"},
	{"SADD", "use LIKE.ADD for likes, TL.FOLLOW for follows, or BF.ADD for read status"},
	{"SREM", "use LIKE.REM for likes, or TL.UNFOLLOW for follows"},
	{"SCARD", "use LIKE.COUNT for likes, or TL.FOLLOWERCOUNT and TL.FOLLOWINGCOUNT for follows"},
	{"SISMEMBER SMISMEMBER", "use LIKE.HAS for likes, TL.FOLLOWS for follows, or BF.EXISTS for read status"},
	{"SMEMBERS SSCAN", "use LIKE.USERS for likes, or TL.FOLLOWERS and TL.FOLLOWING for follows"},
	{"SET SETEX PSETEX SETNX MSET GETSET", "use HSET for a value, or TWEET.POST for a tweet"},
	{"GET MGET GETEX GETDEL", "use HGET for a value, or TWEET.GET and TWEET.MGET for tweets"},
	{"INCR INCRBY DECR DECRBY ZINCRBY", "use HINCRBY for a counter"},
	{"INCRBYFLOAT", "use HINCRBYFLOAT for a counter"},
	{"SETBIT PFADD CF.ADD", "use BF.ADD to mark an item"},
	{"GETBIT CF.EXISTS", "use BF.EXISTS to test an item"},
	{"BITCOUNT PFCOUNT", "use BF.CARD to count marked items"},
	{"KEYS RANDOMKEY", "use SCAN to list keys"},
	{"EXPIREAT PEXPIREAT", "use EXPIRE or PEXPIRE with the time that is left"},
	{"EXPIRETIME PEXPIRETIME", "use TTL or PTTL"},
	{"DUMP RESTORE", "use BF.SCANDUMP and BF.LOADCHUNK to copy a Bloom filter"},
	{"EVAL EVALSHA SCRIPT FCALL FUNCTION WATCH UNWATCH", "use MULTI and EXEC to run commands atomically"},
	{"SAVE BGSAVE BGREWRITEAOF WAIT WAITAOF", "every write is logged before its reply: see --fsync"},
	{"MONITOR LATENCY MEMORY", "use INFO, SLOWLOG and TL.HOTKEYS to see what the server is doing"},
}

func newUnknownCommandError(name []byte) error {
	for _, hint := range hints {
		if slices.ContainsFunc(strings.Fields(hint.commands), func(keyword string) bool { return command.IsKeyword(name, keyword) }) {
			return service.Invalidf("unknown command %s; %s", service.Quote(name), hint.advice)
		}
	}
	return service.Invalidf("unknown command %s", service.Quote(name))
}
