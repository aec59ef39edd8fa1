package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/hob/hob/client"
)

func TestCLIInsideASprite(t *testing.T) {
	h := shared(t)
	sprite := h.newSprite(t)
	for name, test := range map[string]func(*testing.T, cliUser){
		"pipes": cliPipes, "signals": cliSignals, "detached": cliDetached, "console": cliConsole,
		"folders": cliFolders, "single files": cliSingleFiles, "progress": cliProgress, "proxy": cliProxy,
	} {
		t.Run(name, func(t *testing.T) { test(t, h.cliUser(t, sprite)) })
	}
}

func cliNoise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func (u cliUser) waitUntilGone(command string) {
	u.t.Helper()
	eventually(u.t, command+" has ended", func() bool {
		return !slices.ContainsFunc(cliJSON[[]client.Session](u, "sessions", "list"), func(s client.Session) bool { return s.Command == command })
	})
}

func cliPipes(t *testing.T, u cliUser) {
	equal(t, "streams and code", u.run(nil, "exec", "--", "sh", "-c", "cat; printf out; printf err >&2; exit 7"), cliResult{7, "out", "err"})
	noise := cliNoise(4 << 20)
	equal(t, "binary data is unchanged", u.run(bytes.NewReader(noise), "x", "cat").stdout == string(noise), true)
	equal(t, "input left unread", u.run(bytes.NewReader(noise), "exec", "head", "-c", "3"), cliResult{0, string(noise[:3]), ""})
	equal(t, "--no-stdin", u.run(strings.NewReader("input"), "exec", "-n", "cat"), cliResult{})
	equal(t, "arguments", u.ok("exec", "printf", "[%s]", "", "a b", "-s", "$HOME;&é"), "[][a b][-s][$HOME;&é]")
	equal(t, "a piped console", u.run(strings.NewReader("echo $((6*7)); exit 3"), "console"), cliResult{3, "42\n", ""})
	u.write("input", "sent", 0o644)
	equal(t, "flags", u.ok("exec", "--dir", "/tmp", "--env", "A=1,B=2", "--file", "input:/tmp/", "sh", "-c", "cat input; echo $A$B"), "sent12")
	u.fails(127, "sh -c", "exec", "ls -l")
	u.fails(127, "hob exec -s other --", "exec", "other", "--", "true")
	for input, lines := range map[string]string{"": "0", "a\n": "1", "a\nb": "1"} {
		result := u.run(strings.NewReader(input), "exec", "--tty", "wc", "-l")
		equal(t, "input that ends on a terminal", result.code, 0)
		contains(t, "its lines", result.stdout, lines+"\r\n")
	}
	u.fails(1, "no sprite named", "exec", "-s", "none-such", "true")

	yes := u.command("exec", "yes")
	stdout := must(yes.StdoutPipe())(t)
	check(t, yes.Start())
	must(stdout.Read(make([]byte, 1)))(t)
	stdout.Close()
	_ = yes.Wait()
	equal(t, "exit on a closed stdout", yes.ProcessState.ExitCode(), 141)
	u.waitUntilGone("yes")
}

func cliSignals(_ *testing.T, u cliUser) {
	for sig, code := range map[os.Signal]int{syscall.SIGINT: 41, syscall.SIGTERM: 42} {
		cmd := u.command("exec", "sh", "-c", "trap 'exit 41' INT; trap 'exit 42' TERM; sleep 1; echo ready; while :; do sleep 1; done")
		cmd.Stdin = rand.NewChaCha8([32]byte{}) // the signal must overtake input that is never read
		p := u.startCommand(cmd)
		p.expect("ready")
		p.signal(sig)
		p.exits(code)
	}

	scripted := u.start("exec", "--tty", "sh", "-c", "trap 'exit 42' TERM; echo ready; while :; do sleep 1; done")
	scripted.expect("ready")
	scripted.signal(syscall.SIGTERM)
	scripted.exits(42)

	stubborn := u.start("exec", "sh", "-c", "trap 'echo no' INT; echo ready; while :; do sleep 1; done")
	for _, said := range []string{"ready", "no", "no"} {
		stubborn.expect(said)
		stubborn.signal(syscall.SIGINT)
	}
	stubborn.exits(130)
}

