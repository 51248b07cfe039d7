package edgelist

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Columns chooses the follower's column and the followee's, both by their
// names in the header or both by number, counting from 1.
type Columns struct {
	names   [2]string
	numbers [2]int
}

// UnmarshalText reads "FOLLOWER,FOLLOWEE".
func (c *Columns) UnmarshalText(text []byte) error {
	follower, followee, _ := strings.Cut(string(text), ",")
	*c = Columns{names: [2]string{strings.TrimSpace(follower), strings.TrimSpace(followee)}}
	numbered := 0
	for i, name := range c.names {
		if n, err := strconv.Atoi(name); err == nil {
			c.numbers[i] = n
			numbered++
		}
	}
	distinct := !strings.EqualFold(c.names[0], c.names[1])
	if numbered > 0 {
		distinct = min(c.numbers[0], c.numbers[1]) > 0 && c.numbers[0] != c.numbers[1]
	}
	if !distinct || slices.Contains(c.names[:], "") || strings.Contains(followee, ",") {
		return errors.New("give two different columns, the follower's first: two names, or two numbers from 1")
	}
	return nil
}

func (c Columns) isByNumber() bool { return c.numbers[0] > 0 }

func (c Columns) isByName() bool { return c.names[0] != "" && !c.isByNumber() }

// columnIndexes holds the indexes of the two fields that make an edge.
type columnIndexes struct{ follower, followee int }

// findInHeader returns the indexes of c.names in header.
func (c Columns) findInHeader(header [][]byte) (columnIndexes, bool) {
	names := make([]string, len(header))
	for i, field := range header {
		names[i] = strings.ToLower(string(field))
	}
	p := columnIndexes{findUnique(names, strings.ToLower(c.names[0])), findUnique(names, strings.ToLower(c.names[1]))}
	return p, p.isValid()
}

func (p columnIndexes) isValid() bool { return p.follower >= 0 && p.followee >= 0 }

func (p columnIndexes) maxIndex() int { return max(p.follower, p.followee) }

// findUnique returns the index of the only name that is in words, or -1 if none or several
// are.
func findUnique(names []string, words ...string) int {
	isMatch := func(name string) bool { return slices.Contains(words, name) }
	i := slices.IndexFunc(names, isMatch)
	if slices.ContainsFunc(names[i+1:], isMatch) {
		return -1
	}
	return i
}

var (
	followerWords = []string{"follower", "followedby", "subscriber", "fan"}
	followeeWords = []string{"followee", "followed", "following", "follows", "friend", "leader"}
	targetWords   = []string{"to", "target", "dst", "dest", "destination"}
	userWords     = []string{"user", "account", "member", "uid"}

	// headerWords are the (follower, followee) name pairs, in descending priority. "user" takes
	// whichever role remains. "source" is the follower in a graph but the followee in tlcache.
	headerWords = [][2][]string{
		{followerWords, followeeWords},
		{{"from", "source", "src"}, targetWords},
		{followerWords, slices.Concat(userWords, targetWords)},
		{userWords, slices.Concat(followeeWords, targetWords)},
		{slices.Concat(followerWords, userWords), {"author", "group"}},
		{followerWords, {"source"}},
		{{"a"}, {"b"}},
		{{"u"}, {"v"}},
		{{"1"}, {"2"}},
	}

	notAlphanumeric = regexp.MustCompile(`[^\pL\pN]+`)
)

// extractKeyword reduces a column name to the word that gives its role: "from" for
// "FromNodeId", "1" for "user_1" and "user" for "user_id".
func extractKeyword(field []byte) string {
	name := strings.ToLower(notAlphanumeric.ReplaceAllString(string(field), ""))
	if name == "" || isDigit(name[0]) {
		return ""
	}
	for _, affix := range []string{"id", "user", "node", "account"} {
		if rest := strings.TrimSuffix(strings.TrimPrefix(name, affix), affix); rest != "" && name != "uid" {
			name = rest
		}
	}
	return name
}

func extractKeywords(fields [][]byte) []string {
	words := make([]string, len(fields))
	for i, field := range fields {
		words[i] = extractKeyword(field)
	}
	return words
}

// recognizeHeader finds the two columns in a header that uses well-known names.
func recognizeHeader(header [][]byte) (columnIndexes, bool) {
	names := extractKeywords(header)
	for _, pair := range headerWords {
		if p := (columnIndexes{findUnique(names, pair[0]...), findUnique(names, pair[1]...)}); p.isValid() {
			return p, true
		}
	}
	return columnIndexes{}, false
}

// isSentence matches text such as "A follows B" and "follower -> followee".
func isSentence(words [][]byte) bool {
	return len(words) > 2 && slices.Contains([]string{"follows", "to", "and", "->", "=>", "→"}, string(words[1]))
}
