package tweets

import "tlcache/internal/state/record"

var postExport = record.Export{
	Line: "tweet",
	Members: []record.Member{
		record.IDMember, record.AuthorMember, record.FlagsMember, record.RetweetOfMember,
		{Name: "created_ms", Field: record.FieldCreated, Format: record.AsNumber, Option: record.HasCreated},
		{Name: "reply_to", Field: record.FieldReplyTo, Format: record.AsID, Option: record.IsReply},
		{Name: "reply_author", Field: record.FieldReplyAuthor, Format: record.AsID, Option: record.IsReply},
		{Name: "generated_id", Format: record.AsOption, Option: record.GeneratedID},
		{Name: "sources", Field: record.FieldSources, Format: record.AsSources},
		{Name: "text", Field: record.FieldText, Format: record.AsText},
	},
	Command: buildImportCommand,
}

var statusMember = record.Member{
	Name: "mark", Field: record.FieldCount, Format: record.AsName, Names: []string{Hidden: "hidden", Deleted: "deleted"},
}

var tweetStatusExport = record.Export{
	Line:    "tweet_mark",
	Members: []record.Member{record.IDMember, statusMember},
	Command: func(c record.CommandBuilder, r *record.Record) {
		c.Start([...]string{Hidden: "TWEET.HIDE", Deleted: "TWEET.DEL"}[r.Count]).AddUint(r.ID)
	},
}

var userStatusExport = record.Export{
	Line:    "user_mark",
	Members: []record.Member{record.UserMember, statusMember},
	Command: func(c record.CommandBuilder, r *record.Record) {
		c.Start([...]string{Hidden: "USER.HIDE", Deleted: "USER.DEL"}[r.Count]).AddUint(r.User)
	},
}

func buildImportCommand(c record.CommandBuilder, r *record.Record) {
	c.Start("TWEET.IMPORT").AddUint(r.User).AddBytes(r.Text).AddString("ID").AddUint(r.ID)
	if r.Has(record.GeneratedID) {
		c.AddString("GENERATED")
	}
	for _, source := range r.Sources {
		c.AddString("TO").AddBytes(source)
	}
	if r.Flags != 0 {
		c.AddString("FLAGS").AddUint(uint64(r.Flags))
	}
	if r.Has(record.HasCreated) {
		c.AddString("CREATED").AddUint(uint64(r.Created))
	}
	if r.Has(record.IsReply) {
		c.AddString("REPLYTO").AddUint(r.ReplyTo).AddUint(r.ReplyAuthor)
	}
	if r.RetweetOf != 0 {
		c.AddString("RETWEET").AddUint(r.RetweetOf)
	}
}
