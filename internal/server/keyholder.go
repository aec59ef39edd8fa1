package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/typed"
)

const rotationLimit = 30 * time.Second

// keyholder rotates the master key. Where the key is hob's own file, the new one is saved as the next before the store
// is touched, and from then on the rotation only goes forward: a write that seemed to fail may still land.
type keyholder struct {
	objects store.Store
	log     *slog.Logger
	// One of these is set: hob's own file, or the words for where the operator keeps the key.
	path, source string
	write        func(path, line string) error
}

func newKeyholder(config Config, objects store.Store, log *slog.Logger) keyholder {
	h := keyholder{objects: objects, log: cmp.Or(log, slog.New(slog.DiscardHandler)), write: writeDurably}
	switch {
	case config.MasterKey != "":
		h.source = "HOB_MASTER_KEY"
	case config.MasterKeyFile != "":
		h.source = config.MasterKeyFile
	default:
		h.path = MasterKeyPath(config.Data)
	}
	return h
}

func (h keyholder) nextPath() string { return h.path + ".next" }

func (h keyholder) oldPath(key seal.MasterKey) string { return h.path + ".old-" + key.Fingerprint() }

func readKey(path string) (seal.MasterKey, error) {
	text, err := typed.ReadValue(path)
	if err != nil {
		return seal.MasterKey{}, err
	}
	return seal.ParseMasterKey(text)
}

// next returns the key of an unfinished rotation, or the zero key.
func (h keyholder) next() (key seal.MasterKey, err error) {
	if h.path == "" {
		return key, nil
	}
	if key, err = readKey(h.nextPath()); err != nil && !errors.Is(err, os.ErrNotExist) {
		return key, fmt.Errorf("read %s, the new key of an unfinished rotation: %w", h.nextPath(), err)
	}
	return key, nil
}

// inForce returns the next key in place of the saved one, if an unfinished rotation has reached the store.
func (h keyholder) inForce(ctx context.Context, saved seal.MasterKey) (seal.MasterKey, error) {
	next, err := h.next()
	if next.IsZero() {
		return saved, err
	}
	if opens, err := catalog.Opens(ctx, h.objects, next); !opens {
		return saved, err
	}
	return next, nil
}

// resume finishes a rotation that was cut short, and returns the key to start with.
func (h keyholder) resume(ctx context.Context, current seal.MasterKey) (seal.MasterKey, error) {
	next, err := h.next()
	if next.IsZero() {
		return current, err
	}
	if opens, err := catalog.Opens(ctx, h.objects, current); !opens {
		return current, err // it is not the store that was being rotated
	}
	h.log.Warn("finishing a rotation of the master key; back up the new key", "path", h.path)
	return h.finish(ctx, current, next)
}

// finish returns the key that the store is known to have, even with an error.
func (h keyholder) finish(ctx context.Context, current, next seal.MasterKey) (seal.MasterKey, error) {
	if err := catalog.Rewrap(ctx, h.objects, current, next); errors.Is(err, catalog.ErrWrongKey) {
		return current, errRotatedElsewhere
	} else if err != nil {
		return current, fmt.Errorf("the store may have either key, so keep both, and run the same command again: %w", err)
	}
	if h.path == "" {
		return next, nil
	}
	if err := h.install(next); err != nil {
		return next, fmt.Errorf("the store has the new key, which is in %s; mend this and run the command again: %w", h.nextPath(), err)
	}
	return next, nil
}

// install keeps the old key, since backups need it until they are next brought up to date.
func (h keyholder) install(next seal.MasterKey) error {
	if old, err := readKey(h.path); err == nil && old.Fingerprint() != next.Fingerprint() {
		if err := h.write(h.oldPath(old), old.Hex()); err != nil {
			return err
		}
	}
	if err := h.write(h.path, next.Hex()); err != nil {
		return err
	}
	return os.Remove(h.nextPath())
}

var errRotatedElsewhere = fmt.Errorf("%w: the store's key is no longer this server's, so it has been rotated elsewhere; give this server that key, "+
	"with `hob admin rotate-key --new-key-file FILE`", catalog.ErrWrongKey)

// rotate changes the key to given, or to a new one. It returns the key to go on with, even with an error.
func (h keyholder) rotate(ctx context.Context, old, given seal.MasterKey) (now seal.MasterKey, done client.KeyRotation, err error) {
	if given.IsZero() && h.path == "" {
		return old, done, fmt.Errorf("%w request: this server takes its key from %s, which hob does not change; make a key with `openssl rand -hex 32 > new.key`, "+
			"keep a copy somewhere safe, and give it with --new-key-file", catalog.ErrInvalid, h.source)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rotationLimit) // a client that leaves does not stop it half way
	defer cancel()
	if h.path == "" {
		now, err = h.finish(ctx, old, given)
	} else {
		now, err = h.rotateOwn(ctx, old, given)
	}
	if err != nil {
		return now, done, err
	}
	h.log.WarnContext(ctx, "the master key has been rotated; back up the new key", "fingerprint", now.Fingerprint())
	return now, h.report(old, now), nil
}

func (h keyholder) rotateOwn(ctx context.Context, current, given seal.MasterKey) (seal.MasterKey, error) {
	next, err := h.next()
	if err != nil {
		return current, err
	}
	if !next.IsZero() {
		// Once the store has a third key, no write of the next one can land, and it may be replaced.
		if current, err = h.finish(ctx, current, next); given.IsZero() || err != nil && !errors.Is(err, errRotatedElsewhere) {
			return current, err
		}
	}
	if given.IsZero() {
		given = seal.GenerateMasterKey()
	}
	if err := h.write(h.nextPath(), given.Hex()); err != nil {
		return current, fmt.Errorf("save the new key: %w", err)
	}
	now, err := h.finish(ctx, current, given)
	if errors.Is(err, errRotatedElsewhere) {
		err = errors.Join(err, os.Remove(h.nextPath()))
	}
	return now, err
}

func (h keyholder) report(old, now seal.MasterKey) client.KeyRotation {
	done := client.KeyRotation{Fingerprint: now.Fingerprint(), OldFingerprint: old.Fingerprint()}
	own, backups := "Put the new key in "+h.source+": this server does not start again with the old one. "+
		"hob keeps no copy, so if you have none, rotate again before the server stops.", "Then destroy the old key."
	if h.path != "" {
		own, backups = "Back up "+h.path+" on the server, which has the new key.", "Then delete "+h.path+".old-* and every other copy of the old key."
	}
	done.Steps = []string{
		own,
		"Give each other host the new key, by running `hob admin rotate-key --new-key-file FILE` against it. Until then its sprites run, but it cannot back up or start again.",
		"Run `hob admin backup` for each backup, which until then opens only with the old key. " + backups,
	}
	return done
}
