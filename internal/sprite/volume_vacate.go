package sprite

import "context"

// Vacate dismisses any clerk of this host's that has a volume, and waits until it has let go.
func (v *Volumes) Vacate(ctx context.Context, id string) {
	ctx, cancel := v.manager.whileStoreAnswers(ctx, uploadLimit)
	defer cancel()
	var leaving []*clerk
	clerks := &v.manager.clerks
	clerks.locked(func() {
		for task, c := range clerks.working {
			if task.id == id && task.copyOf == "" {
				c.dismissLocked()
				leaving = append(leaving, c)
			}
		}
	})
	for _, c := range leaving {
		select {
		case <-c.gone:
		case <-ctx.Done():
		}
	}
	// A clerk's writes outlast it, and keep the lock until the head is released.
	if unlock, err := v.manager.lockVolume(ctx, id, checkUnattached(ctx)); err == nil {
		unlock()
	}
}
