package command

import (
	"tlcache/internal/service"
	"tlcache/internal/state/hashes"
)

// HashCommands returns Redis's hash commands.
func HashCommands() []Spec {
	return []Spec{
		{
			Name: "HINCRBY", Syntax: "key field increment", Arity: 4, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Adds a signed 64-bit integer to a field. A missing field counts as 0.",
			Reply:   "The new value.",
			Run:     incrementField, Prefetch: prefetchHashes,
		},
		{
			Name: "HINCRBYFLOAT", Syntax: "key field increment", Arity: 4, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Adds a floating-point number to a field. A missing field counts as 0.",
			Reply:   "The new value as a string, with up to 17 decimals.",
			Run:     incrementFieldByFloat, Prefetch: prefetchHashes,
		},
		{
			Name: "HSET", Syntax: "key (field value)...", Arity: -4, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Sets fields.",
			Reply:   "How many are new.",
			Run:     func(c *Call) error { return c.replyCount(c.setFields("HSET")) },
		},
		{
			Name: "HSETNX", Syntax: "key field value", Arity: 4, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Sets a field unless it exists.",
			Reply:   "1 if it was set, else 0.",
			Run:     setFieldIfMissing,
		},
		{
			Name: "HMSET", Syntax: "key (field value)...", Arity: -4, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Sets fields, as HSET does.",
			Reply:   "OK.",
			Run:     setFieldsAndReplyOK,
		},
		{
			Name: "HGET", Syntax: "key field", Arity: 3, Access: service.Read, Keys: OneKey,
			Summary: "Reads a field.",
			Reply:   "Its value, or nil.",
			Run:     getFields,
		},
		{
			Name: "HMGET", Syntax: "key field...", Arity: -3, Access: service.Read, Keys: OneKey,
			Summary: "Reads several fields.",
			Reply:   "An array of values, with nil for a missing field.",
			Run:     getFieldArray,
		},
		{
			Name: "HGETALL", Syntax: "key", Arity: 2, Access: service.Read, Keys: OneKey,
			Summary: "Reads a whole hash. A small one keeps the order in which its fields were added.",
			Reply:   "A map of fields to values.",
			Run:     func(c *Call) error { return c.listHash(true, true) },
		},
		{
			Name: "HKEYS", Syntax: "key", Arity: 2, Access: service.Read, Keys: OneKey,
			Summary: "Lists a hash's fields, in HGETALL's order.",
			Reply:   "An array of fields.",
			Run:     func(c *Call) error { return c.listHash(true, false) },
		},
		{
			Name: "HVALS", Syntax: "key", Arity: 2, Access: service.Read, Keys: OneKey,
			Summary: "Lists a hash's values, in HGETALL's order.",
			Reply:   "An array of values.",
			Run:     func(c *Call) error { return c.listHash(false, true) },
		},
		{
			Name: "HDEL", Syntax: "key field...", Arity: -3, Access: service.Write, Keys: OneKey,
			Summary: "Deletes fields, and the key along with its last one.",
			Reply:   "How many existed.",
			Run:     deleteFields,
		},
		{
			Name: "HLEN", Syntax: "key", Arity: 2, Access: service.Read, Keys: OneKey,
			Summary: "Counts a hash's fields.",
			Reply:   "The count.",
			Run:     countFields,
		},
		{
			Name: "HEXISTS", Syntax: "key field", Arity: 3, Access: service.Read, Keys: OneKey,
			Summary: "Tests whether a field exists.",
			Reply:   "1 or 0.",
			Run:     testField,
		},
		{
			Name: "HSCAN", Syntax: "key " + scanSyntax + " [NOVALUES]", Arity: -3, Access: service.Read, Keys: OneKey,
			Summary: "Iterates over a hash. A field that exists throughout the iteration is listed once.",
			Reply:   "The next cursor, 0 at the end, and an array of fields, each followed by its value unless NOVALUES is given.",
			Run:     scanFields,
		},
	}
}

// findHash returns the hash of key, or the first error in the arguments parsed so far.
func (c *Call) findHash(key []byte) (hashes.Hash, error) {
	if c.Err != nil {
		return hashes.Hash{}, c.Err
	}
	return c.Service.FindHash(key)
}

func incrementField(c *Call) error {
	key, field, increment := c.ParseKey(), c.Next("field"), c.ParseInteger("increment")
	if c.Err != nil {
		return c.Err
	}
	sum, err := c.Service.IncrementField(key, field, increment)
	c.Out.WriteInt(sum)
	return err
}

func incrementFieldByFloat(c *Call) error {
	key, field, increment := c.ParseKey(), c.Next("field"), c.Next("increment")
	if c.Err != nil {
		return c.Err
	}
	sum, err := c.Service.IncrementFieldByFloat(key, field, increment)
	c.Out.WriteBulk(sum)
	return err
}

func (c *Call) setFields(commandName string) (addedCount int, err error) {
	if len(c.Rest)%2 == 0 {
		return 0, NewArityError(commandName)
	}
	key := c.ParseKey()
	if c.Err != nil {
		return 0, c.Err
	}
	return c.Service.SetFields(key, c.Rest)
}

func setFieldsAndReplyOK(c *Call) error {
	_, err := c.setFields("HMSET")
	return c.ReplyOK(err)
}

func setFieldIfMissing(c *Call) error {
	key, field, value := c.ParseKey(), c.Next("field"), c.Next("value")
	if c.Err != nil {
		return c.Err
	}
	return c.replyBit(c.Service.SetFieldIfMissing(key, field, value))
}

func deleteFields(c *Call) error {
	key := c.ParseKey()
	if c.Err != nil {
		return c.Err
	}
	return c.replyCount(c.Service.DeleteFields(key, c.Rest))
}

// getFields writes the value of each field, with no array header.
func getFields(c *Call) error {
	h, err := c.findHash(c.ParseKey())
	for start := len(c.Out.Buf); err == nil && c.HasNext(); err = c.CheckReplySize() {
		c.requireReadViewIfLong(start)
		if value, ok := h.Get(c.Next("field")); ok {
			c.Out.WriteBulk(value)
		} else {
			c.Out.WriteNull()
		}
	}
	return err
}

// requireReadViewIfLong must precede each further item of a reply that begins at offset start of the
// output. It counts a KiB of the reply as one visited item.
func (c *Call) requireReadViewIfLong(start int) {
	c.Service.RequireReadViewFor((len(c.Out.Buf) - start) >> 10)
}

func getFieldArray(c *Call) error {
	c.Out.WriteArrayHeader(len(c.Rest) - 1)
	return getFields(c)
}

func (c *Call) listHash(withFields, withValues bool) error {
	h, err := c.findHash(c.ParseKey())
	if err != nil {
		return err
	}
	if c.Service.RequireReadViewFor(h.Len()); withFields && withValues {
		c.Out.WriteMapHeader(h.Len())
	} else {
		c.Out.WriteArrayHeader(h.Len())
	}
	start := len(c.Out.Buf)
	for field, value := range h.All {
		c.requireReadViewIfLong(start)
		if withFields {
			c.Out.WriteBulk(field)
		}
		if withValues {
			c.Out.WriteBulk(value)
		}
		if err := c.CheckReplySize(); err != nil {
			return err
		}
	}
	return nil
}

func countFields(c *Call) error {
	h, err := c.findHash(c.ParseKey())
	return c.replyCount(h.Len(), err)
}

func testField(c *Call) error {
	h, err := c.findHash(c.ParseKey())
	_, exists := h.Get(c.Next("field"))
	return c.replyBit(exists, err)
}
