// Package nbd serves one block device to one client over the Network Block Device protocol:
// fixed newstyle negotiation and simple replies. The client is not trusted.
package nbd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
)

// MaxPayload is the longest read or write, and also the most payload a connection holds at once.
const MaxPayload = 32 << 20

// sendBuffer lets a large reply go with few wakes of the client.
const sendBuffer = 2 << 20

// ErrProtocol means that the client broke the protocol in a way that has no reply.
var ErrProtocol = errors.New("NBD protocol violation")

// Device is a disk. Its methods are called concurrently, with ranges inside Size. They may stall
// for as long as they need, but return when ctx ends. An error reaches the client as EIO.
type Device interface {
	Size() int64
	Read(ctx context.Context, p []byte, offset int64) error
	Write(ctx context.Context, p []byte, offset int64) error
	// Zero makes a range read as zeros. It serves both TRIM and WRITE_ZEROES.
	Zero(ctx context.Context, offset, length int64) error
	// Flush makes every completed Write and Zero durable.
	Flush(ctx context.Context) error
}

// QuickWriter is a Device that can often take a small write without waiting.
type QuickWriter interface {
	// TryWrite is Write, or reports false where that might stall.
	TryWrite(p []byte, offset int64) bool
}

// Serve exports dev on conn under any name, and closes conn. It returns nil when the client
// disconnects or hangs up, and ctx's error when that ends. No call on dev outlives it.
func Serve(ctx context.Context, conn net.Conn, dev Device) error {
	defer conn.Close()
	connected, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	defer context.AfterFunc(connected, func() { conn.Close() })()

	if socket, ok := conn.(*net.UnixConn); ok {
		_ = socket.SetWriteBuffer(sendBuffer) // the kernel may grant less, which costs only speed
	}
	in := bufio.NewReaderSize(conn, 64<<10)
	err := negotiate(in, conn, dev.Size())
	if err == nil {
		s := newSession(conn, in, dev, hangUp)
		hangUp(s.receive(connected))
		s.workers.Wait()
		err = context.Cause(connected)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case isHangUp(err):
		return nil
	default:
		return fmt.Errorf("serve NBD: %w", err)
	}
}

func isHangUp(err error) bool {
	for _, kind := range []error{io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe, syscall.EPIPE, syscall.ECONNRESET} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}
