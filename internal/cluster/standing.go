package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// checkRivals refuses an id or a name that a running node has. A record alone proves nothing: this node may have left it.
func (f *Fleet) checkRivals(client *clientv3.Client) error {
	ctx, cancel := context.WithTimeout(f.ctx, etcdLimit)
	defer cancel()
	reading, err := client.Get(ctx, f.prefix+nodesFolder, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	for _, kv := range reading.Kvs {
		r, err := f.openRecord(string(kv.Key), kv.Value)
		if err != nil || r.ID != f.opts.ID && r.Name != f.opts.Name || r.Address == f.opts.Address {
			continue
		}
		switch other, err := f.meet(f.ctx, r.ID, r.Address); {
		case err != nil || other.Run == f.stamped().Run:
		case r.ID == f.opts.ID:
			return clash{twinError(other)}
		case other.Name == f.opts.Name:
			return clash{fmt.Errorf("the node at %s is already called %q; choose another --node-name", other.Address, other.Name)}
		}
	}
	return nil
}

func (f *Fleet) checkAddress(ctx context.Context) error {
	other, err := f.meet(ctx, f.opts.ID, f.opts.Address)
	if err != nil {
		return fmt.Errorf("the advertised address %s does not lead to this node: %w; set --advertise to the HOST:PORT at which other nodes reach its --listen port",
			f.opts.Address, err)
	}
	if other.Run != f.stamped().Run {
		return twinError(other)
	}
	return nil
}

// Problem says why this node is out of contact with etcd. It is nil while it is in contact.
func (f *Fleet) Problem() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.contact.problem
}

// RenewedAt is when the latest renewal of this node's lease set out. No other node finds the lease stale until LeaseTTL later.
func (f *Fleet) RenewedAt() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.contact.renewedAt
}

// LeaseIsStale reports whether a node has gone LeaseTTL without renewing a lease. An error means that nobody can tell.
//
// It asks etcd, since a watch may be behind. A missing record could also mean that etcd was emptied a moment ago, so it counts
// only if the same reading has this node's own record, under a lease that is older than LeaseTTL.
func (f *Fleet) LeaseIsStale(ctx context.Context, id string) (bool, error) {
	f.mu.Lock()
	own := f.contact
	f.mu.Unlock()
	if own.client == nil {
		return false, errors.New("this node cannot reach etcd")
	}
	if time.Since(own.grantedAt) < LeaseTTL {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, etcdLimit)
	defer cancel()
	key := f.nodeKey(id)
	reply, err := own.client.Txn(ctx).If(clientv3.Compare(clientv3.LeaseValue(f.nodeKey(f.opts.ID)), "=", own.lease)).Then(clientv3.OpGet(key)).Commit()
	if err != nil {
		return false, fmt.Errorf("ask etcd: %w", err)
	}
	if !reply.Succeeded {
		return false, nil
	}
	for _, kv := range reply.Responses[0].GetResponseRange().Kvs {
		if _, err := f.openRecord(key, kv.Value); err == nil && kv.Lease != 0 {
			return false, nil
		}
	}
	return true, nil
}
