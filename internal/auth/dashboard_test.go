package auth

import (
	"testing"
	"time"

	"github.com/hob/hob/internal/policy"
)

func (h host) session(token string) string {
	h.t.Helper()
	code, _ := h.DashboardCode(h.accepts(token))
	session, _, err := h.BeginSession(h.t.Context(), code)
	wantErr(h.t, err, nil)
	return session
}

func TestASessionIsItsTokenUntilEitherEnds(t *testing.T) {
	withHosts(t, func(t *testing.T, a, b host) {
		token, id := a.mint(Request{Name: "narrow", Limits: policy.Limits{Prefix: "ci-", ReadOnly: true}})
		session := a.session(token)
		if got, want := b.accepts(session), a.accepts(token); got != want || !b.IsToken(session) {
			t.Errorf("on another host the session is %+v, and its token %+v", got, want)
		}
		wantErr(t, a.Revoke(t.Context(), operator, id), nil)
		a.refuses(session, "revoked")

		wantErr(t, a.SetAdmin("first"), nil)
		session = a.session("first")
		wantErr(t, a.SetAdmin("second"), nil)
		a.refuses(session, "revoked")

		session = a.session("second")
		time.Sleep(sessionLife - time.Second)
		a.accepts(session)
		time.Sleep(time.Second)
		a.refuses(session, "sign in again")
	})
}

func TestADashboardCodeWorksOnceAndSoon(t *testing.T) {
	withHosts(t, func(t *testing.T, a, _ host) {
		token, _ := a.mint(Request{Name: "person"})
		newCode := func() string {
			code, _ := a.DashboardCode(a.accepts(token))
			return code
		}
		begin := func(at host, code string, want error) {
			t.Helper()
			_, _, err := at.BeginSession(t.Context(), code)
			wantErr(t, err, want)
		}
		used, late := newCode(), newCode()
		a.refuses(used, "unknown token")
		begin(a, a.session(token), errBadCode)
		begin(a, used, nil)
		begin(a, used, errBadCode)
		time.Sleep(time.Second)
		begin(startHost(t, a.link), used, errBadCode) // as after a restart

		for range maxSpentCodes - 2 {
			begin(a, newCode(), nil)
		}
		begin(a, newCode(), ErrForbidden)
		other, _ := a.mint(Request{Name: "colleague"})
		a.session(other)
		time.Sleep(dashboardCodeLife)
		begin(a, late, errBadCode)
		begin(a, newCode(), nil)
	})
}
