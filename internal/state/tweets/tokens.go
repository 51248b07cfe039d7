package tweets

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"tlcache/internal/state/record"
	"tlcache/internal/storage/arena"
	"tlcache/internal/storage/rows"
	"tlcache/internal/storage/sets"
)

const tokenTTLMillis = 24 * 60 * 60 * 1000

// tokens maps each author's idempotency tokens to the posts that used them, for tokenTTLMillis.
type tokens struct {
	byDigest *rows.Table              // tokenDigest → tokenRow
	queue    sets.Family[queuedToken] // one set, oldest first
}

type tokenDigest [16]byte

type tokenUse struct {
	id uint64
	at int64
}

// A tokenRow identifies the post that used a token. In format 1 it is the tokenUse alone.
type tokenRow struct {
	tokenUse
	postDigest uint64 // from digestPost; 0 if the token was used under format 1
	created    int64
}

type queuedToken struct {
	serial uint64
	tokenUse
	digest tokenDigest
}

func (u tokenUse) isExpired(now int64) bool { return now-u.at >= tokenTTLMillis }

func digestToken(r *record.Record) tokenDigest {
	sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(make([]byte, 0, 64), r.User), r.Name...))
	return tokenDigest(sum[:])
}

// digestPost returns a nonzero digest of the fields that a retry of the post r must repeat, except
// its creation time, which a retry may omit. The record carries the digest because the archive's
// copy of the log has no text.
func (s *Store) digestPost(r *record.Record) uint64 {
	var sources [MaxSources][]byte
	content := record.Record{
		Op: OpPost, Options: r.Options & record.IsReply, User: r.User, Flags: r.Flags, Name: r.Name, Text: r.Text,
		ReplyTo: r.ReplyTo, ReplyAuthor: r.ReplyAuthor, Sources: append(sources[:0], r.Sources...),
	}
	if r.RetweetOf != 0 {
		content.RetweetOf = s.ResolveOriginal(r.RetweetOf)
	}
	slices.SortFunc(content.Sources, bytes.Compare)
	return max(DigestText(content.Append(make([]byte, 0, 512))), 1)
}

// findByToken sets r.ID to the id of the earlier post with r's token, if there is one.
// It returns ErrTokenConflict if that post differs from r.
func (s *Store) findByToken(r *record.Record) (found bool, err error) {
	var earlier tokenRow
	digest := digestToken(r)
	if copy(arena.Bytes(&earlier), s.tokens.byDigest.Get(digest[:])) == 0 || earlier.isExpired(r.Time) {
		return false, nil
	}
	if !s.isRetry(r, earlier) {
		return false, ErrTokenConflict
	}
	r.ID = earlier.id
	return true, nil
}

func (s *Store) isRetry(r *record.Record, earlier tokenRow) bool {
	if earlier.postDigest != 0 {
		return r.Count == earlier.postDigest && (!r.Has(record.HasCreated) || r.Created == earlier.created)
	}
	// Without a digest only the stored tweet can show a difference. A token's retweet
	// may be an earlier one of the same original, with other flags and sources.
	switch t, ok := s.Get(earlier.id); {
	case !ok:
		return true
	case t.RetweetOf != 0:
		return r.RetweetOf != 0 && s.ResolveOriginal(r.RetweetOf) == t.RetweetOf
	default:
		return s.isSamePost(t, r)
	}
}

// StoreToken records that the token of r maps to r.ID.
func (s *Store) StoreToken(r *record.Record) {
	token, queue := queuedToken{0, tokenUse{r.ID, r.Time}, digestToken(r)}, s.tokens.queue.GetSet(0)
	if newest := queue.LeafItemsUpTo(math.MaxUint64); len(newest) > 0 {
		token.serial = newest[len(newest)-1].serial + 1
	}
	queue.Add(token)
	s.tokens.byDigest.Put(token.digest[:], arena.Bytes(&tokenRow{token.tokenUse, r.Count, getCreationTime(r)}))
}

// HasExpiredTokens reports whether PurgeTokens has work to do.
func (s *Store) HasExpiredTokens(now int64) bool {
	oldest := s.tokens.queue.GetSet(0).LeafItemsFrom(0)
	return len(oldest) > 0 && oldest[0].isExpired(now)
}

// PurgeTokens removes up to limit tokens that have expired at the Unix millisecond now.
func (s *Store) PurgeTokens(now int64, limit int) {
	queue := s.tokens.queue.GetSet(0)
	expired := queue.CollectFirst(limit)
	if end := slices.IndexFunc(expired, func(token queuedToken) bool { return !token.isExpired(now) }); end >= 0 {
		expired = expired[:end]
	}
	rows.ForEach(s.tokens.byDigest, len(expired), func(i int) {
		token := &expired[i]
		if use, _ := rows.Load[tokenUse](s.tokens.byDigest, token.digest[:]); use == token.tokenUse {
			s.tokens.byDigest.Delete(token.digest[:])
		}
		queue.Remove(token.serial)
	})
}
