package agent

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/hob/hob/internal/guest"
)

// portDelay spares short commands the cost of watching their ports.
const portDelay = 300 * time.Millisecond

func (a *agent) exec(ctx context.Context, image *guest.Boot, exec *guest.Exec, stream *guest.Stream) error {
	s, from, err := a.sessions.start(ctx, newCommand(image, lookupAccount(image.User), exec))
	defer from.leave()
	if err != nil {
		return err
	}
	if exec.Detach {
		return stream.Send(guest.KindReply, s.describe())
	}
	return a.serveClient(ctx, s, from, stream)
}

func (a *agent) attach(ctx context.Context, attach *guest.Attach, stream *guest.Stream) error {
	s, err := a.sessions.find(attach.ID)
	if err != nil {
		return err
	}
	from := s.output.follow(attach.Offset)
	defer from.leave()
	return a.serveClient(ctx, s, from, stream)
}

// serveClient connects one client to a session, until either ends.
func (a *agent) serveClient(ctx context.Context, s *session, from *cursor, stream *guest.Stream) error {
	s.clientCame()
	defer s.clientLeft()
	if err := stream.Send(guest.KindReply, s.describe()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		s.feed(ctx, stream)
	}()
	if s.group != nil {
		defer time.AfterFunc(portDelay, func() { a.ports.reportTo(ctx, s.group.name, stream) }).Stop()
	}
	if err := sendOutput(ctx, from, stream); err != nil {
		return err
	}
	return a.sessions.sendExit(s, stream)
}

func sendOutput(ctx context.Context, from *cursor, stream *guest.Stream) error {
	for {
		p, ok := from.next(ctx)
		if !ok {
			return ctx.Err()
		}
		if err := stream.SendBytes(p.kind, p.data); err != nil {
			return err
		}
	}
}

// sendExit reports nothing once the sprite is stopping: that is a lost connection, whatever code the command chose.
func (t *sessions) sendExit(s *session, stream *guest.Stream) error {
	if isClosed(t.abandoned) {
		return guest.Errorf(guest.CodeIO, "the sprite stopped before the command finished")
	}
	return stream.Send(guest.KindExit, s.describe().Exit)
}

// feed passes a client's input and controls to the command, until the client leaves.
func (s *session) feed(ctx context.Context, stream *guest.Stream) {
	ctx, cancel := outlasting(ctx)
	defer cancel()
	for {
		f, err := stream.Receive()
		if err != nil {
			return
		}
		switch f.Kind {
		case guest.KindData:
			if s.writeInput(ctx, f.Payload); ctx.Err() != nil {
				return // an end-of-file after lost input would pass a part off as the whole
			}
		case guest.KindEnd:
			s.closeInput()
		case guest.KindControl:
			var c guest.Control
			if f.Decode(&c) == nil {
				s.control(c)
			}
		}
	}
}

// writeInput waits for a command that is slow to read, and discards what it will never read.
func (s *session) writeInput(ctx context.Context, data []byte) (written bool) {
	if !s.takesIn || s.streams == nil {
		return false
	}
	s.touch()
	for ctx.Err() == nil && !isClosed(s.exited) {
		_ = s.streams.input.SetWriteDeadline(time.Now().Add(time.Second))
		n, err := s.streams.input.Write(data)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err == nil
		}
		data = data[n:]
	}
	return false
}
