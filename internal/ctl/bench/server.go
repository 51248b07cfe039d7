package bench

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"tlcache/internal/ctl/rawclient"
)

// A server holds the properties of a server under measurement, and the control connection used
// to load data and read INFO.
type server struct {
	addr      string
	access    rawclient.DialOptions
	name      string // product and version
	fsync     string
	isTlcache bool
	conn      *rawclient.Conn
	cpu       cpuMeter
}

func connectServer(ctx context.Context, addr string, access rawclient.DialOptions) (*server, error) {
	conn, err := access.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	s := &server{addr: addr, access: access, conn: conn}
	s.cpu.server = s
	if err := s.detectProduct(); err != nil {
		s.close()
		return nil, fmt.Errorf("identify the server at %s: %w", addr, err)
	}
	return s, nil
}

func (s *server) dial(ctx context.Context) (*rawclient.Conn, error) {
	return s.access.Dial(ctx, s.addr)
}

func (s *server) close() { s.conn.Close() }

func (s *server) String() string { return s.name + " at " + s.addr }

func (s *server) detectProduct() error {
	info, err := s.fetchInfo()
	if err != nil {
		return err
	}
	if s.isTlcache, err = s.hasCommand("TL.RANGE"); err != nil {
		return err
	}
	// tlcache and Valkey also report redis_version, for clients that check it.
	product := "redis"
	if s.isTlcache {
		product = "tlcache"
	} else if info["valkey_version"] != "" {
		product = "valkey"
	}
	s.name = strings.TrimSpace(product + " " + info[product+"_version"])
	s.fsync, err = s.fetchFsyncSetting()
	return err
}

// hasCommand reports whether the server implements command.
func (s *server) hasCommand(command string) (bool, error) {
	if err := s.conn.SendCommand("COMMAND", "INFO", command); err != nil {
		return false, err
	}
	unknown, err := s.conn.SkipReplies(1)
	return err == nil && !unknown, err
}

const fsyncNoLog = "no log"

// fetchFsyncSetting returns "always", "everysec", "no", fsyncNoLog or "unknown".
func (s *server) fetchFsyncSetting() (string, error) {
	if err := s.conn.SendCommand("CONFIG", "GET", "appendonly", "appendfsync"); err != nil {
		return "", err
	}
	n, err := s.conn.ReadArrayLength()
	if _, isErrorReply := errors.AsType[rawclient.ReplyError](err); isErrorReply {
		return "unknown", nil // hosted servers often disable CONFIG
	} else if err != nil {
		return "", err
	}
	settings := map[string]string{"appendfsync": "unknown"}
	for range n / 2 {
		var pair [2]string
		for i := range pair {
			value, err := s.conn.ReadBulk()
			if err != nil {
				return "", err
			}
			pair[i] = string(value)
		}
		settings[pair[0]] = pair[1]
	}
	if settings["appendonly"] == "no" {
		return fsyncNoLog, nil
	}
	return settings["appendfsync"], nil
}

// infoFields holds the fields of an INFO reply.
type infoFields map[string]string

func (s *server) fetchInfo() (infoFields, error) {
	if err := s.conn.SendCommand("INFO"); err != nil {
		return nil, err
	}
	text, err := s.conn.ReadBulk()
	if err != nil {
		return nil, fmt.Errorf("INFO: %w", err)
	}
	fields := infoFields{}
	for line := range strings.Lines(string(text)) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, nil
}

// fetchCounter returns an integer field of INFO.
func (s *server) fetchCounter(field string) (int, error) {
	info, err := s.fetchInfo()
	if err != nil {
		return 0, err
	}
	return info.getCounter(field)
}

func (i infoFields) getCounter(field string) (int, error) {
	n, err := strconv.Atoi(i[field])
	if err != nil {
		return 0, fmt.Errorf("INFO has no integer field %s", field)
	}
	return n, nil
}
