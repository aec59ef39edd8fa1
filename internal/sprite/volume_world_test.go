package sprite

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/hob/hob/internal/disk/nbd"
	"github.com/hob/hob/internal/gc"
	"github.com/hob/hob/internal/guest"
	"github.com/hob/hob/internal/vm/vmtest"
)

// pretendFS is all that a pretend volume holds.
type pretendFS struct {
	Count   uint64
	Journal bool // it is mounted for writing, or was when its machine ended
}

// pretendMount is what a pretend kernel keeps in its memory.
type pretendMount struct {
	Reserved, ReadOnly, Busy bool
	ID, Path                 string
	Cached                   pretendFS
}

// pretendKernel mounts volumes, and fails the test if one changes under it or if a reader is given a journal.
// Chmod counts a volume up, Chown makes it busy, and Delete only looks. Each fails with the count.
type pretendKernel struct {
	t     *testing.T
	turns sync.Map // of each machine
}

const mountTable = 4096 // its place in memory

func (k *pretendKernel) serve(ctx context.Context, m *vmtest.Machine, r *guest.Request, s *guest.Stream) error {
	if r.VolumeCalls == (guest.VolumeCalls{}) && r.Chmod == nil && r.Chown == nil && r.Delete == nil && r.Scoped == nil {
		return vmtest.ErrDefault
	}
	turn, _ := k.turns.LoadOrStore(m, make(chan struct{}, 1))
	end, err := takeTurn(ctx, turn.(chan struct{}))
	if err != nil {
		return err
	}
	defer end()
	var mounts [guest.SpareDisks]pretendMount
	_ = json.NewDecoder(bytes.NewReader(m.RAM()[mountTable:])).Decode(&mounts) // a boot leaves none
	reply, err := k.call(ctx, m, r, &mounts)
	if m.Poke(mountTable, must(json.Marshal(mounts))); err != nil {
		return err
	}
	return s.Send(guest.KindReply, reply)
}

func (k *pretendKernel) call(ctx context.Context, m *vmtest.Machine, r *guest.Request, mounts *[guest.SpareDisks]pretendMount) (any, error) {
	switch {
	case r.Scoped != nil:
		spare := slices.IndexFunc(mounts[:], func(p pretendMount) bool { return p.ID == r.Scoped.Scope.Volume })
		if spare < 0 {
			return nil, guest.Errorf(guest.CodeNoVolume, "it is not mounted")
		}
		at := guest.Location{Path: mounts[spare].Path}
		if r.Scoped.Call.Chmod != nil {
			return k.use(ctx, m, &guest.Request{Chmod: &guest.Chmod{At: at}}, mounts)
		}
		return k.use(ctx, m, &guest.Request{Delete: &guest.Delete{At: at}}, mounts)
	case r.ReserveSpare != nil:
		spare := slices.IndexFunc(mounts[:], func(p pretendMount) bool { return !p.Reserved })
		mounts[spare].Reserved = true
		return guest.Spare{Number: spare}, nil
	case r.MountVolume != nil:
		return guest.Empty{}, k.mount(ctx, m.Spare(r.MountVolume.Spare), r.MountVolume, &mounts[r.MountVolume.Spare])
	case r.UnmountVolume != nil:
		p := &mounts[r.UnmountVolume.Number]
		if p.Busy {
			return nil, guest.Errorf(guest.CodeBusy, "a process is using %s", p.Path)
		} else if p.Path != "" && !p.ReadOnly {
			if err := writeFS(ctx, m.Spare(r.UnmountVolume.Number), p, pretendFS{Count: p.Cached.Count}); err != nil {
				return nil, err
			}
		}
		*p = pretendMount{}
		return guest.Empty{}, nil
	}
	return k.use(ctx, m, r, mounts)
}

func (k *pretendKernel) mount(ctx context.Context, device nbd.Device, r *guest.MountVolume, p *pretendMount) error {
	fs, err := readFS(ctx, device)
	switch {
	case err != nil:
		return err
	case r.Path == "/a-file":
		return guest.Errorf("ENOTDIR", "%s is not a folder", r.Path)
	case r.ReadOnly && fs.Journal:
		k.t.Errorf("a reader at %s was given a journal to replay", r.Path)
	case r.ReadOnly && (device.Write(ctx, []byte{9}, 0) == nil || device.Zero(ctx, 0, 8) == nil):
		k.t.Errorf("a reader at %s could write", r.Path)
	}
	if p.ID, p.Path, p.ReadOnly, p.Cached = r.ID, r.Path, r.ReadOnly, fs; r.ReadOnly {
		return nil
	}
	return writeFS(ctx, device, p, pretendFS{fs.Count, true})
}

