package client

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func TestATokenWhoseLimitWasIgnoredIsRevoked(t *testing.T) {
	var revoked atomic.Int32
	old := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete && r.URL.Path == "/v1/tokens/wide" {
			revoked.Add(1)
			w.WriteHeader(http.StatusNoContent)
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, `{"token":"secret","id":"wide","name":"ci","prefix":"ci-"}`)
	})
	for _, req := range []TokenRequest{
		{Member: "ada@example.com"},
		{TokenLimits: TokenLimits{Sprite: "web"}},
		{TokenLimits: TokenLimits{Label: "team"}},
		{TokenLimits: TokenLimits{MaxSprites: 1}},
		{TokenLimits: TokenLimits{ReadOnly: true}},
	} {
		token, err := old.CreateToken(t.Context(), req)
		if err == nil || !strings.Contains(err.Error(), "too old") || token.Token != "" || revoked.Swap(0) != 1 {
			t.Errorf("%+v: got %+v, %v", req, token, err)
		}
	}
	if token, err := old.CreateToken(t.Context(), TokenRequest{Name: "ci", Prefix: "ci-"}); err != nil || token.Token != "secret" || revoked.Load() != 0 {
		t.Errorf("with a limit that it knows: got %+v, %v", token, err)
	}
}
