package auth

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"
)

// The dashboard never keeps a token. It trades one for a code, which may travel in a link, and the code for a session.
const (
	kindDashboardCode = "hob_dashcode1_"
	kindSession       = "hob_session1_"

	dashboardCodeLife = 2 * time.Minute
	sessionLife       = 7 * 24 * time.Hour
	// maxSpentCodes is how many of a token's codes a host remembers, and so takes, within the life of one.
	maxSpentCodes = 100
)

var errBadCode = fmt.Errorf("%w: the link has expired or been used; run `hob dashboard` again", ErrUnauthenticated)

// IsSession reports whether a bearer has the shape of a dashboard's session.
func IsSession(bearer string) bool { return strings.HasPrefix(bearer, kindSession) }

// DashboardCode returns a code for one session that is no wider than the principal's token, and ends with it.
func (t *Tokens) DashboardCode(who Principal) (code string, expires time.Time) {
	now := time.Now()
	return t.seal(kindDashboardCode, secret{Org: who.Org, Issued: now.UnixMilli(), Grant: new(t.Grant(who))}), now.Add(dashboardCodeLife)
}

// OrgOfDashboardCode is empty for any other text. One host must be given all the codes of an organization.
func (t *Tokens) OrgOfDashboardCode(code string) string {
	given, _ := t.open(kindDashboardCode, code)
	return given.Org
}

// BeginSession takes a code once.
func (t *Tokens) BeginSession(ctx context.Context, code string) (session string, expires time.Time, err error) {
	given, ok := t.open(kindDashboardCode, code)
	if !ok || given.Grant == nil {
		return "", expires, errBadCode
	} else if _, err := t.Honour(ctx, *given.Grant); err != nil {
		return "", expires, err
	} else if err := t.spentCodes.spend(given.Org+"/"+given.Grant.TokenID, code, time.UnixMilli(given.Issued)); err != nil {
		return "", expires, err
	}
	expires = time.Now().Add(sessionLife).Truncate(time.Second)
	return t.seal(kindSession, secret{Until: expires.Unix(), Grant: given.Grant}), expires, nil
}

func (t *Tokens) honourSession(ctx context.Context, session string) (Principal, error) {
	given, ok := t.open(kindSession, session)
	if !ok || given.Grant == nil || time.Now().Unix() >= given.Until {
		return Principal{}, fmt.Errorf("%w: the dashboard's session has ended; sign in again", ErrUnauthenticated)
	}
	return t.Honour(ctx, *given.Grant)
}

type spentCodes struct {
	since time.Time // a code from before this may have been spent in an earlier run

	mu      sync.Mutex
	byToken map[string]map[string]time.Time
}

func (s *spentCodes) spend(token, code string, issued time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	isOld := func(_ string, issued time.Time) bool { return time.Since(issued) >= dashboardCodeLife }
	maps.DeleteFunc(s.byToken, func(_ string, codes map[string]time.Time) bool {
		maps.DeleteFunc(codes, isOld)
		return len(codes) == 0
	})
	key := string(bondOf(code))
	if _, spent := s.byToken[token][key]; spent || isOld(key, issued) || issued.UnixMilli() < s.since.UnixMilli() {
		return errBadCode
	} else if len(s.byToken[token]) >= maxSpentCodes {
		return fmt.Errorf("%w: this token has signed in to the dashboard %d times in %v; wait a moment", ErrForbidden, maxSpentCodes, dashboardCodeLife)
	} else if s.byToken[token] == nil {
		s.byToken[token] = map[string]time.Time{}
	}
	s.byToken[token][key] = issued
	return nil
}