func (k *pretendKernel) use(ctx context.Context, m *vmtest.Machine, r *guest.Request, mounts *[guest.SpareDisks]pretendMount) (any, error) {
	var path string
	switch {
	case r.Chmod != nil:
		path = r.Chmod.At.Path
	case r.Chown != nil:
		path = r.Chown.At.Path
	default:
		path = r.Delete.At.Path
	}
	spare := slices.IndexFunc(mounts[:], func(p pretendMount) bool { return p.Path == path })
	if spare < 0 {
		return nil, guest.Errorf("ENOENT", "nothing is mounted at %s", path)
	}
	p, device := &mounts[spare], m.Spare(spare)
	if device == nil {
		k.t.Errorf("the disk under %s is gone", path)
		return nil, errors.New("no disk")
	}
	fs, err := readFS(ctx, device)
	if err == nil && fs != p.Cached {
		k.t.Errorf("the kernel remembers %s as %v, and the disk has %v", path, p.Cached, fs)
	}
	if p.Busy = p.Busy || r.Chown != nil; err == nil && r.Chmod != nil {
		err = writeFS(ctx, device, p, pretendFS{fs.Count + 1, true})
	}
	if err != nil {
		return nil, err
	}
	return nil, guest.Errorf("count", "%d", p.Cached.Count)
}

func readFS(ctx context.Context, device nbd.Device) (fs pretendFS, err error) {
	data := make([]byte, binary.Size(fs))
	if err = device.Read(ctx, data, 0); err == nil {
		_, err = binary.Decode(data, binary.LittleEndian, &fs)
	}
	return fs, err
}

func writeFS(ctx context.Context, device nbd.Device, p *pretendMount, fs pretendFS) error {
	if err := device.Write(ctx, must(binary.Append(nil, binary.LittleEndian, fs)), 0); err != nil {
		return err
	}
	p.Cached = fs
	return device.Flush(ctx)
}

// volumeHost is a host whose guests mount volumes.
type volumeHost struct {
	*host
	volumes *Volumes
}

func withVolumes(t *testing.T, test func(t *testing.T, h *volumeHost)) {
	withHost(t, func(t *testing.T, h *host) { test(t, equipped(h)) })
}

func equipped(h *host) *volumeHost {
	h.vmm.SetStreams((&pretendKernel{t: h.t}).serve)
	return &volumeHost{h, NewVolumes(h.Manager, func(_ context.Context, size int64) (*os.File, error) {
		file := must(os.CreateTemp(h.dir, "volume"))
		return file, file.Truncate(size)
	})}
}

func (h *volumeHost) start() {
	h.host.start()
	*h = *equipped(h.host)
}

func (h *volumeHost) neighbour(id string) *volumeHost {
	return equipped(newHost(h.t, id, h.objects, h.master))
}

func (h *volumeHost) newVolume(name string) VolumeInfo {
	return must(h.volumes.Create(h.t.Context(), ref(name), VolumeOptions{SizeGB: 1}))
}

func (h *volumeHost) attach(sprite, volume string, readOnly bool) error {
	_, err := h.volumes.Attach(h.t.Context(), ref(sprite), volume, "", readOnly)
	return err
}

func (h *volumeHost) detach(sprite, volume string, force bool) error {
	return h.volumes.Detach(h.t.Context(), ref(sprite), volume, force)
}

// The things that a process can do with a volume.
type volumeUse int

const (
	look volumeUse = iota
	countUp
	holdOpen
)

func (h *volumeHost) touch(sprite, volume string, use volumeUse) (count int, err error) {
	ctx, at := h.t.Context(), guest.Location{Path: "/mnt/" + volume}
	err = h.Use(ctx, ref(sprite), "touch", func(c Computer) (err error) {
		switch use {
		case countUp:
			_, err = c.Agent.Chmod(ctx, guest.Chmod{At: at})
		case holdOpen:
			_, err = c.Agent.Chown(ctx, guest.Chown{At: at})
		default:
			_, err = c.Agent.Delete(ctx, guest.Delete{At: at})
		}
		return err
	})
	if guest.HasCode(err, "count") {
		return strconv.Atoi(err.Error())
	}
	return 0, err
}

func (h *volumeHost) wantCount(sprite, volume string, use volumeUse, want int) {
	h.t.Helper()
	if got, err := h.touch(sprite, volume, use); got != want || err != nil {
		h.t.Fatalf("%s in %s counts %d (%v), want %d; the sprite's problem is %q", volume, sprite, got, err, want, h.info(sprite).Problem)
	}
}

func (h *volumeHost) collectTwice() {
	collector := gc.New(gc.Options{Store: h.store, Catalog: h.opts.Catalog, Disks: h.opts.Disks, Log: quiet})
	for range 2 {
		must(collector.Collect(h.t.Context()))
	}
}
