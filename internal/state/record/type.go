package record

// A Type describes the records of one Op. The package of each subject returns its
// types from a RecordTypes function, and package state indexes them by Op.
//
// RecordTypes binds Apply and Preload to the stores that it receives. It must not
// dereference them, so that a program without a state can pass nil.
type Type struct {
	Op   Op
	Name string
	// Fields is the fields that may be nonzero.
	Fields Fields

	// Apply implements state.State.Apply. It receives r by value because a pointer
	// passed to a function value would move every caller's record to the heap.
	Apply func(r Record, position uint64) (done bool, err error)
	// ReplayCost is the time to replay a record, relative to a push. 0 means 1.
	ReplayCost uint64
	// Preload, if not nil, reads from disk the rows that Apply will need.
	Preload func(*Record)
	// Invalidates selects the reads that must wait until the record is synced.
	Invalidates Scope

	// IsIrreversible is true if Apply calls DisableRollback, and so cannot be rehearsed.
	IsIrreversible bool
	// HasTweetText is true if Text is a tweet's text, which the archive redacts.
	HasTweetText bool
	// Event, if not nil, returns the event that a cluster publishes for r. The event
	// may point into r.
	Event func(r *Record) Event

	// Exactly one of Export and NotExported is set. NotExported is the reason why an
	// export needs no record of this type.
	Export      *Export
	NotExported string
}

// OnlyRemoves is the Type.NotExported of a type that adds no data.
const OnlyRemoves = "it only removes data, which the export then omits"

// DoneUnless converts the result of a write that is done unless it fails to the
// result of Type.Apply.
func DoneUnless(err error) (bool, error) { return err == nil, err }

// A Scope is the set of timeline pages whose entries a record can change. All other
// reads, including pages with tweet text, wait for every earlier write.
type Scope uint8

// The scopes.
const (
	// AllPages is correct for any record, but delays the most reads.
	AllPages Scope = iota + 1
	// NoPages is for a record that changes no entry.
	NoPages
	// PagesOfKey is the pages of the timeline Key.
	PagesOfKey
	// PagesWithNewTweet is the pages that can include the new tweet ID.
	PagesWithNewTweet
	// PagesWithTweetStatus is the pages affected when the status of tweet ID becomes Count.
	PagesWithTweetStatus
)

// An Event is a change to a tweet or a user, in the form that the consumers of a
// cluster's event stream receive.
type Event struct {
	Type     string   `json:"type"`
	Position uint64   `json:"position,string"`
	ID       *uint64  `json:"id,string,omitzero"`
	Author   *uint64  `json:"author,string,omitzero"`
	User     *uint64  `json:"user,string,omitzero"`
	Text     *string  `json:"text,omitzero"`
	Sources  []string `json:"sources,omitzero"`
	Flags    uint32   `json:"flags,omitzero"`
	Created  int64    `json:"created,omitzero"`
	ReplyTo  *uint64  `json:"reply_to,string,omitzero"`
	Retweets uint64   `json:"retweet_of,string,omitzero"`
	Imported bool     `json:"imported,omitzero"`
	// Truncated means that Text and Sources were omitted to fit max_payload.
	Truncated bool `json:"truncated,omitzero"`
}
