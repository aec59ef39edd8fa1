package server

import (
	"errors"
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAGreetingIsAcknowledgedWithoutWaitingForAReply(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	bare, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer bare.Close()
	conn, message := acknowledgeGreetings(bare, bare).(*quickAckConn), []byte{1}
	for turn := range 10 { // which Linux takes for a dialogue
		_, sent := client.Write(message)
		_, heard := conn.Read(message)
		var quick int
		asked := conn.socket.Control(func(fd uintptr) { quick, err = unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK) })
		_, answered := conn.Write(message)
		if err := errors.Join(sent, heard, asked, err, answered); err != nil || quick != 1 {
			t.Fatalf("in turn %d, TCP_QUICKACK is %d: %v", turn, quick, err)
		}
	}
}
