package record

import "math"

// An Export describes how a record is written to an export and imported again.
type Export struct {
	// Line is the value of the line's "type" member.
	Line string
	// Members are the line's other members, in order.
	Members []Member
	// Command builds the idempotent command that makes a server log r.
	Command func(c CommandBuilder, r *Record)
	// Reply is the meaning of a successful reply to Command.
	Reply ReplyKind
}

// A Member maps a member of an export line to a field of a record. It is required
// unless Option or OmitZero is set.
type Member struct {
	Name   string
	Field  Fields // 0 for AsOption
	Format Format
	// Option, if not 0, is set in the record if and only if the member is present.
	Option Options
	// OmitZero omits a numeric member whose value is 0.
	OmitZero bool
	// Max is the largest valid value for AsNumber. 0 means math.MaxInt64.
	Max uint64
	// Names is the name of each value for AsName. A value with an empty name is invalid.
	Names []string
}

// A Format is the JSON representation of a Member.
type Format uint8

// The formats.
const (
	AsID      Format = iota + 1 // a decimal string, since JavaScript rounds large numbers
	AsNumber                    // a number
	AsName                      // one of Member.Names
	AsOption                    // true
	AsText                      // a string, or AsBinary if the bytes are not UTF-8
	AsBinary                    // {"base64": "..."}
	AsSources                   // an array of AsText
)

// The members that several line types share.
var (
	KeyMember       = Member{Name: "key", Field: FieldKey, Format: AsText}
	IDMember        = Member{Name: "id", Field: FieldID, Format: AsID}
	UserMember      = Member{Name: "user", Field: FieldUser, Format: AsID}
	AuthorMember    = Member{Name: "author", Field: FieldUser, Format: AsID}
	FlagsMember     = Member{Name: "flags", Field: FieldFlags, Format: AsNumber, OmitZero: true, Max: math.MaxUint32}
	RetweetOfMember = Member{Name: "retweet_of", Field: FieldRetweetOf, Format: AsID, OmitZero: true}
)

// A CommandBuilder encodes one command. Each method returns its receiver.
type CommandBuilder interface {
	Start(name string) CommandBuilder
	AddString(argument string) CommandBuilder
	AddBytes(argument []byte) CommandBuilder
	AddUint(argument uint64) CommandBuilder
}

// A ReplyKind determines whether an import counts a row as new.
type ReplyKind uint8

// The kinds of reply.
const (
	NewCount  ReplyKind = iota // the reply is 1 if the row is new, and otherwise 0
	AlwaysNew                  // the command succeeds only for a new row
	NeverNew                   // the reply does not show whether the row is new
)
