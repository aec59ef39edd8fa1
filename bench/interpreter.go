package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/interpreter/inguest"
	"github.com/hob/hob/internal/rig"
)

// coldInterpreter is the code interpreter's disk, without its processes.
const coldInterpreter = "cold-interpreter"

func (b *bench) firstResult() error {
	build := exec.CommandContext(b.ctx, rig.Binary("hob"), "image", "build", inguest.Image, "--if-missing")
	build.Env, build.Stderr = rig.Environ(b.dir), os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("build %s: %w", inguest.Image, err)
	}
	if err := errors.Join(b.serve(0), b.saveColdInterpreter()); err != nil {
		return err
	}
	// They cannot take turns: a pool would boot the cold image ahead of time too.
	cold, err := b.timeFirstResults(coldInterpreter, 0, 5)
	if err != nil {
		return err
	}
	unpooled, err := b.timeFirstResults(inguest.Template, 0, 5)
	if err = errors.Join(err, b.serve(1)); err != nil {
		return err
	}
	warm, err := b.timeFirstResults(inguest.Template, 2, 10)
	if err != nil {
		return err
	}
	row("create to first result, pool empty", unpooled, "ms")
	b.compare("create to first result, from the pool", warm, "booting and starting the kernel", cold, 0.1)
	return nil
}

func (b *bench) saveColdInterpreter() error {
	name, err := b.createFrom(inguest.Image)
	if err != nil {
		return err
	}
	_, err = b.server.Client.SaveImage(b.ctx, client.SaveImageRequest{Sprite: name, Name: coldInterpreter}, nil)
	return errors.Join(err, b.server.Client.Delete(b.ctx, name))
}

// timeFirstResults leaves out the first, which makes the template and fills the caches.
func (b *bench) timeFirstResults(template string, waiting, rounds int) (samples []float64, err error) {
	for round := range rounds + 1 {
		var box struct{ SandboxID, TrafficAccessToken string }
		key := http.Header{"X-Api-Key": {client.E2BKey(rig.Token)}}
		took, err := timed(func() error {
			made, err := b.postToE2B("/v2/sandboxes", key, []byte(`{"templateID": "`+template+`"}`))
			if err != nil {
				return err
			} else if err := json.Unmarshal(made, &box); err != nil {
				return err
			}
			route := http.Header{"E2b-Sandbox-Id": {box.SandboxID}, "E2b-Sandbox-Port": {strconv.Itoa(inguest.Port)}, "E2b-Traffic-Access-Token": {box.TrafficAccessToken}}
			answer, err := b.postToE2B("/execute", route, []byte(`{"code": "6 * 7"}`))
			if err == nil && !bytes.Contains(answer, []byte(`"text":"42"`)) {
				return fmt.Errorf("the kernel answered %s", answer)
			}
			return err
		})
		if err != nil {
			return nil, err
		} else if err := errors.Join(b.server.Client.Purge(b.ctx, box.SandboxID), b.settle(waiting)); err != nil {
			return nil, err
		} else if round > 0 {
			samples = append(samples, float64(took)/float64(time.Millisecond))
		}
	}
	return samples, nil
}
