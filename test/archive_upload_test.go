package test

import (
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestUploadKeepsARestorableArchiveAtEachStep(t *testing.T) {
	t.Parallel()
	const insertUpload = insertChunk + "upload"
	a := startArchived(t)
	a.mustDo("TWEET.POST 1 text-1. ID 1")
	archivedID := uint64(1)
	for i, step := range []struct {
		point     crashPoint
		committed bool // a restore returns the new data
	}{
		{crashPoint{"the first chunk", "", insertChunk + "(upload|base)"}, false},
		{crashPoint{"the commit of the upload", insertUpload, updateHead}, false},
		{beforeTables, true},
		{beforeErase, true},
		{crashPoint{"the blanked base", "", insertBase}, true},
		{beforeBaseSwitch, true},
		{crashPoint{"the deletion of the upload", insertBase, deleteChunks + "upload"}, true},
		{crashPoint{"the deletion of the old base", insertBase, deleteChunks + "base"}, true},
	} {
		t.Log("crash before", step.point.name)
		a.waitForEmptyBacklog()
		newID := uint64(i + 2)
		a.runWithoutCassandra(func() {
			a.mustPipeline([]command{cmdf("TWEET.DEL %d", archivedID), cmdf("TWEET.POST 1 text-%d. ID %[1]d", newID)})
		})
		a.crashAt(step.point, a.start)
		if len(a.query("SELECT id FROM tweets")) == 0 {
			t.Error("the tweets table is empty during the upload")
		}
		if a.restartOnEmptyDisk(); step.committed {
			archivedID = newID
		}
		a.expectIDs([]uint64{archivedID}, "TWEET.LIST 1")
		a.checkTables([]uint64{archivedID}, nil)
		for id := range inclusiveRange(1, newID) {
			var expected []string
			if id == archivedID {
				expected = []string{"tweets"}
			}
			if actual := a.findTablesContaining(cmdf("text-%d.", id)[0]); !slices.Equal(actual, expected) {
				t.Fatalf("the text of tweet %d is in %v, expected %v", id, actual, expected)
			}
		}
	}
	a.restoreAndCompare()
}

func TestUncommittedFirstUploadCannotBeRestored(t *testing.T) {
	t.Parallel()
	a := startArchived(t)
	a.runWithoutCassandra(func() { a.mustDo("TWEET.POST 1 text ID 1") })
	a.exec("DELETE FROM archive WHERE name = 'head'") // as in a new keyspace
	a.crashAt(crashPoint{"the first chunk", "", insertChunk + "upload"}, a.start)
	a.stop()
	a.proxy.clearCrashPoint()
	a.expectStartError(vfs.NewMem(), "has not finished uploading")
	a.start()
	a.restoreAndCompare()
}

func TestOldCopyThatRanWithoutCassandraIsRejected(t *testing.T) {
	t.Parallel()
	a := startArchived(t)
	a.mustDo("TWEET.POST 1 first ID 1")
	a.stop()
	oldCopy := a.disk.CrashClone(vfs.CrashCloneCfg{})
	a.start()
	a.mustDo("TWEET.POST 1 second ID 2")
	a.stop()

	a.disk = oldCopy
	for range 2 { // the second run starts beyond the archive's position
		a.runWithoutCassandra(func() { a.mustDo("TWEET.POST 2 longer-than-the-record-that-this-copy-lacks") })
	}
	a.expectStartError(oldCopy, "ran without --cassandra")
	a.restartOnEmptyDisk()
	a.expectIDs([]uint64{2, 1}, "TWEET.LIST 1")
}
