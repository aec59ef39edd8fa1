package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
)

const fewSprites = 100

// crowd is a host with many cold sprites, and what its starts have measured.
type crowd struct {
	*rig.Server
	sprites             int
	start, page, memory []float64
}

// manySprites compares hosts with 100 and 100,000 cold sprites, or with as many as BENCH_SPRITES says.
func (b *bench) manySprites() error {
	count := 100_000
	if text := os.Getenv("BENCH_SPRITES"); text != "" {
		var err error
		if count, err = strconv.Atoi(text); err != nil || count <= fewSprites {
			return fmt.Errorf("BENCH_SPRITES is %q, and must be a number over %d", text, fewSprites)
		}
	}
	for s, err := range b.server.Client.List(b.ctx, client.ListOptions{}) { // of earlier benchmarks, which the crowds would inherit
		if err := errors.Join(err, b.server.Client.Delete(b.ctx, s.Name)); err != nil {
			return err
		}
	}
	if err := b.server.Stop(); err != nil {
		return err
	}
	few, many := &crowd{sprites: fewSprites}, &crowd{sprites: count}
	for _, c := range []*crowd{few, many} {
		c.Server = &rig.Server{Data: filepath.Join(b.dir, fmt.Sprint("crowd-", c.sprites)), Args: []string{"--pool", "0"}}
		defer os.RemoveAll(c.Data)
		if err := rig.CloneData(b.server.Data, c.Data); err != nil {
			return err
		} else if err := c.AddColdSprites(b.ctx, c.sprites); err != nil {
			return err
		}
	}
	for range 10 {
		if err := errors.Join(few.measure(b.ctx), many.measure(b.ctx)); err != nil {
			return err
		}
	}
	with := func(what string, c *crowd) string { return fmt.Sprintf("%s, %d cold sprites", what, c.sprites) }
	b.compare(with("server start", many), many.start[1:], with("server start", few), few.start[1:], 2)
	b.compare(with("first list page", many), many.page[1:], with("first list page", few), few.page[1:], 2)
	ratio := row(with("server memory", many), many.memory[1:], "MiB") / row(with("server memory", few), few.memory[1:], "MiB")
	fmt.Printf("  ratio %.2f, target at most 2.00: %s\n", ratio, b.verdict(ratio, 2))
	row("first page that must index the folder", many.page[:1], "ms")
	return errors.Join(many.collect(b.ctx), b.serve(0))
}

// collect has no target: a collection reads every head, though never as part of a start.
func (c *crowd) collect(ctx context.Context) error {
	if err := c.Start(ctx); err != nil {
		return err
	}
	took, err := timed(func() error {
		_, err := c.Client.Collect(ctx, nil)
		return err
	})
	row("a collection of them all", []float64{took.Seconds()}, "s")
	row("server memory during it", []float64{float64(rig.StatusBytes(c.PID(), "VmHWM")) / mebibyte}, "MiB")
	return errors.Join(err, c.Stop())
}

func (c *crowd) measure(ctx context.Context) error {
	start, err := timed(func() error { return c.Start(ctx) })
	if err != nil {
		return err
	}
	page, err := timed(func() error { return c.firstPage(ctx) })
	time.Sleep(time.Second) // for whatever a start leaves to the background
	c.start, c.page = append(c.start, start.Seconds()*1000), append(c.page, page.Seconds()*1000)
	c.memory = append(c.memory, float64(rig.StatusBytes(c.PID(), "VmHWM"))/mebibyte)
	return errors.Join(err, c.Stop())
}

func (c *crowd) firstPage(ctx context.Context) error {
	resp, err := c.Client.Do(ctx, http.MethodGet, "/v1/sprites", nil, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var page client.SpriteList
	if err := json.NewDecoder(resp.Body).Decode(&page); err != nil {
		return err
	} else if len(page.Sprites) != 50 || page.Cold != c.sprites {
		return fmt.Errorf("the first page has %d sprites, and counts %d of %d", len(page.Sprites), page.Cold, c.sprites)
	}
	return nil
}
