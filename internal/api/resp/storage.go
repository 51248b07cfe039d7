package resp

import (
	"tlcache/internal/api/resp/command"
	"tlcache/internal/state/snapshot"
)

func storageCommands() []command.Spec {
	return []command.Spec{
		{
			Name: "SNAPSHOT.OPEN", Syntax: "BACKUP|RECORDS", Arity: 2, Flags: command.Blocks | command.NotInMulti | command.AfterBarrier,
			Summary: "Starts to send this connection a snapshot of the data: as a backup file, or as the records that tlctl export reads. " +
				"Two may be open on a server. One ends with its connection, the next SNAPSHOT.OPEN there, or two minutes without a read.",
			Reply: "The snapshot's log position; BUSY if two are open; DISKFULL if the checkpoint that comes first does not fit on the disk.",
			Run:   openSnapshot,
		},
		{
			Name: "SNAPSHOT.READ", Arity: 1, Flags: command.Blocks | command.NotInMulti,
			Summary: "Fetches the next bytes of this connection's snapshot.",
			Reply:   "Up to 256 KiB, which is empty if none were ready within a second; nil at the end.",
			Run:     readSnapshot,
		},
		{
			Name: "STORAGE.PURGE", Arity: 1, Flags: command.Blocks | command.NotInMulti | command.Broadcast,
			Summary: "Removes deleted and replaced tweet text, hash fields and hash values from the files of the data directory, which otherwise happens within 24 hours. " +
				"It waits for running backups and exports. Other clients are not blocked.",
			Reply: "OK once the data is removed; BACKLOG if the Cassandra archive still needs the log and makes no progress for 10 seconds; " +
				"DISKFULL if the purge does not fit above the disk reserve; BUSY if this connection has a snapshot open.",
			Run: func(c *command.Call) error { return c.ReplyOK(c.Service.PurgeStorage()) },
		},
	}
}

func openSnapshot(c *command.Call) error {
	form := snapshot.Backup
	if c.ParseOption("BACKUP", "RECORDS") == "RECORDS" {
		form = snapshot.Records
	}
	if c.Err != nil {
		return c.Err
	}
	position, err := c.Service.OpenSnapshot(form)
	c.Out.WriteInt(int64(position))
	return err
}

func readSnapshot(c *command.Call) error {
	chunk, isOpen, err := c.Service.ReadSnapshot()
	if isOpen {
		c.Out.WriteBulk(chunk)
	} else {
		c.Out.WriteNull()
	}
	return err
}
