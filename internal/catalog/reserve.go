package catalog

import "context"

// Reserve is Acquire for a request that may turn out not to start the sprite, so it does not count as running. It takes
// only a released head: any other fails at once with an *OwnedError, even if it is this host's.
func (c *Catalog) Reserve(ctx context.Context, id string) (lease *Lease, err error) {
	done, err := c.beginAcquiring(ctx, id)
	if err != nil {
		return nil, err
	}
	defer done()
	err = retryConflicts(ctx, func() error {
		lapses, err := c.showLife(ctx)
		if err != nil {
			return err
		}
		head, version, err := c.readHead(ctx, id)
		switch {
		case err != nil:
			return err
		case head.Deleted:
			return notFound("sprite", id)
		case head.Owner != "":
			return &OwnedError{Sprite: head.Name, HostID: head.Owner, HostName: head.OwnerName}
		}
		ranAt := head.LastRunningAt
		c.take(&head)
		head.LastRunningAt = ranAt
		if version, err = c.writeHead(ctx, &head, version); err == nil {
			lease = c.grant(head, version, lapses)
		}
		return err
	})
	return lease, err
}

// GiveBack is Release for a lease from Reserve that started nothing.
func (l *Lease) GiveBack(ctx context.Context) error {
	err := l.rewrite(ctx, func(head *Head) error {
		head.Owner, head.OwnerName = "", ""
		return nil
	}, wasReleased)
	if err == nil {
		l.forget()
	}
	return err
}
