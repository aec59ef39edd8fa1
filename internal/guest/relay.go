package guest

import (
	"context"
	"io"
	"time"

	"github.com/libp2p/go-yamux/v5"
)

// Relayed returns a client of an agent that another host is connected to, and for which it calls Relay at the other
// end of conn. Only that host knows when the guest is paused, so this client waits out any silence.
func Relayed(conn io.ReadWriteCloser) (*Client, error) {
	mux, err := yamux.Client(linkConn{conn}, muxConfig(0), nil)
	if err != nil {
		return nil, err
	}
	c := &Client{
		mux: mux, calls: make(chan struct{}, MaxCalls), kills: make(chan struct{}, killCalls),
		lifecycle: make(chan struct{}, lifecycleCalls), longLists: make(chan struct{}, maxLongLists),
	}
	c.NotePause()
	return c, nil
}

// Relay carries the calls of a Relayed client until ctx, conn or the agent's connection ends. They count among MaxCalls.
func (c *Client) Relay(ctx context.Context, conn io.ReadWriteCloser) error {
	mux, err := yamux.Server(linkConn{conn}, muxConfig(2*allCalls), nil)
	if err != nil {
		return err
	}
	defer mux.Close()
	go func() {
		select {
		case <-c.Done():
		case <-ctx.Done():
		case <-mux.CloseChan():
		}
		_ = mux.Close()
	}()
	for {
		stream, err := mux.AcceptStream()
		if err != nil {
			return err
		}
		go c.relayCall(&Stream{conn: stream})
	}
}

func (c *Client) relayCall(caller *Stream) {
	defer caller.close()
	select {
	case c.calls <- struct{}{}:
		defer func() { <-c.calls }()
	case <-time.After(slotWait):
		_ = caller.Send(KindError, Errorf(CodeLimit, "the sprite already has %d calls open; close some and try again", MaxCalls))
		return
	}
	conn, err := c.mux.OpenStream(context.Background())
	if err != nil {
		return
	}
	agent := &Stream{conn: conn}
	defer agent.close()
	go func() {
		_, _ = io.Copy(agent.conn, caller.conn)
		agent.close() // which leaves a reply that has ended to be read
	}()
	_, _ = io.Copy(caller.conn, agent.conn)
}
