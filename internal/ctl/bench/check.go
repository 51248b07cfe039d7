package bench

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"

	"tlcache/internal/ctl/rawclient"
)

// A replyCheck reads replies and returns an error unless they have the expected form. It
// prevents a server from scoring well by replying with errors or empty pages.
type replyCheck func(c *rawclient.Conn) error

// expectSuccess accepts n replies of any type except error.
func expectSuccess(n int) replyCheck {
	return func(c *rawclient.Conn) error {
		_, err := c.SkipReplies(n)
		return err
	}
}

func expectInt(expected int) replyCheck {
	return func(c *rawclient.Conn) error {
		got, err := c.ReadInt()
		if err == nil && got != expected {
			return fmt.Errorf("got the reply %d, expected %d", got, expected)
		}
		return err
	}
}

func expectBulkSize(expected int) replyCheck {
	return func(c *rawclient.Conn) error {
		page, err := c.ReadBulk()
		if err == nil && len(page) != expected {
			return fmt.Errorf("got a page of %d bytes, expected %d", len(page), expected)
		}
		return err
	}
}

func expectPackedPage(entries int) replyCheck { return expectBulkSize(entries * packedEntryBytes) }

// expectArray accepts an array of the given length, whose elements checkElements reads.
func expectArray(length int, checkElements replyCheck) replyCheck {
	return func(c *rawclient.Conn) error {
		got, err := c.ReadArrayLength()
		if err != nil {
			return err
		}
		if got != length {
			return fmt.Errorf("got an array of %d, expected %d", got, length)
		}
		return checkElements(c)
	}
}

func expectPage(rows int) replyCheck { return expectArray(rows, expectSuccess(rows)) }

// expectPageIDs accepts a default page whose rows have exactly the given ids.
func expectPageIDs(ids []uint64) replyCheck {
	const fieldsPerRow = 4
	return expectArray(len(ids), func(c *rawclient.Conn) error {
		for row, id := range ids {
			fieldCount, err := c.ReadArrayLength()
			if err == nil && fieldCount != fieldsPerRow {
				err = fmt.Errorf("got %d fields, expected %d", fieldCount, fieldsPerRow)
			}
			if err == nil {
				err = readExpectedUint(c, id)
			}
			if err == nil {
				_, err = c.SkipReplies(fieldsPerRow - 1)
			}
			if err != nil {
				return fmt.Errorf("row %d of the page: %w", row, err)
			}
		}
		return nil
	})
}

// readExpectedUint reads a bulk string, and returns an error unless it is expected in decimal.
func readExpectedUint(c *rawclient.Conn, expected uint64) error {
	text, err := c.ReadBulk()
	if err != nil {
		return err
	}
	if got, err := strconv.ParseUint(string(text), 10, 64); err != nil || got != expected {
		return fmt.Errorf("got %q, expected %d", text, expected)
	}
	return nil
}

// hasErrorCode reports whether err is an error reply with the given code, such as "OOM".
func hasErrorCode(err error, code string) bool {
	reply, isReply := errors.AsType[rawclient.ReplyError](err)
	return isReply && strings.HasPrefix(string(reply), code+" ")
}

// isDisconnection reports whether err means that the server closed the connection.
func isDisconnection(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// expectNonNull accepts n replies that contain no null.
func expectNonNull(n int) replyCheck {
	return func(c *rawclient.Conn) error {
		hasNull, err := c.SkipReplies(n)
		if hasNull {
			return errors.New("got a null reply for data that was loaded")
		}
		return err
	}
}

func expectSequence(checks ...replyCheck) replyCheck {
	return func(c *rawclient.Conn) error {
		for _, check := range checks {
			if err := check(c); err != nil {
				return err
			}
		}
		return nil
	}
}
