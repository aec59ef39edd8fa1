package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/manual"
	"github.com/hob/hob/internal/rig"
	"github.com/hob/hob/internal/server"
)

// reader is a person who types a page's commands into bash, each once and in order. A fixture prepares what the page
// takes for granted, and steps in between commands; it can pass over none. It names a command by a part of its text.
type reader struct {
	cliUser // whose home is the working folder, within $HOME
	page    manual.Page
	todo    []manual.Command
	host    *host // the local server, once there is one

	sprite   string // where commands are typed, unless that is the host
	meanings []*meaning
	varying  []*regexp.Regexp
}

// meaning is what the reader types in place of a placeholder or a third party's address.
type meaning struct {
	written, typed string
	used           bool
}

func newReader(t *testing.T, page manual.Page) *reader {
	r := &reader{cliUser: newCLIUser(t), page: page, todo: leftToItsReader(t, page)}
	r.set("PATH="+r.path("bin")+":"+filepath.Dir(rig.Binary("hob"))+":"+os.Getenv("PATH"), "HOB_ADMIN_TOKEN="+rig.Token, "GIT_CONFIG_NOSYSTEM=1")
	r.unset("SSH_AUTH_SOCK", "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
	r.write(".curlrc", "no-progress-meter\n", 0o644) // as on a terminal
	r.home = r.path("work")
	check(t, os.Mkdir(r.home, 0o755))
	r.newData()
	t.Cleanup(func() { // a command may have started a server in the background
		if running, ok := server.Locate(r.data()); ok && running.PID > 0 {
			_ = syscall.Kill(running.PID, syscall.SIGKILL)
			eventually(t, "the server has ended", func() bool { _, ok := server.Locate(r.data()); return !ok })
		}
	})
	return r
}

func (r *reader) data() string { return r.path("../.local/share/hob") }

// newData gives the reader a data folder in the usual place, with an image and a template.
func (r *reader) newData() {
	check(r.t, os.RemoveAll(r.data()))
	check(r.t, rig.CloneData(must(seed())(r.t), r.data()))
}

// set exports variables, for commands and for servers that start later.
func (r *reader) set(variables ...string) { r.env = append(r.env, variables...) }

func (r *reader) unset(names ...string) {
	r.env = slices.DeleteFunc(r.env, func(variable string) bool { return slices.Contains(names, strings.Split(variable, "=")[0]) })
}

// serve starts the local server, and creates sprites on it.
func (r *reader) serve(sprites ...string) {
	r.host = &host{&rig.Server{Data: r.data(), Env: slices.Clone(r.env)}}
	r.host.startForTest(r.t)
	r.t.Cleanup(r.host.Kill) // which spares the test the saving of its sprites
	for _, name := range sprites {
		r.ok("create", name)
	}
}

// using is serve for a page whose commands name no sprite.
func (r *reader) using(sprite string) {
	r.serve(sprite)
	r.ok("use", sprite)
}

// means gives a value to a placeholder in the commands that follow, of which one must have it.
func (r *reader) means(written, typed string) {
	r.meanings = append(r.meanings, &meaning{written: written, typed: typed})
}

// varies says which parts of a transcript's output differ from run to run, such as ids and times.
func (r *reader) varies(pattern string) { r.varying = append(r.varying, regexp.MustCompile(pattern)) }

// block returns the text of the page's first block in a language.
func (r *reader) block(language string) string {
	r.t.Helper()
	at := slices.IndexFunc(r.page.Blocks, func(b manual.Block) bool { return b.Language == language })
	if at < 0 {
		r.t.Fatalf("%s has no %s block", r.page.Path, language)
	}
	return r.page.Blocks[at].Text
}

// shell returns a bash that runs a script, in a process group of its own, as a terminal's job is.
func (r *reader) shell(script string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(r.t.Context(), 5*patience)
	r.t.Cleanup(cancel)
	args := []string{"bash", "-e", "-o", "pipefail", "-c", script}
	if r.sprite != "" {
		args = append([]string{rig.Binary("hob"), "exec", "-s", r.sprite, "--"}, args...)
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay, cmd.SysProcAttr = r.home, r.env, 10*time.Second, &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// try runs a script, and returns all that it printed and its exit code. Later ones have the variables that it set.
func (r *reader) try(script string) (string, int) {
	r.t.Helper()
	variables := r.path("../variables")
	if r.sprite == "" {
		script = "set -a; trap 'env -0 >\"" + variables + "\"' EXIT\n" + script
	}
	cmd := r.shell(script)
	printed, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() < 0 {
		r.t.Fatalf("%s: %v\n%s", script, err, printed)
	} else if r.sprite == "" {
		r.env = strings.Split(strings.TrimSuffix(string(must(os.ReadFile(variables))(r.t)), "\x00"), "\x00")
	}
	return string(printed), cmd.ProcessState.ExitCode()
}

// sh runs a script of the fixture's own, and returns its output without the space around it.
func (r *reader) sh(script string) string {
	r.t.Helper()
	printed, code := r.try(script)
	if code != 0 {
		r.t.Fatalf("the fixture's %s: exit %d\n%s", script, code, printed)
	}
	return strings.TrimSpace(printed)
}

// next takes the next command, as it is to be typed.
func (r *reader) next() manual.Command {
	command := r.todo[0]
	if r.todo = r.todo[1:]; r.sprite == "" && changesItsMachine(r.t, command) {
		r.t.Fatalf("%s: %q would act on the test's own machine", command.Place, command.Text)
	}
	for _, m := range r.meanings {
		m.used = m.used || strings.Contains(command.Text, m.written)
		command.Text = strings.ReplaceAll(command.Text, m.written, m.typed)
	}
	r.t.Logf("%s %s: $ %s", time.Now().Format(time.TimeOnly), command.Place, command.Text)
	return command
}

// progress is a line that a command prints only if it takes a while.
var progress = regexp.MustCompile(`(?m)^.*\.\.\.$`)

func (r *reader) runNext(wantCode int) string {
	r.t.Helper()
	command := r.next()
	printed, code := r.try(command.Text)
	if printed != "" {
		r.t.Logf("\n%.2000s", printed)
	}
	if code != wantCode {
		r.t.Fatalf("%s: exit %d, want %d", command.Place, code, wantCode)
	}
	shown := command.Output
	for _, pattern := range r.varying {
		shown = pattern.ReplaceAllString(shown, "…")
	}
	if shown != "" && !manual.Matches(shown, progress.ReplaceAllString(printed, "")) {
		r.t.Errorf("%s: the page shows\n%sbut it printed\n%s", command.Place, shown, printed)
	}
	return printed
}

// before runs the commands that come before the next one with that text.
func (r *reader) before(text string) {
	r.t.Helper()
	count := slices.IndexFunc(r.todo, func(c manual.Command) bool { return strings.Contains(c.Text, text) })
	if count < 0 {
		r.t.Fatalf("the fixture waits for %q, which the rest of %s lacks", text, r.page.Path)
	}
	for range count {
		r.runNext(0)
	}
}

// through also runs that command, and returns its output without the space around it.
func (r *reader) through(text string) string {
	r.t.Helper()
	r.before(text)
	return strings.TrimSpace(r.runNext(0))
}

// prints is through for a command whose success shows in its output.
func (r *reader) prints(text, want string) {
	r.t.Helper()
	contains(r.t, text, r.through(text), want)
}

// open is through for a command that goes on, or asks something. The fixture ends it, and can press keys.
func (r *reader) open(text string) *cliProcess {
	r.t.Helper()
	cmd := r.lasting(text)
	input, keys, err := os.Pipe()
	check(r.t, err)
	defer input.Close()
	r.t.Cleanup(func() { _ = keys.Close() })
	cmd.Stdin = input
	p := r.startCommand(cmd)
	p.terminal = keys
	return p
}

// openInTerminal is open for a command that needs one.
func (r *reader) openInTerminal(text string) *cliProcess {
	r.t.Helper()
	cmd := r.lasting(text)
	terminal := must(pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100}))(r.t)
	p := r.follow(cmd, terminal)
	p.terminal = terminal
	return p
}

func (r *reader) lasting(text string) *exec.Cmd {
	r.t.Helper()
	r.before(text)
	command := r.next()
	if command.Output != "" {
		r.t.Fatalf("%s: the output of a command that stays open is not compared", command.Place)
	}
	return r.shell(command.Text)
}

// interrupt is Ctrl-C, for a command that must still be running.
func (r *reader) interrupt(p *cliProcess) {
	r.t.Helper()
	select {
	case <-p.drained:
		r.t.Fatalf("%q had ended, with %q", p.cmd.Args, p.unread)
	default:
	}
	check(r.t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT))
	err := p.cmd.Wait()
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); err != nil && status.ExitStatus() != 130 && status.Signal() != syscall.SIGINT {
		<-p.drained
		r.t.Errorf("%q, at Ctrl-C: %v; it printed %q", p.cmd.Args, err, p.unread)
	}
}

// openServer is open for `hob serve`, and waits until that is ready.
func (r *reader) openServer(text string) *cliProcess {
	r.t.Helper()
	p := r.open(text)
	eventually(r.t, "the server is ready", func() bool {
		select {
		case <-p.drained:
			r.t.Fatalf("the server ended:\n%s", p.unread)
		default:
		}
		running, _ := server.Locate(r.data())
		c, err := client.New(client.Options{URL: running.URL, Token: rig.Token})
		r.host = &host{&rig.Server{Data: r.data(), URL: running.URL, Client: c}}
		return err == nil && c.Health(r.t.Context()) == nil
	})
	return p
}

// finish runs the rest of the page.
func (r *reader) finish() {
	r.t.Helper()
	for len(r.todo) > 0 {
		r.runNext(0)
	}
	for _, m := range r.meanings {
		if !m.used {
			r.t.Errorf("the fixture gives a meaning to %q, which no later command has", m.written)
		}
	}
	r.meanings = nil
}
