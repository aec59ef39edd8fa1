package envd

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	pb "github.com/hob/hob/internal/door/e2b/envd/filesystempb"
	"github.com/hob/hob/internal/door/transfer"
	"github.com/hob/hob/internal/guest"
)

const filesystemService = "/filesystem.Filesystem/"

func (s *Server) fileRoutes(shared connect.HandlerOption) {
	s.mux.Handle("GET /files", fileHandler(download))
	s.mux.Handle("POST /files", fileHandler(upload))
	s.mux.Handle(fileMethod("Stat", stat, shared))
	s.mux.Handle(fileMethod("MakeDir", makeDir, shared))
	s.mux.Handle(fileMethod("Move", move, shared))
	s.mux.Handle(fileMethod("ListDir", listDir, shared))
	s.mux.Handle(fileMethod("Remove", remove, shared))
	s.mux.Handle(fileMethod("CreateWatcher", createWatcher, shared))
	s.mux.Handle(fileMethod("GetWatcherEvents", pollWatcher, shared))
	s.mux.Handle(fileMethod("RemoveWatcher", removeWatcher, shared))
	s.mux.Handle("POST "+filesystemService+"WatchDir", connect.NewServerStreamHandler(filesystemService+"WatchDir", watchDir, shared))
}

func fileMethod[In, Out any](name string, do func(context.Context, *call, *In) (*Out, error), shared connect.HandlerOption) (string, http.Handler) {
	return "POST " + filesystemService + name, connect.NewUnaryHandler(filesystemService+name, func(ctx context.Context, r *connect.Request[In]) (*connect.Response[Out], error) {
		out, err := do(ctx, callOf(ctx), r.Msg)
		if err != nil {
			return nil, withFileCode(err)
		}
		return connect.NewResponse(out), nil
	}, shared)
}

var codeOfStatus = map[int]connect.Code{
	http.StatusBadRequest: connect.CodeInvalidArgument, http.StatusUnauthorized: connect.CodeUnauthenticated,
	http.StatusForbidden: connect.CodePermissionDenied, http.StatusNotFound: connect.CodeNotFound, http.StatusConflict: connect.CodeAlreadyExists,
	http.StatusTooManyRequests: connect.CodeResourceExhausted, http.StatusNotImplemented: connect.CodeUnimplemented,
}

func withFileCode(err error) error {
	if known := transfer.Explain(err); known != nil {
		return connect.NewError(cmp.Or(codeOfStatus[known.Status], connect.CodeInternal), errors.New(asText(known.Message)))
	}
	return err
}

// asText mends a name that is not UTF-8, which no message could carry.
func asText(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

func (c *call) files() guest.Files { return c.Agent.Within(guest.Scope{User: c.user}) }

// locate leaves the agent a path that starts at the user's home, unless it is absolute.
func (c *call) locate(path string) (guest.Location, error) {
	if path == "" {
		path = c.Workdir
	} else if path == "~" || strings.HasPrefix(path, "~/") {
		path = "." + path[1:]
	}
	return guest.Location{Path: path}, transfer.CheckPath(path)
}

func badRequest(format string, args ...any) error {
	return transfer.Refuse(http.StatusBadRequest, format, args...)
}

// inTheWay is for a call that makes folders, to which a file in their place is no missing path.
func inTheWay(err error) error {
	if guest.HasCode(err, "ENOTDIR") {
		return badRequest("%v", err)
	}
	return err
}

func stat(ctx context.Context, c *call, r *pb.PathRequest) (*pb.EntryResponse, error) {
	at, err := c.locate(r.Path)
	if err != nil {
		return nil, err
	}
	entry, err := c.files().Stat(ctx, guest.Stat{At: at})
	return &pb.EntryResponse{Entry: entryMessage(entry)}, err
}

func makeDir(ctx context.Context, c *call, r *pb.PathRequest) (*pb.EntryResponse, error) {
	at, err := c.locate(r.Path)
	if err != nil {
		return nil, err
	}
	entry, err := c.files().Mkdir(ctx, guest.Mkdir{At: at, Exclusive: true})
	if guest.HasCode(err, "EEXIST") {
		if there, _ := c.files().Stat(ctx, guest.Stat{At: at, Follow: true}); there.Type != guest.TypeDirectory {
			return nil, badRequest("%s exists, and is not a folder", at.Path)
		}
	}
	return &pb.EntryResponse{Entry: entryMessage(entry)}, inTheWay(err)
}

func move(ctx context.Context, c *call, r *pb.MoveRequest) (*pb.EntryResponse, error) {
	if r.Source == "" || r.Destination == "" {
		return nil, badRequest("give the path to move, and the path that it is to have")
	}
	from, fromErr := c.locate(r.Source)
	to, toErr := c.locate(r.Destination)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return nil, err
	}
	if _, err := c.files().Rename(ctx, guest.Rename{At: from, Dest: to.Path, Parents: true}); err != nil {
		return nil, inTheWay(err)
	}
	return stat(ctx, c, &pb.PathRequest{Path: r.Destination})
}

func listDir(ctx context.Context, c *call, r *pb.ListRequest) (*pb.ListResponse, error) {
	at, err := c.locate(r.Path)
	if err != nil {
		return nil, err
	}
	entries, err := transfer.ListFolder(ctx, c.files(), at, r.Depth)
	listed := &pb.ListResponse{}
	for _, entry := range entries {
		listed.Entries = append(listed.Entries, entryMessage(entry))
	}
	return listed, err
}

func remove(ctx context.Context, c *call, r *pb.PathRequest) (*pb.Nothing, error) {
	if r.Path == "" { // an unset variable must not cost the whole home
		return nil, badRequest("give the path to remove")
	}
	at, err := c.locate(r.Path)
	if err == nil {
		err = c.files().Delete(ctx, guest.Delete{At: at, Recursive: true})
	}
	if guest.HasCode(err, "ENOENT") || guest.HasCode(err, "ENOTDIR") {
		err = nil
	}
	return &pb.Nothing{}, err
}
