package command

import (
	"math"
	"strings"

	"tlcache/internal/service"
)

// The time units of the commands, in milliseconds.
const (
	inMilliseconds = 1
	inSeconds      = 1000
)

// ExpiryCommands returns the commands for the expiry of keys.
func ExpiryCommands() []Spec {
	return []Spec{
		{
			Name: "EXPIRE", Syntax: "key seconds [NX|XX|GT|LT]", Arity: -3, Access: service.Write, Keys: OneKey,
			Summary: "Deletes a key after a time: with NX only if it has no expiry, XX if it has one, GT if this is later, " +
				"LT if this is sooner. Like DEL, it rejects a timeline that has follows or mutes.",
			Reply: "1 if the expiry was set, else 0.",
			Run:   func(c *Call) error { return c.expireKey("expire", inSeconds) },
		},
		{
			Name: "PEXPIRE", Syntax: "key milliseconds [NX|XX|GT|LT]", Arity: -3, Access: service.Write, Keys: OneKey,
			Summary: "EXPIRE in milliseconds.",
			Reply:   "1 if the expiry was set, else 0.",
			Run:     func(c *Call) error { return c.expireKey("pexpire", inMilliseconds) },
		},
		{
			Name: "TTL", Syntax: "key", Arity: 2, Access: service.Read, Keys: OneKey,
			Summary: "Returns a key's remaining time to live.",
			Reply:   "Seconds; -1 if it has no expiry; -2 if it does not exist.",
			Run:     func(c *Call) error { return c.getTimeToLive(inSeconds) },
		},
		{
			Name: "PTTL", Syntax: "key", Arity: 2, Access: service.Read, Keys: OneKey,
			Summary: "TTL in milliseconds.",
			Reply:   "Milliseconds; -1 if it has no expiry; -2 if it does not exist.",
			Run:     func(c *Call) error { return c.getTimeToLive(inMilliseconds) },
		},
		{
			Name: "PERSIST", Syntax: "key", Arity: 2, Access: service.Write, Keys: OneKey,
			Summary: "Removes a key's expiry.",
			Reply:   "1 if it had one, else 0.",
			Run:     persistKey,
		},
	}
}

func (a *Args) parseExpiryCondition() (condition service.ExpiryCondition) {
	for a.HasNext() {
		switch {
		case a.AcceptKeyword("NX"):
			condition.IfNone = true
		case a.AcceptKeyword("XX"):
			condition.IfAny = true
		case a.AcceptKeyword("GT"):
			condition.IfLater = true
		case a.AcceptKeyword("LT"):
			condition.IfSooner = true
		default:
			a.Failf("Unsupported option %s", strings.Trim(service.Quote(a.Rest[0]), `"`))
		}
	}
	switch {
	case condition.IfNone && (condition.IfAny || condition.IfLater || condition.IfSooner):
		a.Failf("NX and XX, GT or LT options at the same time are not compatible")
	case condition.IfLater && condition.IfSooner:
		a.Failf("GT and LT options at the same time are not compatible")
	}
	return condition
}

func (c *Call) expireKey(commandName string, unitMillis int64) error {
	durationArgument := c.Rest[1:2]
	key, _ := c.ParseKey(), c.Next("the time")
	condition := c.parseExpiryCondition()
	c.Rest = durationArgument // Redis checks it after the options
	duration := c.ParseInteger("the time")
	if c.Err != nil {
		return c.Err
	}
	now := c.Service.Now()
	if duration < math.MinInt64/unitMillis || duration > (math.MaxInt64-now)/unitMillis {
		return service.Invalidf("invalid expire time in '%s' command", commandName)
	}
	return c.replyBit(c.Service.ExpireKey(key, now+duration*unitMillis, condition))
}

func (c *Call) getTimeToLive(unitMillis int64) error {
	switch info, exists := c.Service.FindKey(c.ParseKey()); {
	case !exists:
		c.Out.WriteInt(-2)
	case info.ExpiresAt == 0:
		c.Out.WriteInt(-1)
	default:
		c.Out.WriteInt((info.ExpiresAt - c.Service.Now() + unitMillis/2) / unitMillis)
	}
	return c.Err
}

func persistKey(c *Call) error {
	key := c.ParseKey()
	if c.Err != nil {
		return c.Err
	}
	return c.replyBit(c.Service.PersistKey(key))
}
