package agent

import (
	"cmp"
	"context"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

// spriteOwnBin is on the PATH of hob's own images, for their user alone.
const spriteOwnBin = "/home/sprite/.local/bin"

func (a *agent) handleProcessCall(ctx context.Context, image *guest.Boot, r guest.ProcessCalls, stream *guest.Stream, reply replyFunc) error {
	switch {
	case r.Spawn != nil:
		return a.spawn(ctx, image, r.Spawn, stream)
	case r.Follow != nil:
		return a.follow(ctx, *r.Follow, stream)
	case r.Processes != nil:
		return a.processes.list(stream)
	case r.Feed != nil:
		p, err := a.processes.live(r.Feed.To)
		if err != nil {
			return err
		}
		return reply(guest.Empty{}, p.feed(ctx, r.Feed, stream))
	case r.Nudge != nil:
		p, err := a.processes.live(r.Nudge.To)
		if err != nil {
			return err
		}
		return reply(guest.Empty{}, p.nudge(r.Nudge))
	case r.Account != nil:
		user, err := accountFor(image, r.Account.Name)
		return reply(guest.Account{Name: user.name, Home: user.home, UID: uint32(user.uid), GID: uint32(user.gid)}, err)
	}
	err := confined.Load().asCommand(rootAccount, func() error { return addAccount("/", r.AddAccount.Name) })
	return fileError(reply(guest.Empty{}, err))
}

func (a *agent) spawn(ctx context.Context, image *guest.Boot, r *guest.Spawn, stream *guest.Stream) error {
	c, err := spawnCommand(image, r)
	if err != nil {
		return err
	}
	s, from, err := a.sessions.start(ctx, c)
	defer from.leave()
	if err != nil {
		return err
	}
	if s.failure != nil {
		return guest.Errorf(guest.CodeInvalid, "%v", s.failure)
	}
	a.processes.add(r, s)
	return a.serveReader(ctx, s, from, stream)
}

func spawnCommand(image *guest.Boot, r *guest.Spawn) (*command, error) {
	user, err := accountFor(image, r.User)
	if err != nil {
		return nil, err
	}
	if len(r.Process.Argv) == 0 {
		return nil, guest.Errorf(guest.CodeInvalid, "the request names no program")
	}
	defaults := guest.Boot{Env: image.Env, Workdir: homeOf(user)}
	if user.name != lookupAccount(image.User).name {
		defaults.Env = envForAnother(image.Env, user)
	}
	if r.BaseDir != "" && isFolder(user.expand(r.BaseDir)) {
		defaults.Workdir = user.expand(r.BaseDir)
	}
	exec := &guest.Exec{
		Argv: r.Process.Argv, Env: slices.Concat(r.BaseEnv, r.Process.Env),
		TTY: r.TTY, Rows: r.Rows, Cols: r.Cols, Stdin: r.Stdin || r.TTY,
	}
	if r.Process.Dir != "" {
		exec.Dir = user.expand(r.Process.Dir)
	}
	// Clients name this one when they only need a shell.
	if exec.Argv[0] == "/bin/bash" && unix.Access(exec.Argv[0], unix.F_OK) != nil && unix.Access("/bin/sh", unix.X_OK) == nil {
		exec.Argv = append([]string{"/bin/sh"}, exec.Argv[1:]...)
	}
	c := newCommand(&defaults, user, exec)
	c.patience, c.awaitsOutput = r.Patience, !r.TTY
	return c, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// envForAnother returns an image's variables, less what belongs to the image's own user.
func envForAnother(env []string, user account) []string {
	var adapted []string
	for _, variable := range env {
		switch name, value, _ := strings.Cut(variable, "="); name {
		case "HOME", "USER", "LOGNAME":
		case "PATH":
			dirs := strings.Split(value, ":")
			if i := slices.Index(dirs, spriteOwnBin); i >= 0 {
				dirs[i] = user.expand(".local/bin")
			}
			adapted = append(adapted, "PATH="+strings.Join(dirs, ":"))
		default:
			adapted = append(adapted, variable)
		}
	}
	return adapted
}

func (a *agent) follow(ctx context.Context, which guest.Selector, stream *guest.Stream) error {
	p, err := a.processes.live(which)
	if err != nil {
		info, ok := a.processes.endedLately(which)
		if !ok {
			return err
		}
		return cmp.Or(stream.Send(guest.KindReply, info), stream.Send(guest.KindExit, info.Exit))
	}
	from := p.session.output.follow(math.MaxUint64)
	defer from.leave()
	return a.serveReader(ctx, p.session, from, stream)
}

// serveReader is serveClient for one that only listens.
func (a *agent) serveReader(ctx context.Context, s *session, from *cursor, stream *guest.Stream) error {
	s.clientCame()
	defer s.clientLeft()
	if err := stream.Send(guest.KindReply, s.describe()); err != nil {
		return err
	}
	if err := sendOutput(untilHostLeaves(ctx, stream), from, stream); err != nil {
		return err
	}
	if from.isBehind() {
		return guest.Errorf(guest.CodeBehind, "the process went on without this reader, which had held it up for %v; "+
			"read its output as it comes or send that to a file, and connect again for what follows", s.output.patience)
	}
	return a.sessions.sendExit(s, stream)
}
