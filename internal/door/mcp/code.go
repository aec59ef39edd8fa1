package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/interpreter/inguest"
)

func (t *toolbox) addCodeTools() {
	add(t, tool{"run_code", "Run code in a notebook", destroys | reachesOut,
		"Run code in a Jupyter kernel, as root, and get its output, its last value, any error, and its plots as images. " +
			"Variables and imports stay for later calls in the same language. Python has numpy, pandas, matplotlib, scipy, scikit-learn and more. " +
			"It needs a sprite that was created with the image " + inguest.Template + ". Code that outlasts timeout_seconds is interrupted."}, runCode)
}

func runCode(ctx context.Context, c *client.Client, in struct {
	inSprite
	Code           string `json:"code"`
	Language       string `json:"language,omitempty" enum:"python javascript typescript bash" default:"\"python\""`
	TimeoutSeconds int    `json:"timeout_seconds,omitempty" default:"50" min:"1" max:"600" jsonschema:"Many clients give up on a call after 60"`
},
) (any, error) {
	if len(in.Code) > maxCommand {
		return nil, fmt.Errorf("code is over %d KiB; put it or its data in a file with file_write", maxCommand>>10)
	} else if strings.Contains(in.Code, "\x00") {
		return nil, errors.New("code holds a zero byte; write that as an escape")
	}
	// A start is not cancelled midway, which would leave code running that nobody can interrupt.
	deadline, _ := ctx.Deadline()
	lasting, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()
	session, err := c.StartDetached(lasting, in.Sprite, client.Command{Args: inguest.Command("run", in.Language, in.Code), KeepApart: true})
	if err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeoutCause(ctx, time.Duration(in.TimeoutSeconds)*time.Second, errWaited)
	defer cancel()
	answer, complaint := newExecution(), bothEnds
	exit, err := c.Logs(waiting, in.Sprite, session.ID, client.LogsOptions{Stdout: answer, Stderr: &complaint, Follow: true})
	if err != nil {
		killing, cancel := context.WithTimeout(lasting, killLimit)
		defer cancel()
		_, _ = c.Kill(killing, in.Sprite, session.ID, client.KillOptions{Timeout: time.Second}) // it may just have ended
	}
	switch {
	case errors.Is(err, errWaited):
		answer.Error = &codeError{Name: "Timeout", Value: fmt.Sprintf("interrupted after %d seconds; the kernel keeps its state", in.TimeoutSeconds)}
	case err != nil:
		return nil, err
	case exit.Code == inguest.NotInstalled:
		return nil, fmt.Errorf("sprite %s has no code interpreter; use exec, or create_sprite with the image %s", in.Sprite, inguest.Template)
	case exit.Code != 0:
		said, _, _ := complaint.text()
		return nil, fmt.Errorf("the code interpreter failed: %s %s", said, answer.line[:min(len(answer.line), maxError)])
	}
	return answer.finish(), nil
}
