package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	noticeService = "notice"
	// missed is the key that stands for any number of others.
	missed = ""
	// maxPending bounds the keys that wait to be sent, or to be delivered. Beyond it they become missed.
	maxPending = 1024
	// noticeSpacing gathers a burst of changes into one write.
	noticeSpacing = 20 * time.Millisecond
	directLimit   = time.Second
	deliveryLimit = 5 * time.Second
	parallelCalls = 32
)

// post holds notices on their way out and in.
type post struct {
	toSend, toDeliver chan struct{}

	mu                 sync.Mutex
	outgoing, incoming map[string]bool
	listeners          []noticeListener
}

type noticeListener struct {
	prefix string
	hear   func(ctx context.Context, key string)
}

type notice struct {
	Keys []string `json:"keys"`
}

func (p *post) init() {
	p.toSend, p.toDeliver = make(chan struct{}, 1), make(chan struct{}, 1)
	p.outgoing, p.incoming = map[string]bool{}, map[string]bool{}
}

func (p *post) add(pending map[string]bool, keys []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, key := range keys {
		if len(pending) >= maxPending && !pending[key] {
			key = missed
		}
		pending[key] = true
	}
}

func (p *post) take(pending map[string]bool) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer clear(pending)
	return slices.Collect(maps.Keys(pending))
}

func (p *post) receive(keys ...string) {
	p.add(p.incoming, keys)
	signal(p.toDeliver)
}

// OnNotice has hear called with each key under a prefix that another node announces, and with "" when some may have been
// missed. A notice is only a hint to read the store: it can come twice, or be an old one that a stranger has put back.
// AnnounceNow waits for hear, which may be called concurrently.
func (f *Fleet) OnNotice(prefix string, hear func(ctx context.Context, key string)) {
	if f == nil {
		return
	}
	f.post.mu.Lock()
	defer f.post.mu.Unlock()
	f.post.listeners = append(f.post.listeners, noticeListener{prefix, hear})
}

// Announce tells the other nodes, through etcd, that a record has changed. It does not wait.
func (f *Fleet) Announce(key string) {
	if f != nil {
		f.post.add(f.post.outgoing, []string{key})
		signal(f.post.toSend)
	}
}

// AnnounceNow also tells each node over the link, which works without etcd, and waits up to a second for all to have acted.
// It costs a call to every node, so it is for changes that are rare, or that take a right away.
func (f *Fleet) AnnounceNow(ctx context.Context, key string) {
	if f == nil {
		return
	}
	f.Announce(key)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), directLimit)
	defer cancel()
	body, _ := json.Marshal(notice{[]string{key}})
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for _, node := range f.Known() {
		if node.ID == f.opts.ID || node.Unreachable || node.Problem != "" || ctx.Err() != nil {
			continue
		}
		calls.Go(func() error {
			request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://node/", bytes.NewReader(body))
			reply, err := f.Transport(node.ID, noticeService).RoundTrip(request)
			if err != nil {
				return err
			}
			return reply.Body.Close()
		})
	}
	_ = calls.Wait() // a node that did not hear has etcd, and its own polling
}

func (f *Fleet) noticeHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var n notice
		if err := json.NewDecoder(io.LimitReader(r.Body, maxHello)).Decode(&n); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		f.deliver(n.Keys)
		w.WriteHeader(http.StatusNoContent)
	})
}

func (f *Fleet) sendNotices() {
	for {
		select {
		case <-f.post.toSend:
		case <-f.ctx.Done():
			return
		}
		f.mu.Lock()
		client := f.contact.client
		f.mu.Unlock()
		if client == nil {
			continue // the next contact signals again
		}
		ctx, cancel := context.WithTimeout(f.ctx, etcdLimit)
		err := f.flushNotices(ctx, client)
		cancel()
		wait := noticeSpacing
		if err != nil {
			wait = retryEvery
			signal(f.post.toSend)
		}
		f.pause(wait)
	}
}

// flushNotices overwrites this node's one key for notices. A watch sees every write, and the key ends with the lease.
func (f *Fleet) flushNotices(ctx context.Context, client *clientv3.Client) error {
	keys := f.post.take(f.post.outgoing)
	if len(keys) == 0 {
		return nil
	}
	key := f.prefix + noticesFolder + f.opts.ID
	_, err := client.Put(ctx, key, f.sealed(key, notice{keys}), clientv3.WithLease(f.leaseID()))
	if err != nil {
		f.post.add(f.post.outgoing, keys)
	}
	return err
}

func (f *Fleet) takeNotice(kv *mvccpb.KeyValue) {
	if string(kv.Key) == f.prefix+noticesFolder+f.opts.ID {
		return
	}
	var n notice
	if data, err := f.opts.Keys.Open(nil, kv.Value, string(kv.Key)); err == nil && json.Unmarshal(data, &n) == nil {
		f.post.receive(n.Keys...)
	}
}

// deliverNotices keeps listeners, which may wait for the store, from holding up the watch.
func (f *Fleet) deliverNotices() {
	for {
		select {
		case <-f.post.toDeliver:
			f.deliver(f.post.take(f.post.incoming))
		case <-f.ctx.Done():
			return
		}
	}
}

func (f *Fleet) deliver(keys []string) {
	f.post.mu.Lock()
	listeners := f.post.listeners
	f.post.mu.Unlock()
	ctx, cancel := context.WithTimeout(f.ctx, deliveryLimit)
	defer cancel()
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for _, key := range keys {
		for _, l := range listeners {
			if key == missed || strings.HasPrefix(key, l.prefix) {
				calls.Go(func() error { l.hear(ctx, key); return nil })
			}
		}
	}
	_ = calls.Wait()
}
