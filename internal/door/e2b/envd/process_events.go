package envd

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"syscall"

	"connectrpc.com/connect"

	pb "github.com/hob/hob/internal/door/e2b/envd/processpb"
	"github.com/hob/hob/internal/guest"
)

// relayEvents sends a process's start, its output and its end.
func relayEvents(attached *guest.Attachment, header http.Header, stream *connect.ServerStream[pb.EventResponse]) error {
	defer attached.Close()
	send, stop := keptAlive(header, stream, &pb.EventResponse{Event: &pb.Event{Kind: &pb.Event_Keepalive{Keepalive: &pb.Empty{}}}})
	defer stop()
	event := &pb.Event{Kind: &pb.Event_Start{Start: &pb.Started{Pid: uint32(attached.Session.PID)}}}
	for {
		if err := send(&pb.EventResponse{Event: event}); err != nil || event.GetEnd() != nil {
			return err
		}
		switch out, err := attached.Next(); {
		case errors.Is(err, io.EOF) || out.Event != nil:
			return fmt.Errorf("%w: a process gave neither output nor an exit", guest.ErrProtocol)
		case err != nil:
			return err
		case out.Exit != nil:
			event.Kind = &pb.Event_End{End: endOf(*out.Exit)}
		default:
			event.Kind = &pb.Event_Data{Data: outputOf(out, attached.Session.TTY)}
		}
	}
}

func outputOf(out guest.Output, isTerminal bool) *pb.Output {
	switch {
	case isTerminal:
		return &pb.Output{From: &pb.Output_Pty{Pty: out.Data}}
	case out.Stderr:
		return &pb.Output{From: &pb.Output_Stderr{Stderr: out.Data}}
	}
	return &pb.Output{From: &pb.Output_Stdout{Stdout: out.Data}}
}

func endOf(exit guest.Exit) *pb.Ended {
	end := &pb.Ended{ExitCode: int32(exit.Code), Exited: true, Status: fmt.Sprintf("exit status %d", exit.Code)}
	if exit.Signal != 0 {
		end = &pb.Ended{ExitCode: -1, Status: "signal: " + syscall.Signal(exit.Signal).String()}
	}
	if end.ExitCode != 0 {
		end.Error = &end.Status
	}
	return end
}
