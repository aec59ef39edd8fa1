package envd

import (
	"context"

	"connectrpc.com/connect"

	pb "github.com/hob/hob/internal/door/e2b/envd/processpb"
	"github.com/hob/hob/internal/guest"
)

func sendInput(ctx context.Context, r *pb.InputRequest) (*pb.Empty, error) {
	return &pb.Empty{}, feed(ctx, r.Process, r.Input)
}

// streamInput leaves the process's input open when the stream ends.
func streamInput(ctx context.Context, stream *connect.ClientStream[pb.StreamInputRequest]) (*pb.Empty, error) {
	var to *pb.Selector
	for stream.Receive() {
		var err error
		switch step := stream.Msg().Step.(type) {
		case *pb.StreamInputRequest_Start:
			to = step.Start.GetProcess()
			_, err = nudge(ctx, to, guest.Nudge{})
		case *pb.StreamInputRequest_Data:
			if to == nil {
				return nil, invalid("a stream of input must begin with start")
			}
			err = feed(ctx, to, step.Data.GetInput())
		case nil:
			err = invalid("each message must have start, data or keepalive")
		}
		if err != nil {
			return nil, err
		}
	}
	return &pb.Empty{}, stream.Err()
}

func feed(ctx context.Context, selector *pb.Selector, input *pb.Input) error {
	to, err := selectorOf(selector)
	if err != nil {
		return err
	}
	switch input := input.GetTo().(type) {
	case *pb.Input_Stdin:
		return callOf(ctx).Agent.Feed(ctx, guest.Feed{To: to}, input.Stdin)
	case *pb.Input_Pty:
		return callOf(ctx).Agent.Feed(ctx, guest.Feed{To: to, TTY: true}, input.Pty)
	}
	return invalid("input must have stdin or pty")
}

func closeStdin(ctx context.Context, r *pb.Target) (*pb.Empty, error) {
	return nudge(ctx, r.Process, guest.Nudge{CloseInput: true})
}
