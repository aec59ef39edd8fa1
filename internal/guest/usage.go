package guest

import "context"

// Usage is how much of its machine a guest says that it uses. Sizes are in bytes.
type Usage struct {
	// CPUBusy and CPUTotal count ticks since the boot, of all CPUs together.
	CPUBusy, CPUTotal                    uint64
	MemoryUsed, MemoryTotal, MemoryCache uint64
	DiskUsed, DiskTotal                  uint64 // of the root
}

// Usage does not count as activity.
func (c *Client) Usage(ctx context.Context) (Usage, error) {
	return ask[Usage](ctx, c, Request{Usage: &Empty{}})
}
