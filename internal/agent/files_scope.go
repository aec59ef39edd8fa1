package agent

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/internal/guest"
)

func replyOn(s *guest.Stream) replyFunc {
	return func(message any, err error) error {
		if err != nil {
			return err
		}
		return s.Send(guest.KindReply, message)
	}
}

func scopedFiles(user account, scope guest.Scope) files {
	if scope.UID != nil {
		user.uid = int(*scope.UID)
	}
	if scope.GID != nil {
		user.gid = int(*scope.GID)
	}
	return files{user: user, scope: &scope}
}

func (a *agent) asUser(ctx context.Context, image *guest.Boot, r *guest.Scoped, s *guest.Stream) error {
	user, err := accountFor(image, r.Scope.User)
	if err != nil {
		return err
	}
	f := scopedFiles(user, r.Scope)
	read, changed := f.touched(r.Call)
	if err := a.checkpoints.admit(ctx, read, changed); err != nil {
		return err
	}
	confine := func(work func() error) error { return confined.Load().asCommand(user, work) }
	if watch := r.Call.Watch; watch != nil {
		return watchers.serve(ctx, f, watch, confine, s)
	}
	return confine(func() error { return f.handle(ctx, r.Call, s, replyOn(s)) })
}

// inVolume works on a mount of its own, which has none of those that the sprite has put over the volume's folders.
func (a *agent) inVolume(ctx context.Context, r *guest.Scoped, s *guest.Stream) error {
	tree, err := a.openVolume(r.Scope.Volume)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	var top unix.Stat_t
	if err := unix.Fstat(tree, &top); err != nil {
		return err
	}
	f := scopedFiles(account{home: "/", uid: int(top.Uid), gid: int(top.Gid)}, r.Scope)
	reply := func(message any, err error) error {
		if _, changed := f.touched(r.Call); err == nil && len(changed) > 0 {
			err = syncFilesystem("/")
		}
		return replyOn(s)(message, err)
	}
	result := make(chan error, 1)
	onOwnThread(func() {
		defer func() {
			if cause := recover(); cause != nil {
				result <- fmt.Errorf("a bug in the sprite's agent: %v", cause)
			}
		}()
		result <- rootedAt(tree, func() error {
			unix.Umask(0) // of this thread alone
			return f.handle(ctx, r.Call, s, reply)
		})
	})
	return <-result
}

func (a *agent) openVolume(id string) (tree int, err error) {
	a.volumes.mu.Lock()
	defer a.volumes.mu.Unlock()
	for spare, mounted := range a.volumes.mounted {
		if mounted != nil && mounted.ID == id {
			return a.spares[spare].openTree(mounted)
		}
	}
	return -1, guest.Errorf(guest.CodeNoVolume, "the sprite has not mounted the volume")
}

// rootedAt needs a thread of its own. It steps out again, because a thread that is still ending would keep the disk busy.
func rootedAt(dir int, work func() error) error {
	outside, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(outside)
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	enter := func(dir int) error {
		if err := unix.Fchdir(dir); err != nil {
			return err
		}
		return unix.Chroot(".")
	}
	if err = enter(dir); err == nil {
		err = work()
	}
	return cmp.Or(err, enter(outside))
}
