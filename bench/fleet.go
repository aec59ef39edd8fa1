package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/cluster/etcdtest"
	"github.com/hob/hob/internal/rig"
	"github.com/hob/hob/internal/store/s3/s3test"
)

// sizeFrom returns a benchmark's size, which a variable can change.
func sizeFrom(variable string, usual int) (int, error) {
	text := os.Getenv(variable)
	if text == "" {
		return usual, nil
	}
	size, err := strconv.Atoi(text)
	if err != nil || size < 1 {
		return 0, fmt.Errorf("%s is %q, and must be a number over 0", variable, text)
	}
	return size, nil
}

// fleet is two nodes on a real etcd and MinIO. The first, in the region "home", is the benchmark's server.
type fleet struct {
	other *rig.Server
	etcd  *etcdtest.Server
	link  *s3test.Proxy // of both nodes
}

const fleetNodes = 2

func onFleet(run func(*bench, *fleet) error) func(*bench) error {
	return func(b *bench) (err error) {
		usual, f := b.server, new(fleet)
		defer func() { b.server, err = usual, errors.Join(err, usual.Start(b.ctx)) }()
		dir, err := os.MkdirTemp(b.dir, "fleet-")
		if err := errors.Join(err, usual.Stop()); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		k, err := b.newBucket()
		if err != nil {
			return err
		}
		defer k.close()
		f.link = k.minio.NewProxy()
		defer f.link.Close()
		if f.etcd, err = etcdtest.Run(dir, etcdtest.Options{}); err != nil {
			return err
		}
		defer f.etcd.Stop()
		var nodes [fleetNodes]*rig.Server
		for i, name := range []string{"home", "other"} {
			nodes[i] = &rig.Server{
				Data: filepath.Join(dir, name), Env: append(s3test.Env(), "HOB_MASTER_KEY="+masterKey),
				Args: []string{"--pool", "0", "--idle", "1h", "--store", f.link.URL(k.name), "--etcd", f.etcd.URL, "--node-name", name, "--region", name},
			}
			defer nodes[i].Kill()
			if err := nodes[i].Start(b.ctx); err != nil {
				return err
			}
		}
		b.server, f.other = nodes[0], nodes[1]
		return run(b, f)
	}
}

func (b *bench) createAtHome(name string) error {
	made, err := b.server.Client.Create(b.ctx, client.CreateRequest{Name: name, Config: client.Config{Region: "home"}})
	if err == nil && made.Host != "home" {
		err = fmt.Errorf("sprite %s was placed on %q", name, made.Host)
	}
	return err
}

func (b *bench) runVia(node *rig.Server, sprite string, args ...string) error {
	via := *b
	via.server = node
	return via.run(sprite, args...)
}

func (b *bench) forwardedExec(f *fleet) error {
	rounds, err := sizeFrom("BENCH_ROUNDS", 300)
	if err == nil {
		err = b.createAtHome("near")
	}
	if err != nil {
		return err
	}
	via := func(node *rig.Server) func() (time.Duration, error) {
		return func() (time.Duration, error) { return timed(func() error { return b.runVia(node, "near", "true") }) }
	}
	forwarded, local, err := interleave(rounds, via(f.other), via(b.server))
	if err == nil {
		b.compare("true, through another node", forwarded, "true, on the sprite's node", local, 1.2)
	}
	return err
}
