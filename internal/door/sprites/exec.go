package sprites

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

const (
	purposeExec = "exec"
	// defaultLinger is how long a command without a terminal outlives its last client.
	defaultLinger = 10 * time.Second
	// strayEOFLimit tells an SDK's opening end-of-input byte from a person's Ctrl-D.
	strayEOFLimit = time.Second
)

func parseExec(q *query) (guest.Exec, error) {
	exec := guest.Exec{Path: q.Get("path"), Argv: q.Values["cmd"], Env: q.Values["env"], Dir: q.Get("dir"), TTY: q.flag("tty", false)}
	exec.Stdin = q.flag("stdin", exec.TTY)
	exec.Rows = cmp.Or(uint16(q.number("rows", 0, math.MaxUint16)), 24)
	exec.Cols = cmp.Or(uint16(q.number("cols", 0, math.MaxUint16)), 80)
	if !exec.TTY && !q.flag("detachable", false) {
		exec.Linger = defaultLinger
	}
	exec.Linger = q.duration("max_run_after_disconnect", exec.Linger)

	for _, variable := range exec.Env {
		name, value, ok := strings.Cut(variable, "=")
		if !ok {
			q.fail(badRequest("env is %.80q, and must be NAME=VALUE", variable))
		} else if err := sprite.CheckVariable(name, value); err != nil {
			q.fail(err)
		}
	}
	if slices.ContainsFunc(append([]string{exec.Path, exec.Dir}, exec.Argv...), func(text string) bool { return strings.Contains(text, "\x00") }) {
		q.fail(badRequest("cmd, path and dir cannot hold a NUL"))
	}
	return exec, q.err
}

func startCommand(ctx context.Context, c sprite.Computer, exec guest.Exec) (*guest.Attachment, error) {
	exec.Env = append(c.Env, exec.Env...)
	return c.Agent.Exec(ctx, exec)
}

func (d *door) execOrList(r *request) error {
	switch id := cmp.Or(r.query.Get("id"), r.query.Get("session_id")); {
	case r.Method == http.MethodHead:
		return nil // one SDK asks this only to read the version header
	case !websocket.IsWebSocketUpgrade(r.Request):
		return d.listSessions(r)
	case r.caller.May(policy.ToUse) != nil: // the list is all that a read-only token has of this route
		return r.caller.May(policy.ToUse)
	case id != "":
		return d.attachTo(r, id)
	}
	exec, err := parseExec(r.query)
	if r.noteCommand(exec); err != nil {
		return err
	}
	// The sprite starts before the upgrade, which can still be refused. The command starts after it, for a client.
	r.entry().Hold()
	var s *socket
	var finish func()
	err = r.use(purposeExec, func(c sprite.Computer) (err error) {
		if s == nil {
			if s, err = upgrade(r, websocket.BinaryMessage); err != nil {
				return err
			}
		}
		session, err := startCommand(s.ctx, c, exec)
		if err == nil {
			r.entry().Release()
			finish = (&terminal{socket: s, session: session, raw: exec.TTY, owner: true, takesInput: exec.Stdin}).relay()
		}
		return err
	})
	if s == nil {
		return err
	}
	if err != nil {
		r.noteFailure(err)
		r.entry().Release()
		s.listen(ignoreMessages)
		(&terminal{socket: s, raw: exec.TTY}).abort(err)
	} else {
		finish()
	}
	return nil
}

func (d *door) attach(r *request) error { return d.attachTo(r, r.PathValue("id")) }

func (d *door) attachTo(r *request, text string) error {
	r.entry().About("", text)
	r.entry().Rename("exec.attach")
	attach := guest.Attach{Offset: r.query.number("output_offset", 0, math.MaxInt64)}
	askedForTTY, takesInput := r.query.flag("tty", false), r.query.flag("stdin", true)
	var err error
	if attach.ID, err = parseSessionID(text); err != nil {
		return err
	}
	if err := cmp.Or(r.query.err, requireUpgrade(r)); err != nil {
		return err
	}
	finish := func() {}
	err = r.use(purposeExec, func(c sprite.Computer) error {
		session, err := c.Agent.Attach(r.Context(), attach)
		if guest.HasCode(err, guest.CodeEnded) {
			return refuse(http.StatusNotFound, "not_found", "session %d has ended", attach.ID)
		} else if err != nil {
			return err
		}
		s, err := upgrade(r, websocket.BinaryMessage)
		if err != nil {
			session.Close()
			return err
		}
		t := &terminal{socket: s, session: session, raw: session.Session.TTY, takesInput: takesInput, replayed: attach.Replayed(session.Session)}
		if t.raw && !askedForTTY {
			// The Go SDK frames by what its caller asked for, not by what the session is.
			agent := r.UserAgent()
			t.raw = !strings.HasPrefix(agent, "Go-http-client") && !strings.HasPrefix(agent, "sprites-go")
			t.strayEOFUntil = time.Now().Add(strayEOFLimit)
			if strings.HasPrefix(agent, "sprites-py") {
				t.strayEOFUntil = time.Now().Add(time.Minute) // nobody types here, and a busy client sends it late
			}
		}
		finish = t.relay()
		return nil
	})
	finish()
	return err
}
