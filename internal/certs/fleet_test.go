package certs

import (
	"crypto/x509"
	"sync"
	"testing"

	"github.com/hob/hob/internal/certs/certstest"
	"github.com/hob/hob/internal/store/storetest"
)

func TestNodesThatAreVisitedTogetherOrderOneCertificate(t *testing.T) {
	authority, objects := certstest.Start(t, zone, aMonth), storetest.NewMemory()
	onlyALPN := func(o *Options) { o.HTTPAddress = nil }
	nodes := []*host{startHost(t, authority, objects, onlyALPN), startHost(t, authority, objects, onlyALPN), startHost(t, authority, objects, onlyALPN)}
	authority.Open(nodes[0].opts.TLSAddress.Port, nodes[1].opts.TLSAddress.Port)
	shown := make([]*x509.Certificate, len(nodes))
	var visitors sync.WaitGroup
	for i, node := range nodes {
		visitors.Go(func() { shown[i] = node.greet("web." + zone) })
	}
	visitors.Wait()
	if shown[0] == nil || !shown[0].Equal(shown[1]) || !shown[0].Equal(shown[2]) || authority.Orders.Load() != 1 {
		t.Errorf("they do not share one certificate: %d orders", authority.Orders.Load())
	}
}
