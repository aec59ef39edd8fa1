package template

import (
	"context"
	"errors"
	"sync"
	"time"
)

// keepRenewing shows other hosts that the build goes on, until stop. It ends one whose template they have deleted.
func (j *job) keepRenewing(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-time.After(renewEvery):
			case <-ctx.Done():
				return
			}
			if err := j.changeRecords(ctx, j.caller.Org, j.renew); errors.Is(err, errDeleted) {
				j.stop(err)
			}
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}

// renew also undoes the verdict of a host that took an outage for this one's death.
func (j *job) renew(r *records) error {
	b := j.build()
	i := r.index(b.ID)
	if i < 0 {
		return errDeleted
	}
	b.UpdatedAt = time.Now().UTC()
	r.Builds[i] = b
	return nil
}
