package command

import (
	"cmp"
	"errors"

	"tlcache/internal/service"
	"tlcache/internal/state/bloom"
	"tlcache/protocol"
)

// BloomCommands returns RedisBloom's commands, and BF.PROBE.
func BloomCommands() []Spec {
	const addedReply = "An array of BF.ADD's replies, which ends at the first error."
	return []Spec{
		{
			Name: "BF.RESERVE", Syntax: "key error_rate capacity [EXPANSION expansion] [NONSCALING]",
			Arity: -4, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Creates an empty filter. When it is full it gains a layer, expansion (2) times as large, unless NONSCALING.",
			Reply:   "OK.",
			Run:     reserveFilter, EstimateDemand: estimateReserveDemand,
		},
		{
			Name: "BF.ADD", Syntax: "key item", Arity: 3, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Adds an item. A missing filter is created with error rate 0.01 and capacity 100.",
			Reply:   "1 if the item is new, 0 if it may have been there; a boolean in RESP3.",
			Run:     addItem, EstimateDemand: estimateAddDemand,
		},
		{
			Name: "BF.MADD", Syntax: "key item...", Arity: -3, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Adds items, as BF.ADD does.",
			Reply:   addedReply,
			Run:     func(c *Call) error { return c.addItems(c.ParseKey(), &service.DefaultFilter) }, EstimateDemand: estimateAddDemand,
		},
		{
			Name:   "BF.INSERT",
			Syntax: "key [CAPACITY capacity] [ERROR error_rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item...",
			Arity:  -4, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Adds items. The options specify how, or whether, to create a missing filter.",
			Reply:   addedReply,
			Run:     insertItems, EstimateDemand: estimateInsertDemand,
		},
		{
			Name: "BF.EXISTS", Syntax: "key item", Arity: 3, Access: service.Read, Keys: OneKey,
			Summary: "Tests whether an item may have been added. A key that holds no filter holds no item.",
			Reply:   "1 or 0; a boolean in RESP3.",
			Run:     testItem,
		},
		{
			Name: "BF.MEXISTS", Syntax: "key item...", Arity: -3, Access: service.Read, Keys: OneKey,
			Summary: "Tests items against one filter.",
			Reply:   "An array of BF.EXISTS's replies.",
			Run:     testItems,
		},
		{
			Name: "BF.PROBE", Syntax: "numkeys key... item", Arity: -4, Access: service.Read, Keys: countedKeys,
			Summary: "Tests one item against many filters, such as one user against the readers of several announcements.",
			Reply:   "An array of 1 or 0.",
			Run:     testFilters,
		},
		{
			Name: "BF.CARD", Syntax: "key", Arity: 2, Access: service.Read, Keys: OneKey,
			Summary: "Counts the items that were new when they were added.",
			Reply:   "The count; 0 for a missing key.",
			Run:     countItems,
		},
		{
			Name: "BF.INFO", Syntax: "key [CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION]", Arity: -2, Access: service.Read, Keys: OneKey,
			Summary: "Describes a filter. Its size is what RedisBloom would allocate.",
			Reply:   "A map of all five properties, or the one that is named.",
			Run:     describeFilter,
		},
		{
			Name: "BF.SCANDUMP", Syntax: "key iterator", Arity: 3, Access: service.Read, Keys: OneKey,
			Summary: "Dumps a filter in RedisBloom's format, a chunk at a time, starting from iterator 0.",
			Reply:   "The next iterator, which is 0 at the end, and a chunk.",
			Run:     dumpChunk,
		},
		{
			Name: "BF.LOADCHUNK", Syntax: "key iterator data", Arity: 4, Access: service.Write, Flags: Grows, Keys: OneKey,
			Summary: "Restores a filter from the replies of BF.SCANDUMP, here or in RedisBloom.",
			Reply:   "OK.",
			Run:     loadChunk, EstimateDemand: estimateLoadDemand,
		},
	}
}

func reserveFilter(c *Call) error {
	key := c.ParseKey()
	if c.Err != nil {
		return c.Err
	}
	params, err := parseReserve(c.Rest)
	if err != nil {
		return err
	}
	return c.ReplyOK(c.Service.ReserveFilter(key, params))
}

func addItem(c *Call) error {
	key, item := c.ParseKey(), c.Next("item")
	if c.Err != nil {
		return c.Err
	}
	isNew, err := c.Service.AddToFilter(key, item)
	c.Out.WriteBool(isNew)
	return err
}

func insertItems(c *Call) error {
	key := c.ParseKey()
	if c.Err != nil {
		return c.Err
	}
	params, err := parseInsert(&c.Args)
	if err != nil {
		return err
	}
	return c.addItems(key, params)
}

