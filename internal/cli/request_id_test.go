package cli

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hob/hob/client"
)

func TestOnlyTheServersFailureShowsItsRequestID(t *testing.T) {
	for status, shown := range map[int]bool{http.StatusInternalServerError: true, http.StatusNotFound: false} {
		useServer(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(client.RequestIDHeader, "0123abcd")
			http.Error(w, `{"error":"code","message":"it went wrong"}`, status)
		})
		if out := hob(t, "", "list", exitFailure, "it went wrong"); strings.Contains(out, "0123abcd") != shown {
			t.Errorf("after a %d, it printed %q", status, out)
		}
	}
}
