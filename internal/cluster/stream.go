package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/libp2p/go-yamux/v5"
)

// noService is the code with which a stream is reset if nothing serves its name.
const noService = 1

type callerKey struct{}

// Caller returns the id of the node that a request or stream came from, or "" if it did not come over the link.
func Caller(ctx context.Context) string {
	id, _ := ctx.Value(callerKey{}).(string)
	return id
}

// stream is one call. It starts with the name of a service, after a byte that gives its length.
type stream struct {
	*yamux.Stream
	ctx context.Context // on the serving side; it ends with the link
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	return n, explainReset(err)
}

func (s *stream) Write(p []byte) (int, error) {
	n, err := s.Stream.Write(p)
	return n, explainReset(err)
}

func explainReset(err error) error {
	if reset, ok := errors.AsType[*yamux.StreamError](err); ok && reset.Remote && reset.ErrorCode == noService {
		return fmt.Errorf("%w: it is starting, or its hob is too old for this", ErrUnreachable)
	}
	return err
}

// Close lets the other side read all that was written, and fails its writes, which yamux's own Close would leave blocked.
func (s *stream) Close() error {
	_ = s.CloseWrite()
	return s.Reset()
}

// Dial opens a stream to a service on a node, at no cost in round trips once the two are linked. The stream has CloseWrite.
// If the node lacks the service, it is a read that fails with ErrUnreachable.
func (f *Fleet) Dial(ctx context.Context, id, service string) (net.Conn, error) {
	conn, err := f.open(ctx, id, service)
	if err != nil && ctx.Err() == nil {
		node, _ := f.Node(id)
		err = fmt.Errorf("%w %q: %w", ErrUnreachable, cmp.Or(node.Name, id), err)
	}
	return conn, err
}

func (f *Fleet) open(ctx context.Context, id, service string) (net.Conn, error) {
	for isRetry := false; ; isRetry = true {
		p := f.peer(id)
		select {
		case <-p.settled:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if p.err != nil {
			return nil, p.err
		}
		opened, err := p.session.OpenStream(ctx)
		if err != nil && p.session.IsClosed() && !isRetry {
			f.dropPeer(id, p)
			continue
		} else if err != nil {
			return nil, err
		}
		if _, err := opened.Write(append([]byte{byte(len(service))}, service...)); err != nil {
			_ = opened.Reset()
			return nil, err
		}
		return &stream{Stream: opened}, nil
	}
}

// HandleStream serves the streams that other nodes Dial under a name of up to 255 bytes. Each is closed when serve returns.
func (f *Fleet) HandleStream(service string, serve func(ctx context.Context, conn net.Conn)) {
	f.offer(service, func(s *stream) {
		defer s.Close()
		serve(s.ctx, s)
	})
}

func (f *Fleet) offer(service string, serve func(*stream)) {
	f.link.mu.Lock()
	defer f.link.mu.Unlock()
	f.link.services[service] = serve
}

func (f *Fleet) dispatch(s *stream) {
	_ = s.SetReadDeadline(time.Now().Add(silenceLimit))
	var name [256]byte
	_, err := io.ReadFull(s, name[:1])
	service := name[1 : 1+int(name[0])]
	if err == nil {
		_, err = io.ReadFull(s, service)
	}
	_ = s.SetReadDeadline(time.Time{})
	f.link.mu.Lock()
	serve := f.link.services[string(service)]
	f.link.mu.Unlock()
	if err != nil || serve == nil {
		_ = s.ResetWithError(noService)
		return
	}
	serve(s)
}
