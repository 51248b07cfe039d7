package model

import (
	"encoding/binary"
	"slices"
)

func (m *Model) getTimelineRange(a *args) any {
	key := a.readKey()
	if a.isNextInteger() {
		return m.getIndexRange(key, a)
	}
	return m.buildPage(m.listEntries(key), a)
}

func (m *Model) listTweets(a *args) any {
	var entries []entry
	for _, id := range slices.Backward(m.posted[a.readSource()]) {
		entries = append(entries, m.tweets[id].entry)
	}
	return m.buildPage(slices.DeleteFunc(entries, m.isHiddenOrDeleted), a)
}

func (m *Model) buildPage(entries []entry, a *args) any {
	var (
		b = bounds{count: defaultCount}
		f filters
		o form
	)
	for option := range a.readOptions() {
		a.require(b.readOption(option, a) || f.readOption(option, a) || o.readOption(option, a))
	}
	if a.isInvalid() || b.since.isSet && b.oldest.isSet || o.isInvalid() {
		return ErrInvalid
	}
	return m.renderEntries(b.selectEntries(m.applyFilters(entries, f)), o)
}

func (m *Model) getIndexRange(key string, a *args) any {
	start, stop := a.readInteger(), a.readInteger()
	var o form
	for option := range a.readOptions() {
		a.require(o.readOption(option, a))
	}
	if a.isInvalid() || o.isInvalid() {
		return ErrInvalid
	}
	entries := m.listEntries(key)
	n := min(len(entries), m.cfg.TimelineCap)
	if start < 0 {
		start += n
	}
	if stop < 0 {
		stop += n
	}
	start, stop = max(start, 0), min(stop, n-1)
	if start > stop {
		return m.renderEntries(nil, o)
	}
	return m.renderEntries(entries[start:stop+1], o)
}

func (m *Model) getTimelineLength(a *args) any {
	key := a.readKey()
	b := bounds{count: m.cfg.TimelineCap}
	var f filters
	for option := range a.readOptions() {
		a.require((option == "MAXID" || option == "SINCEID") && b.readOption(option, a) || f.readOption(option, a))
	}
	if a.isInvalid() {
		return ErrInvalid
	}
	return len(b.selectEntries(m.applyFilters(m.listEntries(key), f)))
}

type bounds struct {
	count                 int
	newest, since, oldest optionalID // MAXID, SINCEID, MINID
}

// readOption reads an option's values, and reports whether the option is a bound.
func (b *bounds) readOption(option string, a *args) bool {
	switch option {
	case "COUNT":
		b.count = a.readCount()
	case "MAXID":
		b.newest = a.readOptionalID()
	case "SINCEID":
		b.since = a.readOptionalID()
	case "MINID":
		b.oldest = a.readOptionalID()
	default:
		return false
	}
	return true
}

func (b *bounds) selectEntries(entries []entry) []entry {
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		return !b.newest.isAbove(e.id) || !b.since.isBelow(e.id) || !b.oldest.isBelow(e.id)
	})
	n := min(b.count, len(entries))
	if b.oldest.isSet {
		return entries[len(entries)-n:]
	}
	return entries[:n]
}

type filters struct {
	with, without uint32
	noRetweets    bool
	mutesOf       []string // at most one key
	collapse      int
}

// readOption reads an option's values, and reports whether the option is a filter.
func (f *filters) readOption(option string, a *args) bool {
	switch option {
	case "WITHFLAGS":
		f.with = a.readFlags()
	case "WITHOUTFLAGS":
		f.without = a.readFlags()
	case "NORETWEETS":
		f.noRetweets = true
	case "MUTES":
		f.mutesOf = []string{a.readKey()}
	case "COLLAPSE":
		f.collapse = a.readCount()
	default:
		return false
	}
	return true
}

func (m *Model) applyFilters(entries []entry, f filters) []entry {
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		return e.flags&f.with != f.with || e.flags&f.without != 0 || f.noRetweets && e.retweetOf != 0 ||
			slices.ContainsFunc(f.mutesOf, func(key string) bool { return m.isMuted(m.timelines[key], e) })
	})
	var kept []entry
	for i, e := range entries {
		olderEntries := entries[i+1 : min(i+1+f.collapse, len(entries))]
		repeats := func(older entry) bool { return older.id == e.retweetOf || older.retweetOf == e.retweetOf }
		if e.retweetOf == 0 || !slices.ContainsFunc(olderEntries, repeats) {
			kept = append(kept, e)
		}
	}
	return kept
}

type form struct {
	packed, withTweets bool
	viewer             optionalID
}

// readOption reads an option's values, and reports whether it belongs to the form.
func (o *form) readOption(option string, a *args) bool {
	switch option {
	case "PACKED":
		o.packed = true
	case "WITHTWEETS":
		o.withTweets = true
	case "VIEWER":
		o.viewer = a.readOptionalID()
	default:
		return false
	}
	return true
}

func (o *form) isInvalid() bool { return o.packed && o.withTweets || o.viewer.isSet && !o.withTweets }

func (m *Model) renderEntries(entries []entry, o form) any {
	if o.packed {
		var b []byte
		for _, e := range entries {
			b = binary.BigEndian.AppendUint64(b, e.id)
			b = binary.BigEndian.AppendUint64(b, e.author)
			b = binary.BigEndian.AppendUint32(b, e.flags)
			b = binary.BigEndian.AppendUint64(b, e.retweetOf)
		}
		return string(b)
	}
	return mapToArray(entries, func(e entry) []any {
		row := []any{formatDecimal(e.id), formatDecimal(e.author), int(e.flags), formatIDOrNil(e.retweetOf)}
		if o.withTweets {
			row = append(row, m.getTweetColumns(e, o.viewer)...)
		}
		return row
	})
}

// getTweetColumns returns the columns that WITHTWEETS adds to a row.
func (m *Model) getTweetColumns(e entry, viewer optionalID) []any {
	id := e.getOriginalID()
	var replyTo, text any
	if t, ok := m.getLiveTweet(id); ok {
		replyTo, text = t.replyTo.toReply(), t.text
	}
	return []any{m.getOriginalAuthor(e).toReply(), replyTo, text, m.getLikeCount(id), m.getLiked(id, viewer)}
}

// getOriginalID is the id of the tweet whose text an entry shows.
func (e entry) getOriginalID() uint64 {
	if e.retweetOf != 0 {
		return e.retweetOf
	}
	return e.id
}
