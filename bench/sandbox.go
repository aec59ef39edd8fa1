package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
)

// createSandboxes gives both sides the login shell in which E2B's SDKs run every command.
func (b *bench) createSandboxes() error {
	const pool = 2
	if err := b.serve(pool); err != nil {
		return err
	}
	argv := []string{"/bin/bash", "-l", "-c", "true"}
	// The first sandbox has the pool keep as many machines again, which have the account.
	first, err := b.runInNewSandbox(argv)
	if err = errors.Join(err, b.server.Client.Purge(b.ctx, first)); err != nil {
		return err
	}
	timeOne := func(create func() (name string, err error)) func() (time.Duration, error) {
		return func() (time.Duration, error) {
			if err := b.settle(2 * pool); err != nil {
				return 0, err
			}
			var name string
			took, err := timed(func() (err error) {
				name, err = create()
				return err
			})
			if err != nil {
				return 0, err
			}
			return took, b.server.Client.Purge(b.ctx, name)
		}
	}
	sandbox, native, err := interleave(20,
		timeOne(func() (string, error) { return b.runInNewSandbox(argv) }),
		timeOne(func() (string, error) {
			b.sprites++
			name := fmt.Sprintf("bench-%d", b.sprites)
			if _, err := b.server.Client.Create(b.ctx, client.CreateRequest{Name: name}); err != nil {
				return "", err
			}
			return name, b.run(name, argv...)
		}))
	if err == nil {
		b.compare("create a sandbox, and its first command", sandbox, "the same for a sprite", native, 1.2)
	}
	return err
}

// runInNewSandbox sends what Sandbox.create and commands.run do.
func (b *bench) runInNewSandbox(argv []string) (id string, err error) {
	created, err := b.postToE2B("/v2/sandboxes", http.Header{"X-Api-Key": {client.E2BKey(rig.Token)}}, []byte(`{"templateID":"base"}`))
	if err != nil {
		return "", err
	}
	var box struct{ SandboxID, EnvdAccessToken string }
	if err := json.Unmarshal(created, &box); err != nil {
		return "", err
	}
	start, _ := json.Marshal(map[string]any{"process": map[string]any{"cmd": argv[0], "args": argv[1:]}, "stdin": false})
	events, err := b.postToE2B("/process.Process/Start", http.Header{
		"Content-Type": {"application/connect+json"}, "Connect-Protocol-Version": {"1"},
		"E2b-Sandbox-Id": {box.SandboxID}, "E2b-Sandbox-Port": {"49983"}, "X-Access-Token": {box.EnvdAccessToken},
	}, append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(start))), start...))
	if err == nil && !bytes.Contains(events, []byte("exit status 0")) {
		err = fmt.Errorf("the command failed: %q", events)
	}
	return box.SandboxID, err
}

func (b *bench) postToE2B(path string, header http.Header, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(b.ctx, http.MethodPost, b.server.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = header
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s: %s", path, resp.Status, answer)
	}
	return answer, err
}
