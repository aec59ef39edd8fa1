package route

import (
	"strings"
	"testing"

	"github.com/hob/hob/internal/store/storetest"
)

func TestANodeThatCannotReadAHeadDoesNotServeItsSprite(t *testing.T) {
	withNodes(t, func(t *testing.T, a, b, _ *node) {
		a.create("one")
		b.store.Inject(storetest.Always(storetest.Fail, "heads/"))
		want(t, "it is refused", strings.HasPrefix(b.post("x"), "503 sprite one: "), true)
		want(t, "served by b", b.served.Load(), 0)
	})
}

func TestANodeWithoutTheStoreIsPassedOver(t *testing.T) {
	for _, ops := range [][]storetest.Op{nil, {storetest.Put}} {
		withNodes(t, func(t *testing.T, a, b, _ *node) {
			a.create("one")
			a.makeCold()
			b.believeClosed("b")
			a.store.Inject(storetest.Always(storetest.Fail, "", ops...))
			want(t, "the answer", b.post("x"), "200 c got x")
		})
	}
}
