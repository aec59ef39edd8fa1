package ingress

import (
	"testing"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

func TestSpritesAndSandboxesNeverShareAHost(t *testing.T) {
	id := catalog.NewSandboxID()
	for _, site := range []Site{{Domain: "hob.test"}, {Domain: "hob.test", OnDemand: true}} {
		for name, label := range map[string]string{
			"3000-abc": "3000-abc", "2024-infrastructuretestings": "2024-infrastructuretestings", id: id,
			"03000-" + id: "03000-" + id, "65536-" + id: "65536-" + id, "3000-" + id: "0--3000-" + id,
		} {
			own := address{Ref: sprite.Ref{Org: catalog.DefaultOrg, Name: name}}
			host := site.hostFor(own)
			found, ok := site.parse(host)
			if _, _, isSandbox := site.SandboxAt(host); host != label+".hob.test" || !ok || found != own || isSandbox {
				t.Errorf("the sprite %s is at %s, which leads to %v", name, host, found)
			}
		}
		host := "3000-" + id + ".hob.test"
		_, isSprite := site.parse(host)
		if found, port, ok := site.SandboxAt(host + ".:7788"); !ok || found != id || port != 3000 || isSprite {
			t.Errorf("%s leads to %s, %d", host, found, port)
		}
	}
}
