package tweets

import (
	"slices"
	"strconv"

	"tlcache/internal/state/record"
)

var statusEventTypes = map[Status]string{Visible: "unhide", Hidden: "hide", Deleted: "delete"}

// buildPostEvent includes the text only if the tweet's sources include its author.
func buildPostEvent(r *record.Record) record.Event {
	e := record.Event{Type: "post", ID: &r.ID, Author: &r.User, Flags: r.Flags, Created: getCreationTime(r), Retweets: r.RetweetOf}
	e.Imported = r.Has(record.IsImported)
	for _, source := range r.Sources {
		e.Sources = append(e.Sources, string(source))
	}
	if slices.Contains(e.Sources, strconv.FormatUint(r.User, 10)) {
		e.Text = new(string(r.Text))
	}
	if r.Has(record.IsReply) {
		e.ReplyTo = &r.ReplyTo
	}
	return e
}

func buildEditEvent(r *record.Record) record.Event {
	e := record.Event{Type: "edit", ID: &r.ID}
	if r.Has(record.IsPublic) {
		e.Text = new(string(r.Text))
	}
	return e
}

func buildTweetStatusEvent(r *record.Record) record.Event {
	return record.Event{Type: statusEventTypes[Status(r.Count)], ID: &r.ID}
}

func buildUserStatusEvent(r *record.Record) record.Event {
	return record.Event{Type: "user_" + statusEventTypes[Status(r.Count)], User: &r.User}
}
