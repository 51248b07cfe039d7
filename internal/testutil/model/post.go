package model

import (
	"math"
	"slices"
	"time"
)

const tokenLifetime = 24 * time.Hour

type token struct {
	author uint64
	name   string
}

type tokenUse struct {
	id   uint64
	at   time.Time
	post tweet // as requested
}

// A postRequest is the parsed arguments of TWEET.POST or TWEET.IMPORT.
type postRequest struct {
	tweet
	hasID, hasToken, hasCreated bool
	token                       token
}

func (m *Model) readPostRequest(a *args, isImport bool) postRequest {
	var d postRequest
	d.author, d.text = a.readID(), a.readText()
	d.firstText, d.created = d.text, int(m.cfg.Now().UnixMilli())
	for option := range a.readOptions() {
		switch option {
		case "ID":
			d.id, d.hasID = a.readID(), true
		case "TOKEN":
			d.token, d.hasToken = token{d.author, a.readArgument()}, true
			a.require(d.token.name != "")
		case "GENERATED":
			d.hasGeneratedID = true
			a.require(isImport)
		case "TO":
			source := a.readSource()
			a.require(isGroup(source) || source == formatDecimal(d.author))
			if !slices.Contains(d.sources, source) {
				d.sources = append(d.sources, source)
			}
		case "FLAGS":
			d.flags = a.readFlags()
		case "CREATED":
			d.created, d.hasCreated = int(a.readNumber(0, math.MaxInt64)), true
		case "REPLYTO":
			d.replyTo, d.replyAuthor = a.readOptionalID(), a.readID()
		case "RETWEET":
			d.retweetOf = a.readRetweetOf()
		default:
			a.hasError = true
		}
	}
	if len(d.sources) == 0 {
		d.sources = []string{formatDecimal(d.author)}
	}
	a.require(len(d.sources) <= maxSources)
	a.require(!d.hasID || !d.hasToken)
	a.require(d.hasID || !isImport)
	a.require(d.retweetOf == 0 || d.text == "" && !d.replyTo.isSet)
	return d
}

func (m *Model) post(a *args) any { return m.publish(a, false) }

func (m *Model) importTweet(a *args) any {
	before := len(m.tweets)
	if failure, failed := m.publish(a, true).(Error); failed {
		return failure
	}
	return len(m.tweets) - before
}

func (m *Model) publish(a *args, isImport bool) any {
	d := m.readPostRequest(a, isImport)
	if a.isInvalid() {
		return ErrInvalid
	}
	target, isTargetStored := m.tweets[d.retweetOf]
	targetDeleted := m.isDeleted(d.retweetOf)
	if d.retweetOf != 0 && isTargetStored {
		d.retweetOf = target.getOriginalID()
	}

	if reply := m.checkRetry(d); reply != nil {
		return reply
	}
	if m.deletedUsers[d.author] {
		return ErrDeleted
	}
	if d.retweetOf != 0 {
		switch {
		case isImport && targetDeleted:
		case !isTargetStored || !isImport && m.isHiddenOrDeleted(target.entry):
			return ErrNotFound
		case !target.isPublic():
			return ErrPrivate
		}
		if first := m.findRetweetBy(optionalID{d.author, true}, d.retweetOf); first.isSet {
			earlier := m.tweets[first.id]
			if earlier.flags != d.flags || slices.ContainsFunc(d.sources, func(s string) bool { return !slices.Contains(earlier.sources, s) }) {
				return ErrConflict
			}
			if d.hasToken {
				m.tokens[d.token] = tokenUse{first.id, m.cfg.Now(), d.tweet}
			}
			return first.toReply()
		}
	}

	request := d.tweet
	if !d.hasID {
		d.id, d.hasGeneratedID = m.generateID(), true
	}
	if d.hasGeneratedID {
		m.lastGenerated = max(m.lastGenerated, d.id)
	}
	if d.hasToken {
		m.tokens[d.token] = tokenUse{d.id, m.cfg.Now(), request}
	}
	if !isImport {
		defer m.notifySubscribers(d.id, m.listSubscribedWithout(d.id))
	}
	m.tweets[d.id] = d.tweet
	if d.retweetOf != 0 {
		m.retweets[d.retweetOf] = append(m.retweets[d.retweetOf], d.id)
	}
	for _, source := range d.sources {
		i, _ := slices.BinarySearch(m.posted[source], d.id)
		m.posted[source] = slices.Insert(m.posted[source], i, d.id)
	}
	return formatDecimal(d.id)
}

// checkRetry returns the reply to a post whose token or id is already used, or nil.
func (m *Model) checkRetry(d postRequest) any {
	if r, ok := m.tokens[d.token]; d.hasToken && ok && m.cfg.Now().Sub(r.at) < tokenLifetime {
		if !d.isRepeatOf(r.post) {
			return ErrConflict
		}
		return formatDecimal(r.id)
	}
	if !d.hasID {
		return nil
	}
	first, isStored := m.tweets[d.id]
	switch {
	case m.isDeleted(d.id):
		return ErrDeleted
	case !isStored:
		return nil
	case d.isRepeatOf(first):
		return formatDecimal(d.id)
	default:
		return ErrConflict
	}
}

func (d postRequest) isRepeatOf(t tweet) bool {
	sorted := func(sources []string) []string { return slices.Sorted(slices.Values(sources)) }
	return d.entry == t.entry && d.text == t.firstText &&
		d.replyTo == t.replyTo && d.replyAuthor == t.replyAuthor &&
		slices.Equal(sorted(d.sources), sorted(t.sources)) &&
		(!d.hasCreated || d.created == t.created)
}

func (m *Model) generateID() uint64 {
	used := func(id uint64) bool {
		_, isStored := m.tweets[id]
		return isStored || m.deletedTweets[id] || m.hiddenTweets[id]
	}
	id := max(m.lastGenerated+1, m.getFirstIDOfNow())
	for used(id) {
		id++
	}
	return id
}

func (m *Model) getFirstIDOfNow() uint64 {
	return uint64(max(m.cfg.Now().UnixMilli()-m.cfg.IDEpoch, 0)) << m.cfg.IDTimeShift
}
