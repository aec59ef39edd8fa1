package audit

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/auth"
)

func TestWhatARequestLeavesInTheLog(t *testing.T) {
	rows := Routes{"POST /things": "thing.make target=id sprite=?on owner.name size"}.WithReads("GET /things")
	answer := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
	}
	for name, c := range map[string]struct {
		pattern string
		serve   http.HandlerFunc
		want    string
	}{
		"only the row's fields": {"POST /things", func(w http.ResponseWriter, r *http.Request) {
			EntryOf(r.Context()).Asked([]byte(`{"id":"asked","on":"decoy","Owner":{"name":"n","key":"secret"},"size":{"x":"secret"},"value":"secret"}`))
			EntryOf(r.Context()).Answered(map[string]string{"id": "made", "token": "secret"})
			w.WriteHeader(http.StatusCreated)
		}, "thing.make web made ok 201 map[name:n];"},
		"a body that a map cannot hold": {"POST /things", func(_ http.ResponseWriter, r *http.Request) {
			EntryOf(r.Context()).Asked([]byte(`{"id":"first","ID":"last","id":null,"owner":{"name":"n"},"Owner":{},"other":1e999,"size":10737418240}`))
		}, "thing.make web last,first ok 200 map[name:n size:10737418240];"},
		"a read":            {"GET /things", answer(200), ""},
		"a missing thing":   {"GET /things", answer(404), ""},
		"a denied read":     {"GET /things", answer(403), "api.read   denied 403 map[route:GET /things];"},
		"a forgotten route": {"PUT /new", answer(500), "api.call   failed 500 map[route:PUT /new];"},
		"no answer":         {"POST /things", func(http.ResponseWriter, *http.Request) {}, "thing.make web  ok 200 map[];"},
		"answered elsewhere": {"POST /things", func(w http.ResponseWriter, r *http.Request) {
			Sent(r)
			w.WriteHeader(http.StatusOK)
		}, ""},
		"a stream that fails": {"POST /things", func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			EntryOf(r.Context()).Fail("full")
			EntryOf(r.Context()).Fail("again")
		}, "thing.make web  ok 200 map[];thing.make web  failed 200 map[error:full late:true];"},
		"held": {"POST /things", func(w http.ResponseWriter, r *http.Request) {
			EntryOf(r.Context()).Hold()
			w.WriteHeader(http.StatusSwitchingProtocols)
			EntryOf(r.Context()).About("", "port")
		}, "thing.make web port ok 101 map[];"},
		"a panic": {"POST /things", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "thing.make web  failed 0 map[error:aborted];"},
	} {
		inWorld(t, 1, func(w *world) {
			func() {
				defer func() { _ = recover() }()
				w.hosts[0].Serve(DoorAPI, rows, c.pattern, httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/?on=web&size=decoy&key=secret", nil), c.serve)
			}()
			got := ""
			for _, e := range w.all("0", client.AuditFilter{}) {
				got += fmt.Sprintf("%s %s %s %s %d %v;", e.Action, e.Sprite, e.Target, e.Outcome, e.Status, e.Detail)
			}
			if got != c.want {
				t.Errorf("%s: %q, want %q", name, got, c.want)
			}
		})
	}
}

func TestATokenInTheWrongPlaceIsWithheld(t *testing.T) {
	token := auth.NewAdminToken()
	for _, secret := range []string{token, auth.E2BKey(token), "hob_access1_" + strings.Repeat("x", 60), "eyJ" + strings.Repeat("y", 900)} {
		text := encode(Event{Target: secret, Sprite: secret, Detail: map[string]string{"name": strings.Repeat("n ", 110) + secret}}.bounded())
		if strings.Contains(string(text), secret[17:33]) {
			t.Errorf("%s", text)
		}
	}
}

func TestOnlyAProgramsNameIsTakenFromACommand(t *testing.T) {
	for command, want := range map[string]string{"/usr/bin/psql -W pw": "psql", " ls\t-l": "ls", "KEY=pw make": "", "curl;pw": "", "'a b'": "", "": ""} {
		if got := Program(command); got != want {
			t.Errorf("%q: %q, want %q", command, got, want)
		}
	}
}

func FuzzValuesAt(f *testing.F) {
	f.Add([]byte(`{"a":{"b":"x"},"A":{"b":[1e999,{"c":null}]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var asked struct{ A struct{ B string } }
		values := valuesAt(membersOf(text), "a.b")
		if json.Unmarshal(text, &asked) == nil && asked.A.B != "" && (len(values) == 0 || values[0] != asked.A.B) {
			t.Fatalf("a handler takes %q, and the log %q", asked.A.B, values)
		}
	})
}
