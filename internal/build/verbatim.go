package build

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/hob/hob/internal/build/plan"
	"github.com/hob/hob/internal/copyset"
	"github.com/hob/hob/internal/guest"
)

// sourcesOf finds what a copy takes from the context.
func (c *Context) sourcesOf(request plan.Copy) ([]copyset.Source, error) {
	if !request.Verbatim {
		return request.Find(c)
	}
	at := path.Join("/", request.Sources[0])
	file, err := c.Stat(at)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &copyset.MissingError{Source: request.Sources[0]}
	}
	source := copyset.Source{File: file, Path: at, Dest: path.Clean(request.Dest), Base: path.Base(at)}
	if !file.IsDir() && (request.DestIsFolder || strings.HasSuffix(request.Dest, "/")) {
		source.Dest = path.Join(source.Dest, source.Base)
	}
	return []copyset.Source{source}, err
}

// mergeInto replaces each folder that the image has already by its content, so that a copy does not touch the folder.
func (c *Context) mergeInto(ctx context.Context, agent *guest.Client, source copyset.Source) (sources []copyset.Source, err error) {
	exists := false
	if source.IsDir() {
		exists, err = agent.BuildIsFolder(ctx, source.Dest)
	}
	if !exists || err != nil {
		return []copyset.Source{source}, err
	}
	for _, name := range c.entries[source.Path].children {
		at := path.Join(source.Path, name)
		more, err := c.mergeInto(ctx, agent, copyset.Source{File: c.entries[at].File, Path: at, Dest: path.Join(source.Dest, name), Base: name})
		if err != nil {
			return nil, err
		}
		sources = append(sources, more...)
	}
	return sources, nil
}
