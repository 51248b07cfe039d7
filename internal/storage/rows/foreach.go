package rows

// ForEach is [Gather] for steps that modify the rows of t's cache. It rolls back the rows that an
// aborted step has changed, so no step may depend on an earlier one. The number of load rounds is
// then that of one step, whatever count is.
func ForEach(t *Table, count int, step func(index int)) {
	c := t.cache
	if count == 1 || !c.IsNonBlocking() {
		for i := range count {
			step(i)
		}
		return
	}
	var misses *Miss
	for i := range count {
		before := c.Savepoint()
		if miss := Try(func() { step(i) }); miss != nil {
			c.RollBack(before)
			misses = misses.Merge(miss)
		}
	}
	if misses != nil {
		panic(misses)
	}
}

// Cache returns the cache that holds t.
func (t *Table) Cache() *Cache { return t.cache }
