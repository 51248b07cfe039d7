package importer

import (
	"tlcache/internal/ctl/rawclient"
	"tlcache/internal/state"
	"tlcache/internal/state/record"
)

// addCommand appends to b the command that makes the server log r.
func addCommand(b *rawclient.Batch, r *record.Record) {
	state.GetRecordType(r.Op).Export.Command(commandBuilder{b}, r)
	b.EndCommand()
}

// readReply reads the reply to the command for op, and returns 1 if its row is new.
func readReply(conn *rawclient.Conn, op record.Op) (added int, err error) {
	kind := state.GetRecordType(op).Export.Reply
	if kind == record.NewCount {
		return conn.ReadInt()
	}
	if kind == record.AlwaysNew {
		added = 1
	}
	_, err = conn.SkipReplies(1)
	return added, err
}

// commandBuilder adapts a rawclient.Batch to record.CommandBuilder.
type commandBuilder struct{ batch *rawclient.Batch }

func (c commandBuilder) Start(name string) record.CommandBuilder {
	return commandBuilder{c.batch.StartCommand(name)}
}

func (c commandBuilder) AddString(argument string) record.CommandBuilder {
	return commandBuilder{c.batch.AddString(argument)}
}

func (c commandBuilder) AddBytes(argument []byte) record.CommandBuilder {
	return commandBuilder{c.batch.AddBytes(argument)}
}

func (c commandBuilder) AddUint(argument uint64) record.CommandBuilder {
	return commandBuilder{c.batch.AddUint(argument)}
}
