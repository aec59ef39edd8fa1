package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
)

const (
	// leavePython runs Python, and leaves that process and a file, both of which know the sprite's name.
	leavePython = `python3 -c 'import json, os, sys, time
name = json.dumps(sys.argv[1])
if pid := os.fork(): open("left", "w").write(f"{pid} {name}")
else: os.setsid(); os.closerange(0, 3); time.sleep(1e8)' "$0"`
	findPython = `read -r pid name <left; [ "$name" = "\"$0\"" ] && grep -qz "^$0\$" /proc/$pid/cmdline`

	// hostMB is what machines may take of a 24 GiB host, after its reserve and the server's own.
	hostMB = 22 << 10
)

// onOwnHost runs a benchmark on a host that keeps that many sprites warm, and whose sprites no other benchmark inherits.
func (b *bench) onOwnHost(warm int, env []string, run func() error) (err error) {
	usual := b.server
	own := &rig.Server{
		Data: filepath.Join(b.dir, "crowded"), Env: env,
		Args: []string{"--pool", "0", "--idle", "1h", "--cold-after", "24h", "--max-warm", fmt.Sprint(warm)},
	}
	defer func() {
		own.Kill()
		b.server, err = usual, errors.Join(err, os.RemoveAll(own.Data), os.Remove(own.Data+".log"), usual.Start(b.ctx))
	}()
	if err := errors.Join(usual.Stop(), rig.CloneData(usual.Data, own.Data), own.Start(b.ctx)); err != nil {
		return err
	}
	b.server = own
	return run()
}

// eachOf works on the sprites with those numbers, two at a time.
func eachOf(from, to int, work func(name string) error) error {
	var group errgroup.Group
	group.SetLimit(2)
	for i := from; i < to; i++ {
		group.Go(func() error { return work(fmt.Sprint("crowd-", i)) })
	}
	return group.Wait()
}

func (b *bench) makeWarm(name string) error {
	if _, err := b.server.Client.Create(b.ctx, client.CreateRequest{Name: name, WaitForCapacity: true}); err != nil {
		return err
	}
	return errors.Join(b.run(name, "bash", "-c", leavePython, name), b.server.Client.Sleep(b.ctx, name, client.SleepRequest{}))
}

func (b *bench) findIntact(name string, then client.SleepRequest) error {
	if err := b.run(name, "bash", "-c", findPython, name); err != nil {
		return fmt.Errorf("look for the file and the process of sprite %s: %w", name, err)
	}
	return b.server.Client.Sleep(b.ctx, name, then)
}

func (b *bench) manyWarm() error {
	count, err := sizeFrom("BENCH_WARM", 60)
	if err != nil {
		return err
	}
	return b.onOwnHost(count, nil, func() error {
		if err := eachOf(0, count, b.makeWarm); err != nil {
			return err
		}
		machines := b.server.Machines()
		total := rig.StatusBytes(b.server.PID(), "VmRSS")
		for _, pid := range machines {
			guest, err := rig.GuestMemoryBytes(pid)
			if err != nil {
				return err
			}
			total += guest + rig.OwnBytes(pid, false)
		}
		fmt.Printf("%d of %d sprites are warm: %s\n", len(machines), count, b.verdict(float64(count-len(machines)), 0))
		b.bound("their memory, and the server's", []float64{float64(total) / mebibyte}, hostMB)
		return eachOf(0, count, func(name string) error { return b.findIntact(name, client.SleepRequest{}) })
	})
}

// cycle looks at the server with every sprite cold: after a tenth of them, after half, and after all.
// Memory is judged over the second half, since the largest caches fill in the first.
func (b *bench) cycle() error {
	count, countErr := sizeFrom("BENCH_CYCLE", 1000)
	warm, warmErr := sizeFrom("BENCH_WARM", 60)
	if err := errors.Join(countErr, warmErr); err != nil {
		return err
	}
	const mebibytesEach, cacheMebibytes = 40, 12 << 10
	var disk syscall.Statfs_t
	if err := syscall.Statfs(b.dir, &disk); err != nil {
		return err
	} else if free, need := int(disk.Bavail*uint64(disk.Bsize)/mebibyte), count*mebibytesEach+cacheMebibytes; free < need {
		return fmt.Errorf("%d sprites need %d GiB in %s, which has %d; make room, or lower BENCH_CYCLE", count, need>>10, b.dir, free>>10)
	}
	return b.onOwnHost(warm, []string{"GODEBUG=schedtrace=10000,scheddetail=1"}, func() error {
		var prints [3]footprint
		for i, span := range [][2]int{{0, count / 10}, {count / 10, count / 2}, {count / 2, count}} {
			err := eachOf(span[0], span[1], b.makeWarm)
			if err == nil {
				// At once, while the host has the last save to compare with. Otherwise each would be stored in full again.
				err = eachOf(span[0], span[1], func(name string) error { return b.findIntact(name, client.SleepRequest{Cold: true}) })
			}
			if err == nil {
				prints[i], err = b.restingFootprint(span[1])
			}
			if err != nil {
				return err
			}
			fmt.Printf("after %d sprites, none lost: %d goroutines, %d files, %d MiB\n", span[1], prints[i].goroutines, prints[i].files, prints[i].bytes/mebibyte)
		}
		before, halfway, after := prints[0], prints[1], prints[2]
		const slack = 4 // for idle connections, and the runtime's own
		fmt.Printf("  goroutines, at most %d more: %s\n", slack, b.verdict(float64(after.goroutines-before.goroutines), slack))
		fmt.Printf("  files, at most %d more: %s\n", slack, b.verdict(float64(after.files-before.files), slack))
		fmt.Printf("  memory, at most a tenth more than halfway: %s\n", b.verdict(float64(after.bytes)/float64(halfway.bytes), 1.1))
		return nil
	})
}

type footprint struct {
	goroutines, files int
	bytes             int64
}

// liveGoroutine matches a line of the Go runtime's scheduler trace. Status 6 is that of a dead one.
var liveGoroutine = regexp.MustCompile(`(?m)^  G\d+: status=[^6]`)

func (b *bench) restingFootprint(sprites int) (f footprint, err error) {
	rest, err := sizeFrom("BENCH_SECONDS", 300) // Go gives memory back after two collections, which are two minutes apart
	if err == nil {
		err = eachOf(0, sprites, func(name string) error { return b.server.Client.Sleep(b.ctx, name, client.SleepRequest{Cold: true}) })
	}
	if err != nil {
		return f, err
	}
	time.Sleep(time.Duration(max(rest, 21)) * time.Second)
	traces := strings.Split(b.server.Log(), "SCHED ")
	if len(traces) < 3 {
		return f, errors.New("the server printed no trace of its scheduler")
	}
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", b.server.PID()))
	whole := traces[len(traces)-2]
	return footprint{len(liveGoroutine.FindAllString(whole, -1)), len(files), rig.StatusBytes(b.server.PID(), "RssAnon")}, err
}
