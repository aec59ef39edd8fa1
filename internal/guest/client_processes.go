package guest

import (
	"context"
	"slices"
)

// Spawn starts a process, and follows it from its first byte.
func (c *Client) Spawn(ctx context.Context, spawn Spawn) (*Attachment, error) {
	return c.attach(ctx, Request{ProcessCalls: ProcessCalls{Spawn: &spawn}})
}

// Follow reads what a process writes from now on.
func (c *Client) Follow(ctx context.Context, which Selector) (*Attachment, error) {
	return c.attach(ctx, Request{ProcessCalls: ProcessCalls{Follow: &which}})
}

// Processes lists the live ones that Spawn started, oldest first.
func (c *Client) Processes(ctx context.Context) ([]Process, error) {
	call, err := c.start(ctx, Request{ProcessCalls: ProcessCalls{Processes: &Empty{}}}, &Empty{})
	if err != nil {
		return nil, err
	}
	defer call.endAfter(replyLimit)()
	return collect[Process](call, MaxSessions, c.longLists)
}

// Feed returns once input is in the process's pipe or terminal, and waits while that is full.
func (c *Client) Feed(ctx context.Context, feed Feed, input []byte) error {
	call, err := c.start(ctx, Request{ProcessCalls: ProcessCalls{Feed: &feed}}, &Empty{})
	if err != nil {
		return err
	}
	defer call.Close()
	var sendErr error
	for part := range slices.Chunk(input, MaxData) {
		if sendErr = call.sendData(forever, part); sendErr != nil {
			break
		}
	}
	if sendErr == nil {
		sendErr = call.CloseWrite()
	}
	// When sending failed, the agent's reason is waiting to be read.
	if err := call.expect(KindReply, &Empty{}); err != nil {
		return err
	}
	return sendErr
}

// Nudge signals a process, resizes its terminal or ends its input.
func (c *Client) Nudge(ctx context.Context, nudge Nudge) error {
	return c.command(ctx, Request{ProcessCalls: ProcessCalls{Nudge: &nudge}})
}

// Account describes a user. An empty name means the image's.
func (c *Client) Account(ctx context.Context, name string) (Account, error) {
	return ask[Account](ctx, c, Request{ProcessCalls: ProcessCalls{Account: &UserName{name}}})
}

// AddAccount makes a user with a home and passwordless sudo, unless there is one of that name.
func (c *Client) AddAccount(ctx context.Context, name string) error {
	return c.command(ctx, Request{ProcessCalls: ProcessCalls{AddAccount: &UserName{name}}})
}
