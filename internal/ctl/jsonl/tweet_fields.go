package jsonl

import (
	"bytes"
	"strings"

	"tlcache/internal/ctl/input"
)

// An attribute is a property of a tweet that programs export under different names.
type attribute uint8

const (
	attrID attribute = iota
	attrAuthor
	attrAuthorObject
	attrText
	attrCreated
	attrCreatedMillis
	attrReplyTo
	attrReplyAuthor
	attrReplyObject
	attrRetweetOf
	attrReferences
	attrFlags
	attrSources
	attrHidden
	attrDeleted
	attrDeletedAt

	attributeCount
)

// attributeNames lists each attribute's normalized names, in groups of descending
// priority. Members of the same group must have equal values.
var attributeNames = [attributeCount][]string{
	attrID:            {"idstr tweetidstr", "id tweetid statusid postid"},
	attrAuthor:        {"authoridstr useridstr", "authorid userid accountid"},
	attrAuthorObject:  {"author user account"},
	attrText:          {"extendedtweet notetweet", "fulltext rawcontent", "text content", "body tweet message"},
	attrCreated:       {"createdat created", "timestamp", "datetime date"},
	attrCreatedMillis: {"createdms timestampms"},
	attrReplyTo:       {"inreplytostatusidstr", "replyto replytoid inreplyto inreplytoid inreplytostatusid inreplytotweetid", "replyid"},
	attrReplyAuthor:   {"inreplytouseridstr", "replyauthor replytoauthor replytouserid inreplytouserid inreplytoaccountid", "replyuserid inreplytouser"},
	attrReplyObject:   {"reply"},
	attrRetweetOf: {
		"retweetedstatus retweetedtweet reblog renote", "retweetedstatusidstr",
		"retweetof retweetofid retweetedstatusid retweetedtweetid reblogofid renoteid repostof repostofid",
	},
	attrReferences: {"referencedtweets"},
	attrFlags:      {"flags"},
	attrSources:    {"sources"},
	attrHidden:     {"hidden ishidden"},
	attrDeleted:    {"deleted isdeleted"},
	attrDeletedAt:  {"deletedat"},
}

// fieldSpec describes a known member name: an audience rule if rule is not
// noRule, otherwise an attribute.
type fieldSpec struct {
	attribute attribute
	rank      uint8 // index of the name's group in attributeNames
	rule      audienceRule
}

var fieldSpecs = buildFieldSpecs()

func buildFieldSpecs() map[string]fieldSpec {
	specs := map[string]fieldSpec{}
	for attr, groups := range attributeNames {
		for rank, names := range groups {
			for name := range strings.FieldsSeq(names) {
				specs[name] = fieldSpec{attribute: attribute(attr), rank: uint8(rank)}
			}
		}
	}
	for rule, names := range audienceRuleNames {
		for name := range strings.FieldsSeq(names) {
			specs[name] = fieldSpec{rule: rule}
		}
	}
	return specs
}

// tweetFields indexes the members of an object by attribute. The object is a
// tweet, or something nested in one, such as a user.
type tweetFields struct {
	selected    [attributeCount]*field
	conflicting [attributeCount]*field // same rank as selected, with a different value
	ranks       [attributeCount]uint8

	// The first member that restricts the audience of a tweet, and of all of a user's tweets.
	tweetRestriction, userRestriction *field
}

func (p *rowParser) collectTweetFields(members object) (t tweetFields) {
	var buffer [32]byte
	for i := range members {
		f := &members[i]
		if !f.isPresent() {
			continue
		}
		spec, ok := fieldSpecs[string(input.AppendNormalized(buffer[:0], f.name))]
		if !ok {
			continue
		}
		if spec.rule != noRule {
			p.applyAudienceRule(spec.rule, f, members, &t)
			continue
		}
		attr, rank := spec.attribute, spec.rank
		if string(f.raw) == `""` { // an empty column has the lowest priority
			rank = uint8(len(attributeNames[attr]))
		}
		switch selected := t.selected[attr]; {
		case selected == nil || rank < t.ranks[attr]:
			t.selected[attr], t.ranks[attr], t.conflicting[attr] = f, rank, nil
		case rank == t.ranks[attr] && !bytes.Equal(f.text(), selected.text()):
			t.conflicting[attr] = f
		}
	}
	return t
}

// getField returns the member for attr, and records an error if two members conflict.
func (p *rowParser) getField(t *tweetFields, attr attribute) field {
	selected := t.selected[attr]
	if selected == nil {
		return field{}
	}
	if other := t.conflicting[attr]; other != nil {
		p.failf("%s and %s differ, and either could be meant: remove one", input.Quote(selected.name), input.Quote(other.name))
	}
	return *selected
}

// getNestedField returns the member for attr if f is an object that has one, and otherwise f.
func (p *rowParser) getNestedField(f field, attr attribute) field {
	if !f.isObject() {
		return f
	}
	nested := p.collectTweetFields(p.parseObject(f))
	if nested.selected[attr] == nil {
		return f
	}
	return p.getField(&nested, attr)
}
