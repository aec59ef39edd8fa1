package envd

import (
	"context"

	"connectrpc.com/connect"

	pb "github.com/hob/hob/internal/door/e2b/envd/filesystempb"
	"github.com/hob/hob/internal/guest"
)

var eventTypes = map[string]pb.Event_Type{
	"create": pb.Event_EVENT_TYPE_CREATE, "write": pb.Event_EVENT_TYPE_WRITE, "remove": pb.Event_EVENT_TYPE_REMOVE,
	"rename": pb.Event_EVENT_TYPE_RENAME, "chmod": pb.Event_EVENT_TYPE_CHMOD,
}

func eventMessage(e guest.FileEvent) *pb.Event {
	message := &pb.Event{Name: asText(e.Name), Type: eventTypes[e.Event]}
	if e.Entry != nil {
		message.Entry = entryMessage(*e.Entry)
	}
	return message
}

func (c *call) watchFor(r *pb.WatchRequest) (guest.Watch, error) {
	at, err := c.locate(r.Path)
	return guest.Watch{Paths: []string{at.Path}, Recursive: r.Recursive, Entries: r.IncludeEntry, Folders: true, Local: !r.AllowNetworkMounts}, err
}

func watchDir(ctx context.Context, r *connect.Request[pb.WatchRequest], stream *connect.ServerStream[pb.WatchResponse]) error {
	c := callOf(ctx)
	watch, err := c.watchFor(r.Msg)
	if err != nil {
		return withFileCode(err)
	}
	_, series, err := c.files().Watch(ctx, watch)
	if err != nil {
		return withFileCode(err)
	}
	defer series.Close()
	send, stop := keptAlive(r.Header(), stream, &pb.WatchResponse{Event: &pb.WatchResponse_Keepalive{Keepalive: &pb.Nothing{}}})
	defer stop()
	for err = send(&pb.WatchResponse{Event: &pb.WatchResponse_Start{Start: &pb.Nothing{}}}); err == nil; {
		var event guest.FileEvent
		if event, err = series.Next(); err == nil {
			err = send(&pb.WatchResponse{Event: &pb.WatchResponse_Filesystem{Filesystem: eventMessage(event)}})
		}
	}
	return withFileCode(err)
}

func createWatcher(ctx context.Context, c *call, r *pb.WatchRequest) (*pb.Watcher, error) {
	watch, err := c.watchFor(r)
	if err != nil {
		return nil, err
	}
	watcher, err := c.files().StartWatcher(ctx, watch)
	return &pb.Watcher{WatcherId: asText(watcher.ID)}, err
}

// watcherOf cuts short an id that no agent gave, and that might not fit in a call.
func watcherOf(r *pb.Watcher) guest.Watcher {
	const maxID = 64
	return guest.Watcher{ID: r.WatcherId[:min(len(r.WatcherId), maxID)]}
}

func pollWatcher(ctx context.Context, c *call, r *pb.Watcher) (*pb.Events, error) {
	events, err := c.Agent.PollWatcher(ctx, watcherOf(r))
	polled := &pb.Events{}
	for _, event := range events {
		polled.Events = append(polled.Events, eventMessage(event))
	}
	return polled, err
}

func removeWatcher(ctx context.Context, c *call, r *pb.Watcher) (*pb.Nothing, error) {
	return &pb.Nothing{}, c.Agent.EndWatcher(ctx, watcherOf(r))
}
