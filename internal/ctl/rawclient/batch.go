package rawclient

import (
	"strconv"

	"github.com/tidwall/redcon"
)

// Batch is a pipeline of encoded commands. The zero value is an empty batch:
//
//	b.StartCommand("TL.FOLLOW").AddKey("home:", 7).AddUint(12).EndCommand()
type Batch struct {
	encoded []byte

	// arguments buffers the current command until EndCommand, because argumentCount precedes the
	// arguments on the wire.
	arguments     []byte
	argumentCount int

	scratch []byte
}

// StartCommand starts a command. Call EndCommand after adding its arguments.
func (b *Batch) StartCommand(name string) *Batch {
	b.arguments, b.argumentCount = b.arguments[:0], 0
	return b.AddString(name)
}

// AddString adds a string argument.
func (b *Batch) AddString(arg string) *Batch {
	b.arguments = redcon.AppendBulkString(b.arguments, arg)
	b.argumentCount++
	return b
}

// AddBytes adds a copy of arg as an argument.
func (b *Batch) AddBytes(arg []byte) *Batch {
	b.arguments = redcon.AppendBulk(b.arguments, arg)
	b.argumentCount++
	return b
}

// AddUint adds a decimal argument.
func (b *Batch) AddUint(n uint64) *Batch { return b.AddKey("", n) }

// AddKey adds one argument: prefix followed by n in decimal.
func (b *Batch) AddKey(prefix string, n uint64) *Batch {
	b.scratch = strconv.AppendUint(append(b.scratch[:0], prefix...), n, 10)
	return b.AddBytes(b.scratch)
}

// EndCommand appends the current command to the batch.
func (b *Batch) EndCommand() {
	b.encoded = append(redcon.AppendArray(b.encoded, b.argumentCount), b.arguments...)
}

// Size returns the encoded size in bytes of the completed commands.
func (b *Batch) Size() int { return len(b.encoded) }

// TakeEncoded returns the encoded commands and resets the batch. The caller owns the result.
func (b *Batch) TakeEncoded() []byte {
	encoded := b.encoded
	b.encoded = nil
	return encoded
}

// AppendEncoded appends encoded commands that [Batch.TakeEncoded] returned.
func (b *Batch) AppendEncoded(encoded []byte) { b.encoded = append(b.encoded, encoded...) }

func (b *Batch) reset() { b.encoded = b.encoded[:0] }
