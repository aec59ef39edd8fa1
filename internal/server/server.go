// Package server wires hob's parts into one running server: its settings, its data folder, its listener and its shutdown.
package server

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/audit"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/cluster"
	"github.com/hob/hob/internal/cluster/moves"
	"github.com/hob/hob/internal/cluster/route"
	"github.com/hob/hob/internal/disk"
	"github.com/hob/hob/internal/door/inside"
	"github.com/hob/hob/internal/door/sprites"
	"github.com/hob/hob/internal/images"
	"github.com/hob/hob/internal/memory"
	"github.com/hob/hob/internal/metrics"
	"github.com/hob/hob/internal/pool"
	"github.com/hob/hob/internal/quota"
	"github.com/hob/hob/internal/reqlog"
	"github.com/hob/hob/internal/sandbox"
	"github.com/hob/hob/internal/sprite"
	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/usage"
	"github.com/hob/hob/internal/vm"
	"github.com/hob/hob/internal/vm/jail"
)

// shutdownLimit is how long a stopping server waits while no sprite is being saved and the store takes nothing.
const shutdownLimit = 80 * time.Second

type server struct {
	config  Config
	log     *slog.Logger
	lock    *DataLock
	front   *front
	systemd *systemdReport
	metrics *metrics.Metrics
	access  *reqlog.Access
	closers []func() error // run last to first

	host     hostRecord
	hostName string
	objects  store.Store
	catalog  *catalog.Catalog
	tokens   *auth.Tokens
	audit    *audit.Log
	fleet    *cluster.Fleet // nil on a lone host
	router   *route.Router  // likewise
	disks    *disk.Engine
	feed     sprite.Feed // to be listened to before startSprites
	quotas   *quota.Service
	care     care
	outbound outbound

	sandboxes *sandbox.Service
	mover     *moves.Mover
	meter     *usage.Meter
}

// Run serves until ctx ends, and then saves every sprite.
func Run(ctx context.Context, config Config, log *slog.Logger) (err error) {
	BoundGarbage()
	lock, err := LockData(config.Data)
	if err != nil {
		return err
	}
	s := &server{config: config, log: log, lock: lock, metrics: metrics.New(), systemd: reportToSystemd(ctx, tellSystemd)}
	defer s.systemd.close()
	s.access = reqlog.NewAccess(log, s.metrics.Answered)
	defer s.feed.Listen(s.metrics.Happened)()
	defer func() {
		for _, closer := range slices.Backward(s.closers) {
			err = errors.Join(err, closer())
		}
		err = errors.Join(err, lock.Report(err), lock.Close())
	}()
	for _, step := range []func(context.Context) error{s.listen, s.openStore, s.openAudit, s.joinFleet, s.openQuotas, s.startSprites, s.startMoves, s.declareReady} {
		if err := step(ctx); ctx.Err() != nil {
			return nil // it was asked to stop
		} else if err != nil {
			return err
		}
	}
	log.Info("ready", "url", s.front.url)
	s.systemd.ready(s.front.url)
	select {
	case <-ctx.Done():
		log.Info("shutting down")
		s.mover.Leave()
		return nil
	case err := <-s.front.failed:
		return err
	case err := <-s.fleet.Failed():
		return err
	}
}

func (s *server) onClose(closer func() error) { s.closers = append(s.closers, closer) }

// inBackground runs work until this point of the shutdown, which ends its context and waits for it.
func (s *server) inBackground(work func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	var working sync.WaitGroup
	working.Go(func() { work(ctx) })
	s.onClose(func() error {
		stop()
		working.Wait()
		return nil
	})
}

// progress tells the operator, and any client that waits, what a slow start is doing.
func (s *server) progress(step string) {
	s.log.Info(step)
	s.front.setStep(step)
	s.systemd.step(step)
}

// listen comes first, so that a taken port fails at once, and clients can see progress.
func (s *server) listen(context.Context) (err error) {
	if s.front, err = listen(s.config, s.access, s.log); err != nil {
		return err
	}
	s.onClose(s.front.close)
	return s.lock.Announce(s.front.url)
}

