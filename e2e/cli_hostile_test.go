package e2e

import (
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/hob/hob/client"
)

// hostileGuest puts $H, and where bytes are allowed $B, into all that a guest can name.
const hostileGuest = `set -e
H=$'MARK\e]0;title\a\e[2J\xc2\x9b\xe2\x80\xae\t\r\nFORGED'; B=$H$'\xff'
if sprite-env checkpoints create --comment "$H"; then exit 1; fi
sprite-env checkpoints create --comment $'MARK\xe2\x80\xae\t\nFORGED'
printf '%s\n' "$H" > "$B"; mkdir odd; mkfifo "odd/$H"
sprite-env services create svc -- sh -c 'echo "$0"; printf "\377\n"; touch started; exec sleep 999' "$H"
sprite-env curl -sf -X PUT /v1/hooks/h -d "$(jq -n --arg h "$H" '{cmd: "echo", args: [$h]}')"
if sprite-env services create "$H" -- true; then exit 1; fi
python3 -S - "$B" <<'END'
import os, socket, sys
label, s = os.fsencode(sys.argv[1]), socket.socket(type=socket.SOCK_DGRAM)
resolver = next(line.split()[1] for line in open("/etc/resolv.conf") if line.startswith("nameserver"))
s.sendto(b"id\1\0\0\1\0\0\0\0\0\0" + bytes([len(label)]) + label + b"\4test\0\0\1\0\1", (resolver, 53))
s.recv(512)
END
until [ -e started ]; do sleep .1; done
printf %s "$B" > body`

func TestAHostileGuestsTextStaysTextOnATerminal(t *testing.T) {
	const hostile = "MARK\x1b]0;title\a\x1b[2J\u009b\u202e\t\r\nFORGED"
	world := startServices(t)
	h := world.newHost(t)
	name := newName()
	owner := world.owner(t, h)
	owner.ok("create", name, "--allow", "api.github.com")
	owner.ok("connector", "add", "github", "--from-env", "GH_TOKEN", "--grant-all", "--ask", "DELETE")
	u := h.cliUser(t, name)
	h.sh(t, name, hostileGuest)
	session := u.ok("exec", "--detach", "--", "echo", hostile)
	asking := u.start("exec", "--", "curl", "-s", "-X", "DELETE", "--data-binary", "@body", "https://api.github.com/MARK%1b%5b2J%c2%9b%e2%80%ae%0aFORGED")
	var waiting []client.Approval
	eventually(t, "a person is asked", func() bool {
		waiting = must(h.Client.Approvals(within(t), false))(t)
		return len(waiting) == 1
	})

	shows := func(line string) (shown string) {
		t.Helper()
		p := u.startInTerminal(strings.Fields(line)...)
		<-p.drained
		p.exits(0)
		shown = strings.ReplaceAll(string(p.unread), "\r\n", "\n")
		shown = strings.ReplaceAll(shown, fmt.Sprintf("%60s\r", ""), "") // hob's own, to clear a line of progress
		if strings.HasSuffix(line, "--patch") {
			shown = strings.ReplaceAll(shown, "\t", " ") // a patch keeps its indentation
		}
		if !strings.Contains(strings.ToUpper(shown), "MARK") || !utf8.ValidString(shown) ||
			strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("hob %s shows %q", line, shown)
		}
		return shown
	}
	for _, line := range []string{
		"checkpoint list", "checkpoint info v1", "diff v1 --path .", "service list", "service info svc", "hook list", "sessions --all",
		"net log", "approvals", "approvals show " + waiting[0].ID,
	} {
		if shown := shows(line) + shows(line+" --json"); strings.Contains(strings.ToUpper(shown), "\nFORGED") {
			t.Errorf("hob %s lets the guest begin a line: %q", line, shown)
		}
	}
	for _, line := range []string{"file pull -r odd", "diff v1 --path . --patch", "service logs svc", "logs -f " + session, "approvals deny " + waiting[0].ID} {
		shows(line)
	}
	asking.exits(0)

	equal(t, "a log in a pipe", u.ok("logs", session), hostile)
	equal(t, "a command's own output", u.ok("exec", "--", "cat", "body"), hostile+"\xff")
}
