//go:build full

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
)

func TestFullE2BInterpreter(t *testing.T) {
	buildInterpreter(t)
	h := newHost(t)
	box := h.newInterpreter(t, rig.Token)
	if t.Failed() {
		return
	}
	keeps := func(t *testing.T, want string) {
		t.Helper()
		contains(t, "the answer", h.interpret(t, box, "had = 'kept' in dir(); kept = 1; had"), `"text":"`+want+`"`)
	}

	t.Run("a flood of output arrives whole", func(t *testing.T) {
		answer := h.interpret(t, box, "for i in range(1500): print(i, flush=True)")
		equal(t, "lines", strings.Count(answer, `\n`), 1500)
	})
	t.Run("a kernel that was killed while idle is replaced, with a word", func(t *testing.T) {
		keeps(t, "False")
		keeps(t, "True")
		h.sh(t, box.SandboxID, `sudo pkill -9 -f 'kernels/pytho[n]'; while pgrep -f 'kernels/pytho[n]'; do sleep 0.1; done; sleep 1`)
		contains(t, "the answer", h.interpret(t, box, "kept"), "without the earlier state")
	})
	t.Run("the server comes back after a crash", func(t *testing.T) {
		keeps(t, "False")
		h.sh(t, box.SandboxID, `sudo pkill -9 -f '^/usr/bin/python3 .*/server$'; while pgrep -f 'kernels/pytho[n]'; do sleep 0.1; done`)
		keeps(t, "False")
		equal(t, "Python kernels", strings.TrimSpace(h.sh(t, box.SandboxID, `pgrep -cf 'kernels/pytho[n]'`)), "1")
	})
	t.Run("and after a reboot", func(t *testing.T) {
		h.sh(t, box.SandboxID, "echo new > ~/edition")
		must(h.Client.Restart(within(t), box.SandboxID))(t)
		keeps(t, "False")
	})
	t.Run("a template can be built from it", func(t *testing.T) { h.runE2BNode(t, "interpreter_template.full.ts") })
	t.Run("the template follows its image, and is no more public than that", func(t *testing.T) {
		must(h.Client.SaveImage(within(t), client.SaveImageRequest{Sprite: box.SandboxID, Name: "code-interpreter"}, nil))(t)
		contains(t, "the answer", h.interpret(t, h.newInterpreter(t, rig.Token), "open('/home/sprite/edition').read()"), `"text":"new`)
		limited := must(h.Client.CreateToken(within(t), client.TokenRequest{Name: "limited", Prefix: "ci-"}))(t)
		status, answer := h.askForInterpreter(within(t), limited.Token)
		equal(t, answer, status, http.StatusNotFound)
	})
}
