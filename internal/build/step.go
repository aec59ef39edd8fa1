package build

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/internal/build/plan"
	"github.com/hob/hob/internal/copyset"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/sprite"
)

func (j *job) carryOut(ctx context.Context, w *sprite.Workshop, step *plan.Step) error {
	switch {
	case step.Mkdir != nil:
		return w.Agent.BuildCopy(ctx, guest.BuildCopy{Dir: step.Mkdir.Path, Owner: step.Mkdir.Owner}, nil)
	case step.Account != "":
		return w.Agent.BuildAccount(ctx, step.Account)
	case step.Copy != nil:
		return j.copy(ctx, w, *step.Copy)
	}
	run := guest.BuildRun{Argv: step.Run.Argv, Env: step.Run.Env, Dir: step.Run.Workdir, User: step.Run.User, Offline: step.Run.Offline}
	for i, mount := range step.Run.Mounts {
		source := path.Join(guest.BuildScratch, strconv.Itoa(i))
		if err := j.fill(ctx, w, source, mount); err != nil {
			return err
		}
		run.Mounts = append(run.Mounts, guest.BuildMount{Source: source, Target: mount.Target, ReadOnly: mount.ReadOnly})
	}
	return j.command(ctx, w.Agent, run)
}

// fill makes what a mount shows.
func (j *job) fill(ctx context.Context, w *sprite.Workshop, at string, mount plan.Mount) error {
	if mount.Content != nil {
		content := *mount.Content
		content.Dest = at
		return j.copy(ctx, w, content)
	}
	return putOne(ctx, w.Agent, "", &tar.Header{Typeflag: tar.TypeDir, Name: at, Mode: mount.Mode, Uid: mount.UID, Gid: mount.GID}, "")
}

func putOne(ctx context.Context, agent *guest.Client, owner string, header *tar.Header, content string) error {
	return agent.BuildCopy(ctx, guest.BuildCopy{Dir: "/", Owner: owner}, func(w io.Writer) error {
		out := tar.NewWriter(w)
		header.Size, header.ModTime = int64(len(content)), time.Now()
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		_, err := io.WriteString(out, content)
		return cmp.Or(err, out.Close())
	})
}

func (j *job) copy(ctx context.Context, w *sprite.Workshop, c plan.Copy) (err error) {
	if c.DestIsFolder, err = w.Agent.BuildIsFolder(ctx, c.Dest); err != nil {
		return err
	}
	if c.From != nil {
		err = j.copyFromDisk(ctx, w, c)
	} else {
		err = j.copyFromContext(ctx, w.Agent, c)
	}
	for i := 0; i < len(c.Inline) && err == nil; i++ {
		err = copyInline(ctx, w.Agent, c, c.Inline[i])
	}
	return err
}

func copyInline(ctx context.Context, agent *guest.Client, c plan.Copy, inline plan.InlineFile) error {
	chmod, err := copyset.ParseMode(c.Mode)
	if err != nil {
		return err
	}
	file := copyset.File{Header: tar.Header{Typeflag: tar.TypeReg, Name: c.Dest, Mode: 0o644}}
	if file.Mode = chmod(file); c.DestIsFolder || strings.HasSuffix(c.Dest, "/") {
		file.Name = path.Join(c.Dest, inline.Name)
	}
	return putOne(ctx, agent, c.Owner, &file.Header, inline.Content)
}

func (j *job) copyFromDisk(ctx context.Context, w *sprite.Workshop, c plan.Copy) error {
	source, err := j.diskOf(ctx, *c.From)
	if err != nil {
		return err
	}
	letGo, err := j.Sprites.HoldImage(ctx, source)
	if err != nil {
		return err
	}
	defer letGo()
	disk, err := w.Offer(ctx, source.Root)
	if err != nil {
		return err
	}
	return w.Agent.BuildCopy(ctx, guest.BuildCopy{Dir: "/", Owner: c.Owner, Source: disk, Files: c.Request}, nil)
}

// copyFromContext keeps the order of the sources, since a later one replaces an earlier.
func (j *job) copyFromContext(ctx context.Context, agent *guest.Client, c plan.Copy) error {
	sources, err := j.files.sourcesOf(c)
	if c.Verbatim && err == nil {
		sources, err = j.files.mergeInto(ctx, agent, sources[0])
	}
	for len(sources) > 0 && err == nil {
		plain := slices.IndexFunc(sources, func(s copyset.Source) bool { return c.Extract && !s.IsDir() && j.files.isArchive(s.Path) })
		if plain == 0 {
			err, sources = j.extract(ctx, agent, c, sources[0]), sources[1:]
			continue
		} else if plain < 0 {
			plain = len(sources)
		}
		err = agent.BuildCopy(ctx, guest.BuildCopy{Dir: "/", Owner: c.Owner}, func(w io.Writer) error { return c.WriteTar(w, j.files, sources[:plain]) })
		sources = sources[plain:]
	}
	return err
}

// extract only decompresses: the guest reads the tar.
func (j *job) extract(ctx context.Context, agent *guest.Client, c plan.Copy, archive copyset.Source) error {
	err := agent.BuildCopy(ctx, guest.BuildCopy{Dir: c.Dest, Owner: c.Owner}, func(w io.Writer) error {
		return j.files.unpacked(archive.Path, func(plain io.Reader) error {
			_, err := io.Copy(w, plain)
			return err
		})
	})
	if err != nil {
		return fmt.Errorf("%.100q: %w", archive.Base, err)
	}
	return nil
}
