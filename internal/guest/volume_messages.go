package guest

import (
	"context"
	"fmt"
)

// VolumeCalls are the operations that mount volumes. They work while processes are frozen.
type VolumeCalls struct {
	ReserveSpare  *Empty       `cbor:",omitempty"`
	MountVolume   *MountVolume `cbor:",omitempty"`
	UnmountVolume *Spare       `cbor:",omitempty"`
}

// CodeBusy means that a process is using a volume.
const CodeBusy = "EBUSY"

// Spare is the number of a spare disk.
type Spare struct {
	Number int
}

// MountVolume mounts the ext4 on a reserved spare disk, once that has the size.
type MountVolume struct {
	ID       string `cbor:",omitempty"` // by which a Scope names it
	Spare    int
	Size     int64
	Path     string
	ReadOnly bool
	// Tidying mounts it only to replay its journal and grow it over the disk, and so leaves its owner alone.
	Tidying bool `cbor:",omitempty"`
}

// ReserveSpare has the agent choose a spare disk, and keep checkpoints off it until UnmountVolume.
func (c *Client) ReserveSpare(ctx context.Context) (int, error) {
	spare, err := ask[Spare](ctx, c, Request{VolumeCalls: VolumeCalls{ReserveSpare: &Empty{}}})
	if err == nil && (spare.Number < 0 || spare.Number >= SpareDisks) {
		return 0, fmt.Errorf("%w: there is no spare disk %d", ErrProtocol, spare.Number)
	}
	return spare.Number, err
}

// MountVolume leaves the spare disk reserved even if it fails.
func (c *Client) MountVolume(ctx context.Context, r MountVolume) error {
	return c.command(ctx, Request{VolumeCalls: VolumeCalls{MountVolume: &r}})
}

// UnmountVolume frees a reserved spare disk, mounted or not. After CodeBusy it is as it was.
func (c *Client) UnmountVolume(ctx context.Context, spare int) error {
	return c.command(ctx, Request{VolumeCalls: VolumeCalls{UnmountVolume: &Spare{spare}}})
}