func cliDetached(t *testing.T, u cliUser) {
	id := u.ok("exec", "--detach", "sh", "-c", `printf 'a\0'; printf b >&2; until [ -e go-on ]; do sleep 0.1; done; printf c; exit 5`)
	u.fails(0, "still running", "logs", id)
	follow, attached := u.start("logs", "-f", id), u.start("sessions", "attach", id)
	follow.expect("a")
	attached.expect("a")
	u.ok("exec", "touch", "go-on")
	follow.exits(5)
	attached.exits(5)
	equal(t, "the latest log", u.run(nil, "logs"), cliResult{5, "a\x00c", "b"})
	contains(t, "log as JSON", u.run(nil, "logs", "--json", id).stdout, `{"type":"exit","exit_code":5}`)
	contains(t, "finished sessions", u.ok("sessions", "list", "--all"), "exited 5")
	contains(t, "a late kill", u.ok("sessions", "kill", id), "already ended")

	id = u.ok("exec", "-d", "sh", "-c", "trap '' TERM; echo ready; sleep 600 # \x1b[2J")
	contains(t, "escaped command", u.ok("sessions"), `# \x1b[2J`)
	follow = u.start("logs", "-f", id)
	follow.expect("ready")
	contains(t, "a plain signal", u.ok("sessions", "kill", id, "--timeout", "0"), "Sent TERM")
	contains(t, "a forced kill", u.ok("sessions", "kill", id, "--timeout", "200ms"), "exit code 137")
	follow.exits(137)
}

// cliGreeter is a command that listens on a port, prints it, and answers each connection's first bytes in capitals.
func cliGreeter(port int) string {
	return fmt.Sprintf(`python3 -S -c 'import socket
s = socket.create_server(("127.0.0.1", %d)); print("port", s.getsockname()[1], flush=True)
while True: c = s.accept()[0]; c.sendall(c.recv(99).upper()); c.close()'`, port)
}

func cliGreet(t *testing.T, address string) {
	t.Helper()
	conn := must(net.Dial("tcp", address))(t)
	defer conn.Close()
	must(conn.Write([]byte("hello")))(t)
	check(t, conn.(*net.TCPConn).CloseWrite())
	equal(t, "the reply through "+address, string(must(io.ReadAll(conn))(t)), "HELLO")
}

func cliConsole(t *testing.T, u cliUser) {
	const prompt = `\$ `
	console := u.startInTerminal("console")
	console.expect(prompt)
	console.press("KEPT=$((6*7)); stty size; echo $TERM\r")
	console.expect(`30 100\s+xterm`)
	check(t, pty.Setsize(console.terminal, &pty.Winsize{Rows: 40, Cols: 120}))
	console.press("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.1; done; echo resized-$KEPT\r")
	console.expect("resized-42")

	spare := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	spare.Close()
	console.press(cliGreeter(spare.Addr().(*net.TCPAddr).Port) + "\r")
	cliGreet(t, console.expect(`forwarding http://(127\.0\.0\.1:\d+) `))
	console.press("\x03")
	console.expect("KeyboardInterrupt")
	console.expect(prompt)

	console.press(`printf 'asked\e[6n%s\n' $KEPT` + "\r")
	console.expect(`asked\x1b\[6n42`)

	console.press("KEPT=43\r\x1c") // keys that arrive with the detach are still sent
	id := console.expect(`Detached.* (\d+)\s`)
	console.exits(0)
	modes := must(unix.IoctlGetTermios(int(console.terminal.Fd()), unix.TCGETS))(t)
	equal(t, "echo is back on", modes.Lflag&unix.ECHO != 0, true)

	closed := u.startInTerminal("attach", id)
	closed.expect("resized-42")
	closed.expect("asked42") // a terminal would answer the query again
	closed.signal(syscall.SIGHUP)
	closed.exits(129)

	again := u.startInTerminal("attach", "bash")
	again.expect("resized-42")
	again.press("until [ \"$(stty size)\" = '30 100' ]; do sleep 0.1; done; exit $KEPT\r")
	again.exits(43)

	contains(t, "exec --tty", u.ok("exec", "--tty", "tty"), "/dev/pts/")
}

func cliProxy(t *testing.T, u cliUser) {
	port := u.start("exec", "sh", "-c", cliGreeter(0)).expect(`port (\d+)\n`)
	proxy := u.start("proxy", "0:"+port)
	local := proxy.expect(`Forwarding (\S+) to`)
	for range 3 {
		cliGreet(t, local)
	}
	u.fails(1, "choose another local port", "proxy", strings.TrimPrefix(local, "127.0.0.1:"))
	proxy.signal(syscall.SIGTERM)
	proxy.exits(0)

	equal(t, "proxy -W", u.run(strings.NewReader("hello"), "proxy", "-W", ":"+port), cliResult{0, "HELLO", ""})
	u.fails(255, "refused", "proxy", "-W", ":1")
}
