package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// Download is a file on its way out of a sprite. Read fails, rather than ends, if the file is cut short.
type Download struct {
	Extent   Extent
	data     dataReader
	received int64
}

// Read holds the agent to the length that it promised.
func (d *Download) Read(p []byte) (int, error) {
	n, err := d.data.Read(p)
	d.received += int64(n)
	if promised := d.Extent.Length; promised >= 0 && (d.received > promised || (errors.Is(err, io.EOF) && d.received < promised)) {
		return 0, fmt.Errorf("%w: a file is not the %d bytes long that it said", ErrProtocol, promised)
	}
	return n, err
}

// Close ends the download.
func (d *Download) Close() { d.data.call.Close() }

// Read opens a file.
func (c *Client) Read(ctx context.Context, read Read) (*Download, error) {
	return Files{client: c}.Read(ctx, read)
}

// Read opens a file.
func (f Files) Read(ctx context.Context, read Read) (*Download, error) {
	var d Download
	var err error
	if d.data.call, err = f.client.start(ctx, f.wrap(Request{Read: &read}), &d.Extent); err != nil {
		return nil, err
	}
	return &d, nil
}

// Write replaces a file with all of content. After any failure the old file is still there.
func (c *Client) Write(ctx context.Context, write Write, content io.Reader) (Entry, error) {
	return Files{client: c}.Write(ctx, write, content)
}

// Write is Client.Write. It reads nothing of content until the agent has accepted the call.
func (f Files) Write(ctx context.Context, write Write, content io.Reader) (Entry, error) {
	var entry Entry
	call, err := f.client.start(ctx, f.wrap(Request{Write: &write}), &Empty{})
	if err != nil {
		return entry, err
	}
	defer call.Close()

	buf := make([]byte, MaxData)
	var readErr, sendErr error
	for readErr == nil && sendErr == nil {
		var n int
		if n, readErr = content.Read(buf); readErr != nil && readErr != io.EOF {
			return entry, fmt.Errorf("read the upload: %w", readErr)
		}
		if sendErr = call.sendData(replyLimit, buf[:n]); sendErr == nil && readErr != nil {
			sendErr = call.send(replyLimit, KindEnd, nil)
		}
	}
	defer call.endAfter(workLimit)()
	// When sending failed, the agent's reason is waiting to be read.
	if err = call.expect(KindReply, &entry); err == nil {
		err = sendErr
	}
	return entry, err
}

// List returns the absolute path listed, and its entries.
func (c *Client) List(ctx context.Context, list List) (string, []Entry, error) {
	return Files{client: c}.List(ctx, list)
}

// List returns the absolute path listed, and its entries.
func (f Files) List(ctx context.Context, list List) (string, []Entry, error) {
	var path string
	call, err := f.client.start(ctx, f.wrap(Request{List: &list}), &path)
	if err != nil {
		return "", nil, err
	}
	defer call.endAfter(workLimit)()
	entries, err := collect[Entry](call, MaxEntries, f.client.longLists)
	return path, entries, err
}

// Stat describes one file.
func (c *Client) Stat(ctx context.Context, r Stat) (Entry, error) {
	return ask[Entry](ctx, c, Request{Stat: &r})
}

// Mkdir makes a folder and its parents.
func (c *Client) Mkdir(ctx context.Context, r Mkdir) (Entry, error) {
	return ask[Entry](ctx, c, Request{Mkdir: &r})
}

// Symlink makes a link.
func (c *Client) Symlink(ctx context.Context, r Symlink) (Entry, error) {
	return ask[Entry](ctx, c, Request{Symlink: &r})
}

// Delete removes a file or folder.
func (c *Client) Delete(ctx context.Context, r Delete) (Changes, error) {
	return ask[Changes](ctx, c, Request{Delete: &r})
}

// Rename moves a file or folder.
func (c *Client) Rename(ctx context.Context, r Rename) (Change, error) {
	return ask[Change](ctx, c, Request{Rename: &r})
}

// Copy copies a file or tree.
func (c *Client) Copy(ctx context.Context, r Copy) (Changes, error) {
	return ask[Changes](ctx, c, Request{Copy: &r})
}

// Chmod sets permission bits.
func (c *Client) Chmod(ctx context.Context, r Chmod) (Changes, error) {
	return ask[Changes](ctx, c, Request{Chmod: &r})
}

// Chown sets owners.
func (c *Client) Chown(ctx context.Context, r Chown) (Changes, error) {
	return ask[Changes](ctx, c, Request{Chown: &r})
}

// Watch returns the absolute paths watched, and their changes from now on.
func (c *Client) Watch(ctx context.Context, watch Watch) ([]string, Series[FileEvent], error) {
	return Files{client: c}.Watch(ctx, watch)
}

// Watch returns the absolute paths watched, and their changes from now on.
func (f Files) Watch(ctx context.Context, watch Watch) ([]string, Series[FileEvent], error) {
	var paths []string
	call, err := f.client.start(ctx, f.wrap(Request{Watch: &watch}), &paths)
	return paths, Series[FileEvent]{call}, err
}