func (s *server) startSprites(ctx context.Context) error {
	s.systemd.uploads.Store(s.care.uploads)
	err := s.openOutbound(ctx)
	if err != nil {
		return err
	}
	sweep := func() error { return jail.Sweep(s.host.ID) }
	if err := sweep(); err != nil {
		s.log.Warn("cannot remove the cgroups of an earlier server", "error", err)
	}
	s.onClose(sweep)

	base, err := s.baseImage(ctx)
	if err != nil {
		return err
	}
	booter, err := s.newBooter(ctx, base.SizeBytes)
	if err != nil {
		return err
	}
	booter.Trust(s.outbound.authority)
	vmm := booter.VMM()
	shape := vm.DefaultShape(vmm.Accelerator())

	shelf, err := memory.OpenShelf(filepath.Join(s.config.Data, "disks", "memory"), s.disks, s.config.CacheSize/2)
	if err != nil {
		return err
	}

	ready := pool.New(pool.Options{Booter: booter, Disks: s.disks, Memory: shelf, Image: base, Shape: shape, Size: s.config.Pool, Log: s.log})
	s.onClose(ready.Close)
	limits, available := s.capacityLimits()
	manager, err := sprite.NewManager(ctx, sprite.Options{
		Catalog: s.catalog, Disks: s.disks, Memory: shelf, Booter: booter, Pool: ready, Quotas: s.quotas, Egress: s.serveOutbound,
		Inside: inside.New(s.spriteURL, s.outbound.Connectors.Registry, s.audit, s.access, s.log).Serve, Placeholders: s.placeholders, Feed: &s.feed,
		HostID: s.host.ID, HostName: s.hostName, ClaimsDir: filepath.Join(s.config.Data, "claims"), Started: s.metrics.Started,
		DefaultShape: shape, MaxMemoryMB: max(shape.MemoryMB, hostMemoryMB()), MaxRunning: s.config.MaxRunning,
		Usage: s.startMetering(), Capacity: limits, AvailableMemory: available, InFleet: s.fleet != nil, Draining: s.isDrained(),
		KeepDeleted: s.config.KeepDeleted, AutoCheckpoints: s.config.AutoCheckpoints, Idle: s.config.Idle, ColdAfter: s.config.ColdAfter, Log: s.log,
	})
	s.onClose(func() error {
		s.front.setStep("shutting down")
		return manager.CloseWhileProgressing(shutdownLimit, s.care.uploads.Uploaded)
	})
	if err != nil {
		return err
	}
	s.startRouter(manager)
	s.offerUsage()
	s.outbound.sprites.Store(manager)
	s.catalog.OnSettingsChange(manager.HeedSettings)
	manager.MindCutOff() // one may have ended while there was no manager to tell

	library, err := images.Open(ctx, images.Options{Catalog: s.catalog, Disks: s.disks, Sprites: manager, Pool: ready, Log: s.log})
	if err != nil {
		return err
	}
	s.onClose(library.Close)
	ready.Fill() // only now, or the manager would take its new disks for a killed server's

	s.startSandboxes(manager)
	schedules := s.startSchedules(manager)

	return s.openDoors(ctx, s.withMetrics(ready, sprites.Options{
		Sprites: manager, Tokens: s.tokens, Care: s.startCare(manager), Audit: s.audit, Log: s.log, URL: s.spriteURL,
		Schedules: schedules, Mover: s.newMover(manager), Images: library, Quotas: s.quotas, Usage: s.meter, Outbound: s.outbound.Outbound,
		Server: client.ServerInfo{
			Version: client.Version, Host: s.hostName, VMM: vmm.Name(), Accelerator: string(vmm.Accelerator()), SandboxDomain: s.sandboxDomain(),
		},
	}))
}

func hostMemoryMB() int {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	return int(uint64(info.Totalram) * uint64(info.Unit) >> 20) //nolint:unconvert // the fields' types vary by architecture
}