// addItems adds the remaining arguments to a filter.
func (c *Call) addItems(key []byte, params *bloom.Params) error {
	if c.Err != nil {
		return c.Err
	}
	result, err := c.Service.AddAllToFilter(key, c.Rest, params)
	c.Out.WriteArrayHeader(len(result.IsNew) + int(BoolToInt(result.Err != nil)))
	for _, isNew := range result.IsNew {
		c.Out.WriteBool(isNew)
	}
	if result.Err != nil {
		WriteError(c.Out, result.Err)
	}
	return err
}

func testItem(c *Call) error {
	c.Out.WriteBool(c.Service.FilterHas(c.ParseKey(), c.Next("item")))
	return c.Err
}

func testItems(c *Call) error {
	key := c.ParseKey()
	results, err := c.Service.TestItems(key, c.Rest)
	c.Out.WriteArrayHeader(len(results))
	for _, isPresent := range results {
		c.Out.WriteBool(isPresent)
	}
	return cmp.Or(c.Err, err)
}

func testFilters(c *Call) error {
	keys, item := c.parseCountedKeys(1), c.Next("item")
	if err := c.Finish(); err != nil {
		return err
	}
	results, err := c.Service.TestFilters(keys, item)
	c.Out.WriteArrayHeader(len(results))
	for _, isPresent := range results {
		c.Out.WriteInt(BoolToInt(isPresent))
	}
	return err
}

func countItems(c *Call) error {
	f, err := c.Service.FindFilter(c.ParseKey())
	if errors.Is(err, bloom.ErrNotFound) {
		err = nil
	}
	c.Out.WriteInt(int64(f.Totals().Items))
	return cmp.Or(c.Err, err)
}

// A filterProperty is one item of BF.INFO's reply.
type filterProperty struct {
	option, label string
	value         uint64
	isPresent     bool
}

func describeFilter(c *Call) error {
	if len(c.Rest) > 2 {
		return NewArityError("bf.info")
	}
	f, err := c.Service.FindFilter(c.ParseKey())
	if err = cmp.Or(c.Err, err); err != nil {
		return err
	}
	// RedisBloom counts its own structures in the size.
	const filterBytes, layerBytes = 32, 64
	totals := f.Totals()
	expansion, isScaling := f.Expansion()
	properties := []filterProperty{
		{"CAPACITY", "Capacity", totals.Capacity, true},
		{"SIZE", "Size", filterBytes + totals.Layers*layerBytes + totals.Bytes, true},
		{"FILTERS", "Number of filters", totals.Layers, true},
		{"ITEMS", "Number of items inserted", totals.Items, true},
		{"EXPANSION", "Expansion rate", uint64(expansion), isScaling},
	}
	if !c.HasNext() {
		c.Out.WriteMapHeader(len(properties))
		for _, property := range properties {
			property.write(c.Out, true)
		}
		return nil
	}
	for _, property := range properties {
		if c.AcceptKeyword(property.option) {
			if c.Out.RESP3 {
				c.Out.WriteMapHeader(1)
			} else {
				c.Out.WriteArrayHeader(1)
			}
			property.write(c.Out, c.Out.RESP3)
			return nil
		}
	}
	return service.Error("Invalid information value")
}

func (p filterProperty) write(out *protocol.Writer, withLabel bool) {
	if withLabel {
		out.WriteSimpleString(p.label)
	}
	if p.isPresent {
		out.WriteInt(int64(p.value))
	} else {
		out.WriteNull()
	}
}

func dumpChunk(c *Call) error {
	f, err := c.Service.FindFilter(c.ParseKey())
	if err = cmp.Or(c.Err, err); err != nil {
		return err
	}
	iterator, ok := protocol.ParseInt(c.Next("iterator"))
	if !ok {
		return service.Error("Second argument must be numeric")
	}
	c.Out.WriteArrayHeader(2)
	if iterator == 0 {
		c.Out.WriteInt(bloom.HeaderIterator)
		c.Out.WriteBulk(f.EncodeHeader())
		return nil
	}
	offset := uint64(iterator - bloom.HeaderIterator) // a negative iterator is past the end
	size := f.ChunkBytes(offset)
	if size == 0 {
		c.Out.WriteInt(0)
	} else {
		c.Out.WriteInt(iterator + int64(size))
	}
	c.Service.RequireReadViewFor(size >> 10)
	f.ReadChunk(offset, c.Out.ReserveBulk(size))
	return nil
}

func loadChunk(c *Call) error {
	key, iteratorText, chunk := c.ParseKey(), c.Next("iterator"), c.Next("data")
	iterator, ok := protocol.ParseInt(iteratorText)
	if !ok {
		c.Failf("Second argument must be numeric")
	}
	if c.Err != nil {
		return c.Err
	}
	return c.ReplyOK(c.Service.LoadFilterChunk(key, iterator, chunk))
}
