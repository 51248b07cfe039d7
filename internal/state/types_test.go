package state_test

import (
	"slices"
	"testing"

	"tlcache/internal/state"
	"tlcache/internal/state/record"
)

// Logs on disk contain these ops. Add a new type at the end.
func TestOpsAreStable(t *testing.T) {
	expected := []string{
		1: "SetClock", 2: "SetCap", 3: "Flush", 4: "Drop", 5: "Expire", 6: "PurgeExpired",
		7: "Push", 8: "RemovePushed", 9: "Follow", 10: "Unfollow", 11: "Mute", 12: "Unmute",
		13: "Post", 14: "Edit", 15: "SetTweetStatus", 16: "SetUserStatus", 17: "EraseTweets", 18: "PurgeTokens",
		19: "Like", 20: "Unlike", 21: "EraseLikes", 22: "SetField", 23: "DeleteField",
		24: "CreateFilter", 25: "AddToFilter", 26: "LoadFilter",
		27: "StoreToken", 28: "Configure", 29: "AdvanceIDs", 30: "UserUnlinked",
		31: "IndexLikes", 32: "EraseUserLikes", 33: "EraseTweetLikes", 34: "Reclaim", 35: "IndexReplies",
	}
	actual := []string{""}
	for recordType := range state.AllRecordTypes() {
		actual = append(actual, recordType.Name)
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("the record types by op are\n%q\nexpected\n%q", actual, expected)
	}
}

func TestRecordTypesAreComplete(t *testing.T) {
	typesByLine := map[string]string{"end": "the end line"}
	for recordType := range state.AllRecordTypes() {
		require := func(ok bool, requirement string) {
			t.Helper()
			if !ok {
				t.Errorf("record type %d (%s) needs %s", recordType.Op, recordType.Name, requirement)
			}
		}
		export := recordType.Export
		require(recordType.Apply != nil, "Apply")
		require(recordType.Invalidates != 0, "Invalidates")
		require(recordType.Invalidates != record.PagesOfKey || recordType.Fields&record.FieldKey != 0, "FieldKey for PagesOfKey")
		require(!recordType.HasTweetText || recordType.Fields&record.FieldText != 0, "FieldText for HasTweetText")
		require((export == nil) != (recordType.NotExported == ""), "exactly one of Export and NotExported")
		if export == nil {
			continue
		}
		require(export.Line != "" && typesByLine[export.Line] == "", "a unique Export.Line")
		typesByLine[export.Line] = recordType.Name
		isSetting := recordType.Op == state.OpSetCap || recordType.Op == state.OpConfigure
		require(export.Command != nil || isSetting, "Export.Command")
		names := map[string]bool{"": true, "type": true}
		for _, m := range export.Members {
			require(!names[m.Name] && m.Format != 0, "a unique name and a Format for the member "+m.Name)
			require(m.Field&^recordType.Fields == 0, "the field of the member "+m.Name+" in Fields")
			names[m.Name] = true
		}
	}
}
