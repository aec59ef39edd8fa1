package route

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// kind is the first byte of a frame. Its payload's length follows, in four bytes. Nodes of different releases exchange
// these, so add only at the end. A kind that a node does not know is skipped.
type kind byte

const (
	kindKnock kind = iota + 1
	kindWait
	kindVerdict
	kindWork
	kindMessage // of a service, as JSON
	kindData
	kindEnd

	// The calls that a handler makes on its http.ResponseWriter, and its first read of the body.
	kindHeader
	kindFlush
	kindReadDeadline
	kindWriteDeadline
	kindDuplex
	kindHijack
	kindWantBody
)

const (
	frameHeader = 5
	maxFrame    = 16 << 20
)

type frame struct {
	kind    kind
	payload []byte
}

func appendFrame(to []byte, kind kind, payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(to, byte(kind)), uint32(len(payload))), payload...)
}

func readFrame(from io.Reader) (frame, error) {
	var header [frameHeader]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return frame{}, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > maxFrame {
		return frame{}, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, maxFrame)
	}
	f := frame{kind(header[0]), make([]byte, size)}
	_, err := io.ReadFull(from, f.payload)
	return f, err
}

// linkConn is a stream of the link. Its Close lets the peer read all that was sent, and fails whatever it still writes.
type linkConn interface {
	net.Conn
	CloseWrite() error
}

// stream is one knock and its work. Any goroutine may send, and one receives.
type stream struct {
	conn    linkConn
	sending sync.Mutex
}

func (s *stream) write(frames []byte) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	_, err := s.conn.Write(frames)
	return err
}

func (s *stream) send(kind kind, payload []byte) error {
	return s.write(appendFrame(nil, kind, payload))
}

func (s *stream) sendJSON(kind kind, message any) error {
	payload, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return s.send(kind, payload)
}

func (s *stream) receive() (frame, error) { return readFrame(s.conn) }

// receiveWithin has no limit if that is zero.
func (s *stream) receiveWithin(limit time.Duration) (frame, error) {
	if limit > 0 {
		_ = s.conn.SetReadDeadline(time.Now().Add(limit))
		defer func() { _ = s.conn.SetReadDeadline(time.Time{}) }()
	}
	return s.receive()
}

func (s *stream) expect(kind kind, limit time.Duration, message any) error {
	for {
		if f, err := s.receiveWithin(limit); err != nil {
			return err
		} else if f.kind == kind {
			return json.Unmarshal(f.payload, message)
		}
	}
}

func (s *stream) close() { _ = s.conn.Close() }
