package archiver_test

import (
	"fmt"
	"slices"
	"testing"
)

// The server erases each of these sets in several background steps.
func TestDeletedUserLeavesNoFollowsOrLikes(t *testing.T) {
	const count = 300
	s := startServer(t)
	s.sendAndArchive("TWEET.POST 1 deleted ID 1", "TWEET.POST 2 kept ID 2", "TWEET.POST 2 deleted ID 3", "LIKE.ADD 2 3", "TL.FOLLOW home:3 2")
	for _, format := range []string{
		"TL.FOLLOW home:1 %d", "TL.FOLLOW home:%d 1", "TWEET.POST 2 kept ID %d", "LIKE.ADD %d 1", "LIKE.ADD 1 %d", "LIKE.ADD 3 %d",
	} {
		s.sendCommands(count, func(i int) string { return fmt.Sprintf(format, 10+i) })
	}
	s.sendAndArchive("LIKE.ADD 2 1", "TL.FOLLOW home:3 1")
	tables := []string{"follows", "likes", "likes_by_user", "like_counts"}
	if actual, expected := len(s.readRows(tables...)), (2*count+2)+2*(3*count+2)+(count+3); actual != expected {
		t.Fatalf("before the deletion the tables have %d rows, expected %d", actual, expected)
	}

	s.sendAndArchive("USER.DEL 1", "TWEET.DEL 3")
	expected := []string{
		`follows{"timeline": "home:3", "source": "2", "since_id": null}`,
		`likes{"tweet": 2, "bucket": 3, "user": 3}`,
		`likes_by_user{"user": 3, "bucket": 2, "tweet": 2}`,
		`like_counts{"tweet": 2, "likes": 1}`,
	}
	if actual := s.readRows(tables...); !slices.Equal(actual, expected) {
		t.Errorf("after the deletion the tables have %q, expected %q", actual, expected)
	}
}
