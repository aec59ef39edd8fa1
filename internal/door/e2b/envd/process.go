package envd

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	pb "github.com/hob/hob/internal/door/e2b/envd/processpb"
	"github.com/hob/hob/internal/guest"
)

const (
	// readerPatience is how long a client that does not read may hold a process up, and with it the other readers.
	readerPatience = 30 * time.Second
	maxTag         = 256
	// maxArgument is the kernel's limit for one argument or variable.
	maxArgument = 128<<10 - 1
)

func (s *Server) processRoutes(shared connect.HandlerOption) {
	const service = "/process.Process/"
	s.mux.Handle("POST "+service+"Start", connect.NewServerStreamHandler(service+"Start", startProcess, shared))
	s.mux.Handle("POST "+service+"Connect", connect.NewServerStreamHandler(service+"Connect", followProcess, shared))
	s.mux.Handle("POST "+service+"List", connect.NewUnaryHandlerSimple(service+"List", listProcesses, shared))
	s.mux.Handle("POST "+service+"Update", connect.NewUnaryHandlerSimple(service+"Update", resizeTerminal, shared))
	s.mux.Handle("POST "+service+"SendSignal", connect.NewUnaryHandlerSimple(service+"SendSignal", signalProcess, shared))
	s.mux.Handle("POST "+service+"SendInput", connect.NewUnaryHandlerSimple(service+"SendInput", sendInput, shared))
	s.mux.Handle("POST "+service+"StreamInput", connect.NewClientStreamHandlerSimple(service+"StreamInput", streamInput, shared))
	s.mux.Handle("POST "+service+"CloseStdin", connect.NewUnaryHandlerSimple(service+"CloseStdin", closeStdin, shared))
}

func startProcess(ctx context.Context, r *connect.Request[pb.StartRequest], stream *connect.ServerStream[pb.EventResponse]) error {
	process, err := processOf(r.Msg)
	if err != nil {
		return err
	}
	c := callOf(ctx)
	spawn := guest.Spawn{
		Process: process, User: c.user, BaseEnv: c.Variables(c.Computer), BaseDir: c.Workdir,
		TTY: r.Msg.Pty != nil, Stdin: r.Msg.Stdin == nil || *r.Msg.Stdin, Patience: readerPatience,
	}
	if spawn.Rows, spawn.Cols, err = sizeOf(r.Msg.Pty); err != nil {
		return err
	}
	if deadline, has := ctx.Deadline(); has {
		spawn.Timeout = max(time.Until(deadline), 1)
	}
	attached, err := c.Agent.Spawn(ctx, spawn)
	if err != nil {
		return err
	}
	return relayEvents(attached, r.Header(), stream)
}

func processOf(r *pb.StartRequest) (guest.Process, error) {
	config := r.GetProcess()
	p := guest.Process{Tag: r.GetTag(), Argv: append([]string{config.GetCmd()}, config.GetArgs()...), Dir: config.GetCwd()}
	for _, name := range slices.Sorted(maps.Keys(config.GetEnvs())) {
		if name == "" || strings.Contains(name, "=") {
			return p, invalid("%.100q cannot be the name of a variable", name)
		}
		p.Env = append(p.Env, name+"="+config.Envs[name])
	}
	for _, text := range slices.Concat(p.Argv, p.Env, []string{p.Dir}) {
		if len(text) > maxArgument {
			return p, invalid("a command, argument or variable has %d bytes and Linux allows %d; write it to a file", len(text), maxArgument)
		} else if strings.Contains(text, "\x00") {
			return p, invalid("a command, its variables and its cwd cannot hold a zero byte")
		}
	}
	switch {
	case config.GetCmd() == "":
		return p, invalid("process.cmd must name a program")
	case len(p.Tag) > maxTag:
		return p, invalid("a tag may have up to %d bytes", maxTag)
	}
	return p, nil
}

func sizeOf(terminal *pb.Terminal) (rows, cols uint16, err error) {
	size := terminal.GetSize()
	if max(size.GetRows(), size.GetCols()) > math.MaxUint16 {
		return 0, 0, invalid("a terminal may have up to %d rows and columns", math.MaxUint16)
	}
	return uint16(size.GetRows()), uint16(size.GetCols()), nil
}

func selectorOf(selector *pb.Selector) (guest.Selector, error) {
	if selector.GetBy() == nil || len(selector.GetTag()) > maxTag {
		return guest.Selector{}, invalid("process must have a pid, or a tag of up to %d bytes", maxTag)
	}
	return guest.Selector{PID: int(selector.GetPid()), Tag: selector.GetTag()}, nil
}

func followProcess(ctx context.Context, r *connect.Request[pb.Target], stream *connect.ServerStream[pb.EventResponse]) error {
	which, err := selectorOf(r.Msg.Process)
	if err != nil {
		return err
	}
	attached, err := callOf(ctx).Agent.Follow(ctx, which)
	if err != nil {
		return err
	}
	return relayEvents(attached, r.Header(), stream)
}

func listProcesses(ctx context.Context, _ *pb.Empty) (*pb.ListResponse, error) {
	processes, err := callOf(ctx).Agent.Processes(ctx)
	if err != nil {
		return nil, err
	}
	list := &pb.ListResponse{}
	for _, p := range processes {
		config := &pb.Config{Envs: map[string]string{}, Cwd: unlessEmpty(p.Dir)}
		if len(p.Argv) > 0 {
			config.Cmd, config.Args = p.Argv[0], p.Argv[1:]
		}
		for _, variable := range p.Env {
			name, value, _ := strings.Cut(variable, "=")
			config.Envs[name] = value
		}
		list.Processes = append(list.Processes, &pb.Listed{Config: config, Pid: uint32(p.PID), Tag: unlessEmpty(p.Tag)})
	}
	return list, nil
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func resizeTerminal(ctx context.Context, r *pb.UpdateRequest) (*pb.Empty, error) {
	rows, cols, err := sizeOf(r.Pty)
	if err != nil {
		return nil, err
	}
	return nudge(ctx, r.Process, guest.Nudge{Rows: rows, Cols: cols})
}

func signalProcess(ctx context.Context, r *pb.SignalRequest) (*pb.Empty, error) {
	if r.Signal != pb.Signal_SIGNAL_SIGKILL && r.Signal != pb.Signal_SIGNAL_SIGTERM {
		return nil, invalid("signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM; send any other by running kill")
	}
	return nudge(ctx, r.Process, guest.Nudge{Signal: int(r.Signal)})
}

func nudge(ctx context.Context, selector *pb.Selector, nudge guest.Nudge) (_ *pb.Empty, err error) {
	if nudge.To, err = selectorOf(selector); err != nil {
		return nil, err
	}
	return &pb.Empty{}, callOf(ctx).Agent.Nudge(ctx, nudge)
}
