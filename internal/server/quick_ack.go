package server

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// greetingReads is more than an SSH client's messages up to the start of its first session.
const greetingReads = 64

// quickAckConn acknowledges its first reads at once. Until it has a session, OpenSSH holds a message back while an
// earlier one is unacknowledged, so Linux's wait for a reply to carry that would add 40 ms to a login, at times twice.
type quickAckConn struct {
	net.Conn
	socket syscall.RawConn
	reads  int
}

// acknowledgeGreetings takes conn, and the connection beneath its wrappers.
func acknowledgeGreetings(conn, bare net.Conn) net.Conn {
	if tcp, ok := bare.(*net.TCPConn); ok {
		if socket, err := tcp.SyscallConn(); err == nil {
			return &quickAckConn{Conn: conn, socket: socket}
		}
	}
	return conn
}

func (c *quickAckConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.reads < greetingReads {
		c.reads++
		// The kernel forgets the option whenever a reply follows a read.
		_ = c.socket.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	}
	return n, err
}
