package command

import (
	"encoding/binary"
	"slices"

	"tlcache/internal/service"
	"tlcache/protocol"
	"tlcache/server"
	"tlcache/timelinecache"
)

const (
	boundsSyntax  = "[COUNT n] [MAXID id] [SINCEID id|MINID id]"
	filtersSyntax = "[WITHFLAGS mask] [WITHOUTFLAGS mask] [NORETWEETS] [MUTES key] [COLLAPSE n]"
	formSyntax    = "[PACKED|WITHTWEETS [VIEWER user]]"
)

var (
	pageOptions = []string{
		"PACKED", "COUNT", "MAXID", "SINCEID", "MINID", "WITHTWEETS", "VIEWER",
		"WITHFLAGS", "WITHOUTFLAGS", "NORETWEETS", "MUTES", "COLLAPSE",
	}
	formOptions  = []string{"PACKED", "WITHTWEETS", "VIEWER"}
	countOptions = []string{"MAXID", "SINCEID", "WITHFLAGS", "WITHOUTFLAGS", "NORETWEETS", "MUTES", "COLLAPSE"}
)

// A pageRequest is a service request and the form of its reply.
type pageRequest struct {
	service.PageRequest
	isPacked bool
}

// parsePage parses the remaining arguments, which must be among options, into p.
func (a *Args) parsePage(p *pageRequest, options []string) error {
	for a.HasNext() {
		switch option := a.ParseOption(options...); option {
		case "PACKED":
			p.isPacked = true
		case "NORETWEETS", "WITHTWEETS":
			a.check(p.SetOption(option, nil))
		default:
			a.check(p.SetOption(option, a.Next(option)))
		}
	}
	if p.isPacked && p.WithTweets {
		a.Failf("syntax error: PACKED and WITHTWEETS cannot be combined")
	}
	a.check(p.Validate())
	return a.Err
}

func (a *Args) parseIndex(name string) int64 {
	argument := a.Next(name)
	index, ok := protocol.ParseInt(argument)
	if !ok {
		a.Failf("%s must be an integer, such as 0 or -1, not %s", name, service.Quote(argument))
	}
	return index
}

func looksLikeInteger(argument []byte) bool {
	return len(argument) > 0 && (argument[0] == '-' || argument[0]-'0' < 10)
}

// A parsedRange caches the options of the last TL.RANGE, which the next one usually repeats.
type parsedRange struct {
	// cacheKey determines the reply for a given timeline: 1 for RESP3 or else 0, then the options
	// as appendArguments encodes them.
	cacheKey []byte
	request  pageRequest
	isValid  bool
}

// parseRange parses the arguments that follow TL.RANGE's key into c.lastRange.
func (c *Call) parseRange() error {
	last, p, version := &c.lastRange, &c.lastRange.request, byte(BoolToInt(c.Out.RESP3))
	if last.isValid && c.Err == nil && last.cacheKey[0] == version && matchesArguments(last.cacheKey[1:], c.Rest) {
		return nil
	}
	last.cacheKey = appendArguments(append(last.cacheKey[:0], version), c.Rest)
	options := pageOptions
	*p = pageRequest{PageRequest: service.NewPageRequest()}
	if p.IsIndexed = c.HasNext() && looksLikeInteger(c.Rest[0]); p.IsIndexed {
		p.Start, p.Stop, options = c.parseIndex("start"), c.parseIndex("stop"), formOptions
	}
	err := c.parsePage(p, options)
	last.isValid = err == nil && p.Mutes == nil // Mutes borrows from this request
	return err
}

// appendArguments appends each argument, preceded by its length, to dst.
func appendArguments(dst []byte, arguments [][]byte) []byte {
	for _, argument := range arguments {
		dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(argument))), argument...)
	}
	return dst
}

// matchesArguments reports whether encoded is what appendArguments makes of arguments.
func matchesArguments(encoded []byte, arguments [][]byte) bool {
	for _, argument := range arguments {
		end := 4 + len(argument)
		if len(encoded) < end || int(binary.LittleEndian.Uint32(encoded)) != len(argument) || string(encoded[4:end]) != string(argument) {
			return false
		}
		encoded = encoded[end:]
	}
	return len(encoded) == 0
}

func readTimeline(c *Call) error {
	key := c.ParseKey()
	if err := c.parseRange(); err != nil {
		return err
	}
	return c.Service.EncodeTimeline(key, &c.lastRange.request.PageRequest, c.lastRange.cacheKey, (*rangeEncoder)(c))
}

// A rangeEncoder is the Call of a TL.RANGE, as a service.PageEncoder.
type rangeEncoder Call

func (e *rangeEncoder) EncodePage(page []service.Entry) ([]byte, error) {
	start := len(e.Out.Buf)
	err := (*Call)(e).writePage(page, &e.lastRange.request)
	return e.Out.Buf[start:], err
}

func (e *rangeEncoder) WriteEncoded(encoded []byte) { e.Out.Buf = append(e.Out.Buf, encoded...) }

func countTimeline(c *Call) error {
	key, p := c.ParseKey(), pageRequest{PageRequest: service.NewPageRequest()}
	if err := c.parsePage(&p, countOptions); err != nil {
		return err
	}
	return c.replyCount(c.Service.CountTimeline(key, p.PageRequest))
}

func listTweets(c *Call) error {
	source, p := c.parseSource(), pageRequest{PageRequest: service.NewPageRequest()}
	if err := c.parsePage(&p, pageOptions); err != nil {
		return err
	}
	page, err := c.Service.ReadSource(source, &p.PageRequest)
	if err != nil {
		return err
	}
	return c.writePage(page, &p)
}

func (c *Call) writePage(page []service.Entry, p *pageRequest) error {
	if p.isPacked {
		timelinecache.EncodeEntries(c.Out.ReserveBulk(len(page)*timelinecache.EncodedEntryBytes), page)
		return nil
	}
	if c.Out.WriteArrayHeader(len(page)); p.WithTweets {
		return c.writeRowsWithTweets(page, p.Viewer)
	}
	for i := range page {
		e := &page[i]
		c.Out.WriteRow(4, e.ID, e.Author, e.Flags, e.RetweetOf)
	}
	return nil
}

func (c *Call) writeRowsWithTweets(page []service.Entry, viewer service.OptionalID) error {
	out := c.Out
	for entries := range slices.Chunk(page, service.MaxDetailRows) {
		details := c.Service.ReadDetails(entries, viewer)
		for i := range entries {
			e, d := &entries[i], &details[i]
			out.WriteRow(9, e.ID, e.Author, e.Flags, e.RetweetOf)
			out.WriteOptionalUint(d.OriginalAuthor.ID, d.OriginalAuthor.IsSet)
			out.WriteOptionalUint(d.ReplyTo.ID, d.ReplyTo.IsSet)
			if d.HasTweet {
				out.WriteBulk(d.Text)
			} else {
				out.WriteNull()
			}
			out.WriteInt(int64(d.Likes))
			out.WriteInt(BoolToInt(d.IsLiked))
			if len(out.Buf) > server.FlushBytes {
				if err := c.CheckReplySize(); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
