package test

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"tlcache/internal/testutil/model"
)

// A command is a name and its arguments.
type command []string

// cmd builds a command from strings, numbers, commands and lists of ids.
func cmd(args ...any) command {
	var c command
	for _, arg := range args {
		switch arg := arg.(type) {
		case string:
			c = append(c, arg)
		case command:
			c = append(c, arg...)
		case []uint64:
			for _, id := range arg {
				c = append(c, fmt.Sprint(id))
			}
		default:
			c = append(c, fmt.Sprint(arg))
		}
	}
	return c
}

// cmdf builds a command by splitting formatted text at its spaces.
func cmdf(format string, args ...any) command {
	return strings.Fields(fmt.Sprintf(format, args...))
}

// String quotes an argument only if necessary, so that the result is valid input for
// redis-cli.
func (c command) String() string {
	quoted := make([]string, len(c))
	for i, arg := range c {
		quoted[i] = strconv.Quote(arg)
		if arg != "" && !strings.ContainsAny(quoted[i], `\ `) {
			quoted[i] = arg
		}
	}
	return truncateText(strings.Join(quoted, " "))
}

func encodeCommands(commands []command) []byte {
	var b []byte
	for _, c := range commands {
		b = appendHeader(b, '*', len(c))
		for _, arg := range c {
			b = append(append(appendHeader(b, '$', len(arg)), arg...), "\r\n"...)
		}
	}
	return b
}

func appendHeader(b []byte, kind byte, length int) []byte {
	return append(strconv.AppendInt(append(b, kind), int64(length), 10), "\r\n"...)
}

// A push is an out-of-band RESP3 array.
type push []any

// A decoder decodes replies into the model's types. Unlike client libraries, it distinguishes
// every reply type, and rejects frames of the wrong protocol version.
type decoder struct {
	r     *bufio.Reader
	resp3 bool
}

func (d decoder) decode() (any, error) {
	line, err := d.r.ReadString('\n')
	if err != nil {
		return nil, err
	}
	kind := line[0]
	text, ok := strings.CutSuffix(line[1:], "\r\n")
	n, err := strconv.Atoi(text)
	sized := err == nil && n >= 0
	switch {
	case !ok:
	case kind == '+':
		return model.Status(text), nil
	case kind == '-':
		return model.Error(text), nil
	case kind == ':':
		return n, err
	case d.resp3 && (line == "#t\r\n" || line == "#f\r\n"):
		return text == "t", nil
	case d.resp3 && line == "_\r\n", !d.resp3 && (line == "$-1\r\n" || line == "*-1\r\n"):
		return nil, nil
	case sized && (kind == '$' || d.resp3 && kind == '='):
		return d.decodeBulk(n)
	case sized && (kind == '*' || d.resp3 && kind == '~'):
		return d.decodeArray(n)
	case sized && d.resp3 && kind == '>':
		items, err := d.decodeArray(n)
		return push(items), err
	case sized && d.resp3 && kind == '%':
		items, err := d.decodeArray(2 * n)
		return pairsToMap(items), err
	}
	return nil, fmt.Errorf("unexpected frame %q", line)
}

func (d decoder) decodeBulk(n int) (string, error) {
	b := make([]byte, n+2)
	if _, err := io.ReadFull(d.r, b); err != nil {
		return "", err
	}
	if string(b[n:]) != "\r\n" {
		return "", fmt.Errorf("bulk string %q overruns its length", b)
	}
	return string(b[:n]), nil
}

func (d decoder) decodeArray(n int) (items []any, err error) {
	items = make([]any, n)
	for i := 0; i < n && err == nil; i++ {
		items[i], err = d.decode()
	}
	return items, err
}

func pairsToMap(items []any) model.Map {
	m := model.Map{}
	for i := 0; i+1 < len(items); i += 2 {
		m[fmt.Sprint(items[i])] = items[i+1]
	}
	return m
}
