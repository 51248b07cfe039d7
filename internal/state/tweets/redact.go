package tweets

import "tlcache/internal/storage/rows"

// The archive stores tweet text separately from other data. It redacts the text in rows and
// records, and a restore writes it back.

// RedactText zeroes the text and the text digest in a tweet's row, and keeps the length. row must
// be aligned as for DecodeRow.
func RedactText(row []byte) {
	t := viewTweet(row)
	clear(t.Text)
	t.postedTextDigest = 0
}

// RestoreText sets the current text and the PostedDigest of a redacted tweet. It ignores an id that
// is missing, deleted or a retweet.
func (s *Store) RestoreText(id uint64, text []byte, postedDigest uint64) {
	t, ok := s.Get(id)
	if !ok || t.RetweetOf != 0 {
		return
	}
	t = s.setText(s.tweets.Find(rows.EncodeKey(id)), text)
	if t.isEdited() || DigestText(text) != postedDigest {
		t.traits, t.postedTextDigest = t.traits|wasEdited, postedDigest
	}
}
