package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hob/hob/client"
)

// etcdCounter matches the messages that etcd has received for a kind of call, and the events that it has sent to watches.
var etcdCounter = regexp.MustCompile(`(?m)^(?:grpc_server_msg_received_total\{grpc_method="(\w+)".*|etcd_debugging_mvcc_(events)_total) (\S+)$`)

func (f *fleet) etcdCounts(ctx context.Context) (map[string]float64, error) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, f.etcd.URL+"/metrics", nil)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	counts := map[string]float64{}
	for _, match := range etcdCounter.FindAllStringSubmatch(string(text), -1) {
		n, _ := strconv.ParseFloat(match[3], 64)
		counts[match[1]+match[2]] += n
	}
	return counts, err
}

// count prints what both nodes ask of the bucket and of etcd during some work.
func (b *bench) count(f *fleet, what string, work func() error) error {
	before, err := f.etcdCounts(b.ctx)
	if err != nil {
		return err
	}
	f.link.Reset()
	took, err := timed(work)
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	bucket := map[string]float64{}
	for request, traffic := range f.link.Counts() {
		folder, rest, _ := strings.Cut(request.Key, "/")
		if parts := strings.Split(rest, "/"); folder == "orgs" && len(parts) > 1 {
			folder = parts[1]
		}
		bucket[request.Method+" "+folder] += float64(traffic.Requests)
	}
	etcd, err := f.etcdCounts(b.ctx)
	for kind := range etcd {
		etcd[kind] -= before[kind]
	}
	fmt.Printf("%s (%.0f s)\n  bucket: %s\n  etcd:   %s\n", what, took.Seconds(), listCounts(bucket), listCounts(etcd))
	return err
}

func listCounts(counts map[string]float64) string {
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		if counts[kind] > 0 {
			parts = append(parts, fmt.Sprintf("%.0f %s", counts[kind], kind))
		}
	}
	return strings.Join(parts, ", ")
}

// fleetLoad has no target: docs/scale.md is worked out from it. Every request goes to the node that lacks the sprite.
func (b *bench) fleetLoad(f *fleet) error {
	seconds, err := sizeFrom("BENCH_SECONDS", 60)
	if err != nil {
		return err
	}
	span, far := time.Duration(seconds)*time.Second, f.other.Client
	rest := func() error { time.Sleep(span); return nil }
	script := func(text string) func() error {
		return func() error { return b.runVia(f.other, "counted", "bash", "-c", text) }
	}
	sleep := func(cold bool) func() error {
		return func() error { return far.Sleep(b.ctx, "counted", client.SleepRequest{Cold: cold}) }
	}
	create := func(name string) func() error {
		return func() error {
			_, err := far.Create(b.ctx, client.CreateRequest{Name: name, Config: client.Config{Region: "home"}})
			return err
		}
	}
	var token client.Token
	withToken := func() error {
		c, err := client.New(client.Options{URL: f.other.URL, Token: token.Token})
		for began := time.Now(); err == nil && time.Since(began) < span; time.Sleep(time.Second) {
			_, err = c.Get(b.ctx, "counted")
		}
		return err
	}
	for _, step := range []struct {
		what string
		work func() error
	}{
		{"two idle nodes", rest},
		{"a node's first create", create("first")},
		{"a delete", func() error { return far.Delete(b.ctx, "first") }},
		{"a create", create("counted")},
		{"a first exec", script("true")},
		{"a later exec", script("true")},
		{"a sprite that syncs a write each second", script(fmt.Sprintf("while ((SECONDS < %d)); do date >>log; sync log; sleep 1; done", seconds))},
		{"going warm", sleep(false)},
		{"a warm wake", script("true")},
		{"a new token", func() (err error) {
			token, err = far.CreateToken(b.ctx, client.TokenRequest{Name: "counted"})
			return err
		}},
		{"a quiet sprite, and a request with that token each second", withToken},
		{"going cold", sleep(true)},
		{"a cold wake on the same node", script("true")},
		{"a drain's move, to a node that has run nothing", func() error { _, err := far.Drain(b.ctx, "home", nil); return err }},
		{"going cold again", sleep(true)},
		{"a collection", func() error { _, err := far.Collect(b.ctx, nil); return err }},
	} {
		if err := b.count(f, step.what, step.work); err != nil {
			return err
		}
	}
	return nil
}
