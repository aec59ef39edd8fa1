package sprites

import (
	"bufio"
	"context"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/gorilla/websocket"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/guest"
)

// terminal joins a WebSocket to a session.
type terminal struct {
	*socket
	session    *guest.Attachment
	raw        bool // messages are bare terminal bytes, with no stream id
	owner      bool
	takesInput bool
	replayed   int // bytes of output from before the client came
	// strayEOFUntil covers SDKs that frame their first input, and its end, before they hear that the session has a
	// terminal. A shell would read those bytes as Ctrl-@ and Ctrl-D.
	strayEOFUntil time.Time

	input *bufio.Reader
}

// relay runs until the session or the client is gone. The function it returns closes the socket, and needs no sprite.
func (t *terminal) relay() (finish func()) {
	defer t.session.Close()
	defer context.AfterFunc(t.ctx, t.session.Close)()
	info := t.session.Session
	_ = t.sendJSON(client.SessionInfo{
		Type: "session_info", SessionID: strconv.FormatUint(info.ID, 10), Command: info.Command, Created: info.Created.Time().Unix(),
		Cols: int(info.Cols), Rows: int(info.Rows), IsOwner: t.owner, TTY: t.raw, ReplayedBytes: t.replayed,
	})
	t.listen(t.receive)
	for {
		out, err := t.session.Next()
		switch {
		case err != nil:
		case out.Exit != nil && out.Exit.Lost:
			err = guest.ErrLost
		case out.Exit != nil:
			return func() { t.exit(*out.Exit) }
		case out.Event != nil && out.Event.Port != nil:
			err = t.sendJSON(portEventBody(*out.Event.Port))
		case out.Event == nil:
			err = t.sendOutput(out.Data, out.Stderr)
		}
		if err != nil {
			return func() { t.fail(err) }
		}
	}
}

func streamID(stderr bool) byte {
	if stderr {
		return client.FrameStderr
	}
	return client.FrameStdout
}

func (t *terminal) sendOutput(data []byte, stderr bool) error {
	if t.raw {
		return t.send(websocket.BinaryMessage, data)
	}
	return t.send(websocket.BinaryMessage, []byte{streamID(stderr)}, data)
}

func exitReason(exit guest.Exit) string {
	if exit.OutOfMemory {
		return client.ReasonOutOfMemory
	}
	return ""
}

// exit says the same thing in three ways, because each SDK reads a different one.
func (t *terminal) exit(exit guest.Exit) {
	closeCode := websocket.CloseNormalClosure
	if !t.raw {
		_ = t.send(websocket.BinaryMessage, []byte{client.FrameExit, exit.Code})
	} else if exit.Code != 0 {
		closeCode = closeFailed
	}
	_ = t.sendJSON(client.ExitMessage{Type: "exit", ExitCode: int(exit.Code), Code: int(exit.Code), Reason: exitReason(exit)})
	t.end(closeCode, "")
}

// abort tells a client that its command never started. Some SDKs show no close reason, so it is output too.
func (t *terminal) abort(err error) {
	_ = t.sendOutput([]byte("hob: "+shorten(translate(err).message, maxMessage)+"\n"), true)
	t.fail(err)
}

// receive passes one message on. It waits while the command is not reading, and so slows the client down.
func (t *terminal) receive(kind int, message io.Reader) {
	if kind == websocket.TextMessage {
		t.control(message)
		return
	}
	if t.input == nil {
		t.input = bufio.NewReaderSize(nil, guest.MaxData)
	}
	t.input.Reset(message)
	start, _ := t.input.Peek(2)
	mayBeStray := time.Now().Before(t.strayEOFUntil)
	framed := mayBeStray && len(start) == 2 && start[0] == client.FrameStdin
	if !framed {
		t.strayEOFUntil = time.Time{}
	}
	switch {
	case len(start) == 0 || !t.takesInput:
	case mayBeStray && len(start) == 1 && start[0] == client.FrameStdinEOF:
	case t.raw && !framed:
		_, _ = t.input.WriteTo(t.session)
	case start[0] == client.FrameStdin:
		_, _ = t.input.Discard(1)
		_, _ = t.input.WriteTo(t.session)
	case start[0] == client.FrameStdinEOF && !t.session.Session.TTY:
		_ = t.session.CloseWrite()
	}
}

// control ignores what it does not understand, as newer SDKs need.
func (t *terminal) control(message io.Reader) {
	var m client.ControlMessage
	if decodeMessage(message, &m) != nil {
		return
	}
	if sig, err := parseSignal(m.Signal); m.Type == "signal" && err == nil {
		_ = t.session.Control(guest.Control{Signal: int(sig)})
	}
	if m.Type == "resize" && min(m.Rows, m.Cols) > 0 && max(m.Rows, m.Cols) <= math.MaxUint16 {
		_ = t.session.Control(guest.Control{Rows: uint16(m.Rows), Cols: uint16(m.Cols)})
	}
}
