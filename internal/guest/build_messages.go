package guest

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/hob/hob/internal/copyset"
)

// The spare disks of a machine that builds an image.
const (
	BuildTarget = 0 // the image
	BuildSource = 1 // what a copy reads
)

// BuildScratch is a folder of the image that lasts for one step.
const BuildScratch = "/lost+found/.step"

// BuildCalls are the operations that build an image, in a machine that does nothing else. Their paths are the image's.
type BuildCalls struct {
	// BuildBegin makes the image writable, and mounts it the first time.
	BuildBegin *BuildDisk `cbor:",omitempty"`
	// BuildIsFolder asks about a path.
	BuildIsFolder *string    `cbor:",omitempty"`
	BuildCopy     *BuildCopy `cbor:",omitempty"`
	BuildRun      *BuildRun  `cbor:",omitempty"`
	// BuildAccount is AddAccount for the image.
	BuildAccount *string `cbor:",omitempty"`
	// BuildEnd leaves the image clean and read-only.
	BuildEnd *Empty `cbor:",omitempty"`
}

// BuildDisk is a spare disk that the host has attached.
type BuildDisk struct{ Bytes int64 }

// BuildCopy makes Dir, and extracts into it a tar: the one that follows, or else Files of the disk Source.
type BuildCopy struct {
	Dir    string
	Owner  string // user[:group]; empty keeps the owners in the tar
	Source *BuildDisk
	Files  copyset.Request
}

// BuildRun is Exec with the image as the root. No process outlives it.
type BuildRun struct {
	Argv, Env []string
	Dir, User string
	Mounts    []BuildMount
	Offline   bool
}

// BuildMount shows one path at another.
type BuildMount struct {
	Source, Target string
	ReadOnly       bool
}

// BuildBegin starts a step.
func (c *Client) BuildBegin(ctx context.Context, target BuildDisk) error {
	return c.command(ctx, Request{BuildCalls: BuildCalls{BuildBegin: &target}})
}

// BuildEnd returns once all of a step is on the disk.
func (c *Client) BuildEnd(ctx context.Context) error {
	return c.command(ctx, Request{BuildCalls: BuildCalls{BuildEnd: &Empty{}}})
}

// BuildIsFolder follows links.
func (c *Client) BuildIsFolder(ctx context.Context, path string) (bool, error) {
	return ask[bool](ctx, c, Request{BuildCalls: BuildCalls{BuildIsFolder: &path}})
}

// BuildAccount makes a user with a home and passwordless sudo, unless there is one of that name.
func (c *Client) BuildAccount(ctx context.Context, name string) error {
	return c.command(ctx, Request{BuildCalls: BuildCalls{BuildAccount: &name}})
}

// BuildRun starts a command.
func (c *Client) BuildRun(ctx context.Context, run BuildRun) (*Attachment, error) {
	return c.attach(ctx, Request{BuildCalls: BuildCalls{BuildRun: &run}})
}

// BuildCopy sends what writeTar writes, if that is not nil.
func (c *Client) BuildCopy(ctx context.Context, r BuildCopy, writeTar func(io.Writer) error) error {
	call, err := c.start(ctx, Request{BuildCalls: BuildCalls{BuildCopy: &r}}, &Empty{})
	if err != nil {
		return err
	}
	defer call.Close()
	defer call.endAfter(workLimit)()
	out := &tarSender{call: call}
	if writeTar != nil {
		buffered := bufio.NewWriterSize(out, MaxData)
		if err = writeTar(buffered); err != nil && !out.failed {
			return err
		}
		err = errors.Join(err, buffered.Flush())
	}
	if err == nil && r.Source == nil {
		err = call.CloseWrite()
	}
	// When sending failed, the agent's reason is waiting to be read.
	return cmp.Or(call.expect(KindReply, &Empty{}), err)
}

// tarSender tells a failure of the call from one of the tar's writer.
type tarSender struct {
	call   *call
	failed bool
}

func (s *tarSender) Write(p []byte) (int, error) {
	n, err := s.call.Write(p)
	s.failed = s.failed || err != nil
	return n, err
}
