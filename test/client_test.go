package test

import (
	"bufio"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"tlcache/internal/testutil/model"
)

// testTimeout turns a hang into a failure. No passing test should approach it.
const testTimeout = 2 * time.Minute

// A client is one connection. Any I/O or protocol error fails its test.
type client struct {
	t    testing.TB
	conn net.Conn
	decoder
}

func dial(t testing.TB, addr string, resp3 bool) *client {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	c := &client{t, conn, decoder{bufio.NewReader(conn), resp3}}
	if resp3 {
		c.mustDo("HELLO 3")
	}
	return c
}

// tryDial returns nil if nothing listens at addr. The caller must close the connection.
func tryDial(t testing.TB, addr string) *client {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil
	}
	return &client{t, conn, decoder{bufio.NewReader(conn), false}}
}

// write sends commands without waiting for replies.
func (c *client) write(commands ...command) error {
	if err := c.conn.SetDeadline(time.Now().Add(testTimeout)); err != nil {
		return err
	}
	_, err := c.conn.Write(encodeCommands(commands))
	return err
}

func (c *client) send(commands ...command) {
	c.t.Helper()
	if err := c.write(commands...); err != nil {
		c.t.Fatalf("send %v: %v", commands[0], err)
	}
}

// sendIncomplete sends request without its last byte.
func (c *client) sendIncomplete(request command) {
	whole := encodeCommands([]command{request})
	_, _ = c.conn.Write(whole[:len(whole)-1]) // the server may reject it and close the connection
}

func (c *client) receive() any {
	c.t.Helper()
	reply, err := c.decode()
	if err != nil {
		c.t.Fatalf("read a reply: %v", err)
	}
	return reply
}

func (c *client) do(request command) any {
	c.t.Helper()
	c.send(request)
	return c.receive()
}

// pipeline sends commands and returns their replies. It reads while it writes, because a
// server stops reading when too many replies are unread.
func (c *client) pipeline(commands []command) []any {
	c.t.Helper()
	written := make(chan error, 1)
	go func() { written <- c.write(commands...) }()
	replies := make([]any, len(commands))
	for i := range replies {
		replies[i] = c.receive()
	}
	if err := <-written; err != nil {
		c.t.Fatalf("send a pipeline: %v", err)
	}
	return replies
}

// compare fails the test unless got, the reply to request, matches expected.
func (c *client) compare(request command, expected, got any) {
	c.t.Helper()
	if !isMatch(expected, got, c.resp3) {
		c.t.Fatalf("%v\n%s", request, formatDifference(expected, got, c.resp3))
	}
}

// expect sends request, checks that its reply matches expected, and returns the reply.
func (c *client) expect(expected any, request command) any {
	c.t.Helper()
	got := c.do(request)
	c.compare(request, expected, got)
	return got
}

// mustDo sends a formatted command and returns its reply. An error reply fails the test.
func (c *client) mustDo(format string, args ...any) any {
	c.t.Helper()
	return c.expect(model.Unspecified{}, cmdf(format, args...))
}

// mustPipeline is mustDo for a pipeline.
func (c *client) mustPipeline(commands []command) []any {
	c.t.Helper()
	replies := c.pipeline(commands)
	for i, reply := range replies {
		c.compare(commands[i], model.Unspecified{}, reply)
	}
	return replies
}

func (c *client) asArray(reply any) []any {
	c.t.Helper()
	items, ok := reply.([]any)
	if !ok {
		c.t.Fatalf("got %s, expected an array", formatReply(reply))
	}
	return items
}

// parseIDs returns the first column of a page of rows.
func (c *client) parseIDs(page any) []uint64 {
	c.t.Helper()
	var ids []uint64
	for _, row := range c.asArray(page) {
		ids = append(ids, parseID(c.t, c.asArray(row)[0]))
	}
	return ids
}

// expectIDs checks that a formatted read command returns the entries with the expected ids.
func (c *client) expectIDs(expected []uint64, format string, args ...any) {
	c.t.Helper()
	if got := c.parseIDs(c.mustDo(format, args...)); !slices.Equal(got, expected) {
		c.t.Fatalf("%v\n got %v\nexpected %v", cmdf(format, args...), got, expected)
	}
}

// scanSorted iterates an SSCAN-like command until its cursor is 0, and returns all members in
// one sorted page, as the model does.
func (c *client) scanSorted(request command) any {
	c.t.Helper()
	request = slices.Clone(request)
	members := map[string]any{}
	for {
		reply := c.do(request)
		page, ok := reply.([]any)
		if !ok || len(page) != 2 {
			return reply
		}
		for _, member := range c.asArray(page[1]) {
			name, _ := member.(string)
			members[name] = member
		}
		cursor := parseID(c.t, page[0])
		if cursor == 0 {
			break
		}
		request[2] = strconv.FormatUint(cursor, 10)
	}
	sorted := []any{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		sorted = append(sorted, members[name])
	}
	return []any{"0", sorted}
}

// getInfo returns a numeric field of INFO.
func (c *client) getInfo(field string) int {
	c.t.Helper()
	return int(parseID(c.t, c.getInfoText(field)))
}

func (c *client) getInfoText(field string) string {
	c.t.Helper()
	text, _ := c.mustDo("INFO").(string)
	_, rest, _ := strings.Cut(text, "\n"+field+":")
	value, _, found := strings.Cut(rest, "\r\n")
	if !found {
		c.t.Fatalf("INFO has no field %s:\n%s", field, text)
	}
	return value
}

// getCommandStat returns a field of the named command in INFO commandstats, which omits the
// commands that were never called.
func (c *client) getCommandStat(name, field string) int {
	c.t.Helper()
	text, _ := c.mustDo("INFO commandstats").(string)
	match := regexp.MustCompile(`(?m)^cmdstat_` + regexp.QuoteMeta(name) + `:(?:.*,)?` + field + `=(\d+)`).FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	return int(parseID(c.t, match[1]))
}

func (c *client) expectInfo(field string, expected int) {
	c.t.Helper()
	if got := c.getInfo(field); got != expected {
		c.t.Fatalf("INFO has %s:%d, expected %d", field, got, expected)
	}
}

// receiveEvent reads a Pub/Sub frame, which is a push in RESP3 and an array in RESP2. It
// returns nil for the reply to a PING.
func (c *client) receiveEvent() []any {
	c.t.Helper()
	reply := c.receive()
	if !c.resp3 {
		if items := c.asArray(reply); items[0] != "pong" {
			return items
		}
		return nil
	}
	items, ok := reply.(push)
	if !ok {
		c.compare(cmd("PING"), model.Status("PONG"), reply)
	}
	return items
}

// receiveMessages returns the messages sent to a subscriber so far. The reply to a PING follows
// the messages of all acknowledged writes, so it marks the end.
func (c *client) receiveMessages() []any {
	c.t.Helper()
	c.send(cmd("PING"))
	events := []any{}
	for event := c.receiveEvent(); event != nil; event = c.receiveEvent() {
		events = append(events, event)
	}
	return events
}
