package rawclient

import (
	"errors"
	"io"
)

// OpenSnapshot opens a point-in-time snapshot of the server's data. format is the argument of
// SNAPSHOT.OPEN. The caller must not use c for anything else until stream ends.
func (c *Conn) OpenSnapshot(format string) (stream io.Reader, position int, err error) {
	if err := c.SendCommand("SNAPSHOT.OPEN", format); err != nil {
		return nil, 0, err
	}
	position, err = c.ReadInt()
	return &snapshotReader{conn: c}, position, err
}

type snapshotReader struct {
	conn  *Conn
	chunk []byte // the unread part of the last reply
	err   error
}

func (s *snapshotReader) Read(p []byte) (int, error) {
	for len(s.chunk) == 0 && s.err == nil {
		s.chunk, s.err = s.readChunk()
	}
	if s.err != nil {
		return 0, s.err
	}
	n := copy(p, s.chunk)
	s.chunk = s.chunk[n:]
	return n, nil
}

func (s *snapshotReader) readChunk() ([]byte, error) {
	if err := s.conn.SendCommand("SNAPSHOT.READ"); err != nil {
		return nil, err
	}
	chunk, err := s.conn.ReadBulk()
	switch {
	case errors.Is(err, io.EOF): // a closed connection must not look like the end of the snapshot
		return nil, errors.New("the server closed the connection")
	case err == nil && chunk == nil:
		return nil, io.EOF
	}
	return chunk, err
}
