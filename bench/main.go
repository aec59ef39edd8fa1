// Command bench measures hob's published figures, each beside a baseline from the same run.
//
// Usage: go run ./bench [NAME...], after `make build`.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/hob/hob/internal/rig"
	"github.com/hob/hob/internal/server"
)

type benchmark struct {
	name string
	run  func(*bench) error
}

var benchmarks = []benchmark{
	{"create", (*bench).createFromPool},
	{"boot", (*bench).createWithoutPool},
	{"exec", (*bench).exec},
	{"url", (*bench).url},
	{"size", (*bench).size},
	{"free", (*bench).freedMemory},
	{"warm", (*bench).warmWake},
	{"cold", (*bench).coldWake},
	{"remote", (*bench).remoteWake},
	{"pause", (*bench).capturePause},
	{"resave", (*bench).secondSleep},
	{"many", (*bench).manySprites},
	{"warm60", (*bench).manyWarm},
	{"cycle", (*bench).cycle},
	{"forward", onFleet((*bench).forwardedExec)},
	{"load", onFleet((*bench).fleetLoad)},
	{"download", (*bench).downloads},
	{"rules", (*bench).decisions},
	{"gateway", (*bench).gatewayCalls},
	{"dev", (*bench).createFromDev},
	{"rebuild", (*bench).rebuild},
	{"sandbox", (*bench).createSandboxes},
	{"interpreter", (*bench).firstResult},
	{"scp", func(b *bench) error { return b.withSprite(b.compareCopies) }},
	{"read", (*bench).cachedReads},
	{"write", (*bench).writes},
	{"stream", (*bench).streams},
	{"memory", (*bench).writingMemory},
	{"checkpoint", onFilledHost((*bench).checkpoints)},
	{"fork", onFilledHost((*bench).forks)},
	{"restore", onFilledHost((*bench).restores)},
	{"fetch", onFilledHost((*bench).emptyCache)},
	{"idle", onFilledHost((*bench).idleRequests)},
}

type bench struct {
	ctx         context.Context
	dir         string
	accelerator string
	server      *rig.Server
	filled      *filledHost // once a benchmark has needed it
	sprites     int
	missed      int // targets
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(names []string) error {
	var known []string
	for _, b := range benchmarks {
		known = append(known, b.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no benchmark %q; choose from %v", name, known)
		}
	}
	server.BoundGarbage() // since the disk engine and the gateway also run here
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("/var/tmp", "hob-bench-") // /tmp may be in memory, where syncing is free
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	b := &bench{ctx: ctx, dir: dir, server: &rig.Server{Data: filepath.Join(dir, "data")}}
	defer func() { b.filled.close() }()
	if err := b.serve(0); err != nil {
		return err
	}
	info, err := b.server.Client.Info(ctx)
	if err == nil {
		b.accelerator, serverVMM, serverAccelerator = info.Accelerator, info.VMM, info.Accelerator
		fmt.Printf("hob %s, %s with %s, %d cores\n", info.Version, info.VMM, info.Accelerator, runtime.NumCPU())
	}
	for _, next := range benchmarks {
		if err == nil && (len(names) == 0 || slices.Contains(names, next.name)) {
			fmt.Printf("\n== %s %s\n", next.name, labelOf(next.name))
			err = next.run(b)
		}
	}
	if err == nil && b.missed > 0 {
		err = fmt.Errorf("targets missed: %d", b.missed)
	}
	return errors.Join(err, b.server.Stop())
}
