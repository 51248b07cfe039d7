package timelinecache

// A PushUndo holds what [Partition.UndoPush] needs. It is valid until the next step of a garbage
// collection.
type PushUndo struct {
	id      uint64
	trimmed ref // the oldest entry, which the push dropped if didTrim
	didTrim bool
}

// UndoPush reverses the last change to the pushed ring of t, a Push that returned u.
func (p *Partition) UndoPush(t *Timeline, u PushUndo) {
	if p.Remove(t, u.id); u.didTrim {
		t.pushed.prepend(p.cache.entries.view(), u.trimmed)
		p.stats.Entries++
	}
}

// Detach makes t unreachable through its key, but keeps its pushed entries. It must be followed
// by Attach or Release.
func (p *Partition) Detach(t *Timeline) {
	p.byKey.Delete(p.cache.hashKey(t.Key()), t)
	p.Evict(t)
}

// Attach makes t reachable through its key, and resident.
func (p *Partition) Attach(t *Timeline) {
	p.byKey.Insert(p.cache.arena, p.cache.hashKey(t.Key()), t)
	p.MarkUsed(t)
}
