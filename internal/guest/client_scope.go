package guest

import "context"

// Files makes file calls within one Scope.
type Files struct {
	client *Client
	scope  *Scope // nil for the calls of the Client itself
}

// Within returns the sprite's files as a scope has them.
func (c *Client) Within(scope Scope) Files { return Files{c, &scope} }

// OwnedBy returns the same files with another owner for what is made. A nil id stays as it was.
func (f Files) OwnedBy(uid, gid *uint32) Files {
	scope := *f.scope
	scope.UID, scope.GID = uid, gid
	return f.client.Within(scope)
}

func (f Files) wrap(call Request) Request {
	if f.scope == nil {
		return call
	}
	return Request{FileCalls: FileCalls{Scoped: &Scoped{Scope: *f.scope, Call: &call}}}
}

// Stat describes one file.
func (f Files) Stat(ctx context.Context, r Stat) (Entry, error) {
	return ask[Entry](ctx, f.client, f.wrap(Request{Stat: &r}))
}

// Mkdir makes a folder.
func (f Files) Mkdir(ctx context.Context, r Mkdir) (Entry, error) {
	return ask[Entry](ctx, f.client, f.wrap(Request{Mkdir: &r}))
}

// Delete removes a file or folder.
func (f Files) Delete(ctx context.Context, r Delete) error {
	_, err := ask[Changes](ctx, f.client, f.wrap(Request{Delete: &r}))
	return err
}

// Rename moves a file or folder.
func (f Files) Rename(ctx context.Context, r Rename) (Change, error) {
	return ask[Change](ctx, f.client, f.wrap(Request{Rename: &r}))
}

// Chmod sets permission bits.
func (f Files) Chmod(ctx context.Context, r Chmod) error {
	_, err := ask[Changes](ctx, f.client, f.wrap(Request{Chmod: &r}))
	return err
}

// Chown sets owners.
func (f Files) Chown(ctx context.Context, r Chown) error {
	_, err := ask[Changes](ctx, f.client, f.wrap(Request{Chown: &r}))
	return err
}

// StartWatcher has the agent keep the changes from now on, until they are polled for.
func (f Files) StartWatcher(ctx context.Context, watch Watch) (Watcher, error) {
	watch.Kept = true
	return ask[Watcher](ctx, f.client, f.wrap(Request{Watch: &watch}))
}

// PollWatcher returns each change that was made before the call and has not been returned yet.
func (c *Client) PollWatcher(ctx context.Context, w Watcher) ([]FileEvent, error) {
	call, err := c.start(ctx, Request{FileCalls: FileCalls{PollWatcher: &w}}, &Empty{})
	if err != nil {
		return nil, err
	}
	defer call.endAfter(replyLimit)()
	return collect[FileEvent](call, MaxEntries, c.longLists)
}

// EndWatcher ends a Watcher.
func (c *Client) EndWatcher(ctx context.Context, w Watcher) error {
	return c.command(ctx, Request{FileCalls: FileCalls{EndWatcher: &w}})
}
