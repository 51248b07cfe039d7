package model

// expireKeys deletes the expired keys. A server may delete them later, so a test must
// make it access every key with an expiry before the clock moves backward.
func (m *Model) expireKeys() {
	for key, at := range m.expiries {
		if at <= m.nowMillis() {
			m.removeKey(key)
		}
	}
}

func (m *Model) nowMillis() int { return int(m.cfg.Now().UnixMilli()) }

func (m *Model) removeKey(key string) bool {
	delete(m.expiries, key)
	return remove(m.timelines, key) || remove(m.hashes, key) || remove(m.filters, key)
}

func (m *Model) getType(key string) Status {
	if _, ok := m.timelines[key]; ok {
		return "timeline"
	}
	if _, ok := m.hashes[key]; ok {
		return "hash"
	}
	if _, ok := m.filters[key]; ok {
		return "MBbloom--"
	}
	return "none"
}

func (m *Model) hasKey(key string) bool { return m.getType(key) != "none" }

// isDeletable reports whether DEL and EXPIRE accept key.
func (m *Model) isDeletable(key string) bool {
	return len(m.timelines[key].follows)+len(m.timelines[key].mutes) == 0
}

func (m *Model) deleteKeys(a *args) any {
	for _, key := range a.rest {
		a.require(m.isDeletable(key))
	}
	return countEach(a, a.readKey, m.removeKey)
}

func (m *Model) countExisting(a *args) any { return countEach(a, a.readKey, m.hasKey) }
func (m *Model) getKeyType(a *args) any    { return a.replyIfValid(m.getType(a.readKey())) }
func (m *Model) countKeys(a *args) any {
	return a.replyIfValid(len(m.timelines) + len(m.hashes) + len(m.filters))
}

// flush deletes all data, except that generated ids never repeat.
func (m *Model) flush(a *args) any {
	if a.isInvalid() {
		return ErrInvalid
	}
	empty := New(m.cfg).state
	empty.lastGenerated = m.lastGenerated
	m.state = empty
	return OK
}

func (m *Model) setExpiry(a *args) any {
	key, at := a.readKey(), m.nowMillis()+a.readInteger()
	old, hasExpiry := m.expiries[key]
	allowed := m.hasKey(key)
	for option := range a.readOptions() {
		condition, known := map[string]bool{
			"NX": !hasExpiry, "XX": hasExpiry, "GT": hasExpiry && at > old, "LT": !hasExpiry || at < old,
		}[option]
		a.require(known)
		allowed = allowed && condition
	}
	if a.isInvalid() || !m.isDeletable(key) {
		return ErrInvalid
	}
	if allowed {
		m.expiries[key] = at
		m.expireKeys()
	}
	return boolToInt(allowed)
}

func (m *Model) getTimeToLive(a *args) any {
	key := a.readKey()
	switch at, hasExpiry := m.expiries[key]; {
	case hasExpiry:
		return a.replyIfValid(at - m.nowMillis())
	case m.hasKey(key):
		return a.replyIfValid(-1)
	default:
		return a.replyIfValid(-2)
	}
}

func (m *Model) persist(a *args) any {
	key := a.readKey()
	if a.isInvalid() {
		return ErrInvalid
	}
	return boolToInt(remove(m.expiries, key))
}

// The hash commands assume that their key is not a timeline's. Other tests compare
// their grammar and errors with Redis.

func (m *Model) setField(a *args) any {
	key, field, value := a.readKey(), a.readArgument(), a.readArgument()
	if a.isInvalid() {
		return ErrInvalid
	}
	if m.hashes[key] == nil {
		m.hashes[key] = map[string]string{}
	}
	_, existed := m.hashes[key][field]
	m.hashes[key][field] = value
	return boolToInt(!existed)
}

func (m *Model) deleteFields(a *args) any {
	key := a.readKey()
	removed := countEach(a, a.readArgument, func(field string) bool { return remove(m.hashes[key], field) })
	if len(m.hashes[key]) == 0 {
		m.removeKey(key)
	}
	return removed
}

func (m *Model) getField(a *args) any {
	if value, ok := m.hashes[a.readKey()][a.readArgument()]; ok {
		return a.replyIfValid(value)
	}
	return a.replyIfValid(nil)
}

func (m *Model) countFields(a *args) any { return a.replyIfValid(len(m.hashes[a.readKey()])) }
