package envd

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sandbox"
)

func TestBadSignaturesDelayNoSandboxInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		search, storeAnswers := newSignerSearch(), make(chan struct{})
		awake, cold := sandbox.Sandbox{Sandbox: catalog.Sandbox{AccessToken: "awake"}}, sandbox.Sandbox{Sandbox: catalog.Sandbox{AccessToken: "cold"}}
		want := func(token string, failure error, wait time.Duration) {
			began := time.Now()
			signed, _ := parseSignature(http.MethodGet, url.Values{"signature": {signText(":read::" + token)}}, began)
			box, err := search.find(t.Context(), signed, slices.Values([]sandbox.Sandbox{awake}), func(yield func(sandbox.Sandbox) bool) {
				<-storeAnswers
				yield(cold)
			})
			if !errors.Is(err, failure) || err == nil && box.AccessToken != token || time.Since(began) != wait {
				t.Errorf("the signature of %q found %q after %v: %v", token, box.AccessToken, time.Since(began), err)
			}
		}
		go want("wrong", errBadSignature, 2*searchWait)
		synctest.Wait()
		for range maxSearches - 1 {
			go want("wrong", errBusySearching, searchWait)
		}
		synctest.Wait()
		want("awake", nil, 0)
		want("wrong", errBusySearching, 0)

		time.Sleep(2 * searchWait)
		close(storeAnswers)
		synctest.Wait()
		want("cold", nil, 0)
	})
}
