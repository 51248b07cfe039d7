package jsonl

import (
	"bytes"
	"slices"

	"tlcache/internal/ctl/input"
)

// An audienceRule decides whether a member restricts who may read a tweet.
type audienceRule uint8

const (
	noRule         audienceRule = iota
	ruleVisibility              // restricted unless the value is known to be public
	ruleTweetFlag               // restricted if set
	ruleUserFlag                // restricted if set, on the tweet or on its author
	rulePublicFlag              // restricted unless true
	rulePublished               // restricted if false; it may also be a time
	ruleStatus                  // restricted unless the value is known to be published
	ruleState                   // restricted if the value is in unpublishedStates; it may also be a region
	ruleLabels                  // Bluesky's labels, on the tweet or on its author
	ruleAddressees              // ActivityPub's "to"
)

// audienceRuleNames lists the normalized member names of each rule. Mastodon's
// "locked" is absent because it restricts follows, not reads.
var audienceRuleNames = map[audienceRule]string{
	ruleVisibility: "visibility privacy audience scope",
	ruleTweetFlag: "direct isdirect isdm isdirectmessage directmessage followersonly isfollowersonly friendsonly subscribersonly " +
		"localonly islocalonly draft isdraft restricted isrestricted limitedscope circleid visibleuserids " +
		"recipient recipients recipientid recipientids trustedfriendsinforesult exclusivetweetinfo scopes " +
		"withheld withheldcopyright withheldincountries",
	ruleUserFlag: "protected isprotected private isprivate userprotected authorprotected suspended " +
		"requiresignintoviewcontents",
	rulePublicFlag: "public ispublic ispublished visible isvisible",
	rulePublished:  "published",
	ruleStatus:     "status poststatus",
	ruleState:      "state",
	ruleLabels:     "labels",
	ruleAddressees: "to",
}

var (
	// Anyone may read an "unlisted" (Mastodon, Pleroma) or "home" (Misskey) post.
	publicVisibilities = []string{"public", "everyone", "unlisted", "home"}
	publishedStatuses  = []string{"published", "publish", "posted", "sent", "active", "live", "visible", "approved", "normal", "ok"}
	unpublishedStates  = []string{
		"draft", "scheduled", "pending", "unpublished", "hidden", "deleted", "removed", "rejected", "trash", "spam",
		"private", "direct", "limited", "restricted", "protected", "friends", "followers", "followers_only",
	}
	restrictiveLabels = []string{"!no-unauthenticated", "!hide", "!takedown", "!suspend"}
)

// applyAudienceRule records f in t if it restricts the audience. f is one of members.
func (p *rowParser) applyAudienceRule(rule audienceRule, f *field, members object, t *tweetFields) {
	if !p.isRestrictive(rule, *f, members) {
		return
	}
	if t.tweetRestriction == nil {
		t.tweetRestriction = f
	}
	if t.userRestriction == nil && (rule == ruleUserFlag || rule == ruleLabels) {
		t.userRestriction = f
	}
}

func (p *rowParser) isRestrictive(rule audienceRule, f field, members object) bool {
	switch rule {
	case ruleVisibility:
		// Mastodon's statuses table, identified by spoiler_text, stores public as 0
		// and unlisted as 1. In another schema 1 may mean private.
		isPublicNumber := string(f.text()) == "0" || string(f.text()) == "1" && members.get("spoiler_text").isPresent()
		return !isPublicNumber && !isOneOf(f, publicVisibilities)
	case ruleTweetFlag, ruleUserFlag:
		value, isBool := input.ParseBool(f.text())
		return value || !isBool && f.isSet()
	case rulePublicFlag:
		value, _ := input.ParseBool(f.text())
		return !value
	case rulePublished:
		value, isBool := input.ParseBool(f.text())
		return isBool && !value
	case ruleStatus:
		return f.isString() && f.isSet() && !isOneOf(f, publishedStatuses) && !isOneOf(f, publicVisibilities)
	case ruleState:
		return f.isString() && isOneOf(f, unpublishedStates)
	case ruleLabels:
		return slices.ContainsFunc(p.parseArray(f), func(label field) bool { return isOneOf(p.parseObject(label).get("val"), restrictiveLabels) })
	case ruleAddressees:
		// A string that is not a URL is the name of the user who is replied to.
		hasAddressees := f.isArray() && f.isSet() || f.isString() && bytes.Contains(f.text(), []byte("://"))
		return hasAddressees && !p.hasPublicCollection(f) && !p.hasPublicCollection(members.get("cc"))
	default:
		return false
	}
}

func isOneOf(f field, values []string) bool {
	text := f.text()
	return slices.ContainsFunc(values, func(value string) bool { return bytes.EqualFold(text, []byte(value)) })
}

// hasPublicCollection accepts one addressee or an array of them.
func (p *rowParser) hasPublicCollection(addressees field) bool {
	return isPublicCollection(addressees) || slices.ContainsFunc(p.parseArray(addressees), isPublicCollection)
}

func isPublicCollection(addressee field) bool {
	return isOneOf(addressee, []string{"https://www.w3.org/ns/activitystreams#Public", "as:Public", "Public"})
}

// reachesFollowers reports whether row would be delivered to its author's followers.
func reachesFollowers(row *Row) bool {
	return len(row.Sources) == 0 || slices.ContainsFunc(row.Sources, func(source []byte) bool {
		id, err := input.ParseID(source)
		return err == nil && id == row.User
	})
}
