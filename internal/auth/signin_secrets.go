package auth

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	// AccessLife is how long an access token works.
	AccessLife  = time.Hour
	codeLife    = 5 * time.Minute
	refreshLife = 90 * 24 * time.Hour
	// refreshGrace is how long a refresh token may be sent again, as by parallel calls or after a lost answer.
	refreshGrace = 30 * time.Second
	// newsAge is how long a sign-in can be missing from a host's copy, with room for clocks that differ.
	newsAge = 2 * time.Minute
)

// The kinds of secret, which begin their text. The digit is the version of what is sealed.
const (
	kindCode    = "hob_code1_"
	kindAccess  = "hob_access1_"
	kindRefresh = "hob_refresh1_"
)

// secret is sealed with the store's keys, so any host can read it, and one that is made up never reaches the store.
type secret struct {
	Org        string `json:"o"`
	ID         string `json:"i"`
	Generation uint64 `json:"g,omitempty"`
	Issued     int64  `json:"t,omitempty"` // of an access token; of a dashboard's code, in milliseconds
	Bond       []byte `json:"b,omitempty"` // what must come with it
	Subject    string `json:"s,omitempty"` // of a CI job
	Until      int64  `json:"u,omitempty"` // likewise, or of a dashboard's session
	Grant      *Grant `json:"r,omitempty"` // of such a session, and of its code
}

func bondOf(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:16]
}

func (t *Tokens) seal(kind string, s secret) string {
	text, _ := json.Marshal(s)
	return kind + base64.RawURLEncoding.EncodeToString(t.catalog.Keys().Seal(nil, text, "sign-in "+kind))
}

func (t *Tokens) open(kind, text string) (s secret, ok bool) {
	encoded, ok := strings.CutPrefix(text, kind)
	if !ok || len(text) > maxTokenLength {
		return s, false
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if err == nil {
		data, err = t.catalog.Keys().Open(nil, data, "sign-in "+kind)
	}
	return s, err == nil && json.Unmarshal(data, &s) == nil
}

var errSignedOut = fmt.Errorf("%w: the sign-in has expired or been revoked, or the token that approved it has", ErrUnauthenticated)

// Issued is what a client gets for a code or a refresh token.
type Issued struct {
	Access, Refresh string
	ReadOnly        bool
}

// Redeem exchanges a code, once. The client must come with the refresh token too.
func (t *Tokens) Redeem(ctx context.Context, code, bond, client string) (Issued, error) {
	return t.exchange(ctx, kindCode, code, bond, client)
}

// Refresh exchanges a refresh token for the next.
func (t *Tokens) Refresh(ctx context.Context, refresh, client string) (Issued, error) {
	return t.exchange(ctx, kindRefresh, refresh, client, client)
}

// exchange ends a sign-in whose spent secret comes back, because then two parties have it.
func (t *Tokens) exchange(ctx context.Context, kind, text, bond, client string) (Issued, error) {
	given, ok := t.open(kind, text)
	if !ok || string(given.Bond) != string(bondOf(bond)) {
		return Issued{}, fmt.Errorf("%w: that code or token was not given to this client, for this redirect_uri and code_verifier", ErrUnauthenticated)
	}
	now := time.Now().UTC()
	var renewed SignIn
	var isReplay bool
	_, err := t.signIns.Of(given.Org).Update(ctx, func(d *signIns) error {
		s := d.find(given.ID)
		if s == nil {
			return errSignedOut
		} else if _, err := t.Honour(ctx, s.Approver); err != nil {
			return errSignedOut
		}
		isOwnWrite := renewed.ID != "" && s.RenewedAt.Equal(now) // an earlier attempt landed
		switch isLatest := s.Generation == given.Generation+1; {
		case s.Generation == given.Generation:
			s.Generation, s.RenewedAt = s.Generation+1, now
		case isLatest && (isOwnWrite || kind == kindRefresh && now.Sub(s.RenewedAt) < refreshGrace):
		default:
			isReplay = true
			d.remove(given.ID)
			return nil
		}
		renewed = *s
		return nil
	})
	if err != nil {
		return Issued{}, err
	} else if isReplay {
		t.catalog.Log().WarnContext(ctx, "ended an MCP sign-in, because its code or refresh token was used twice", "id", given.ID)
		return Issued{}, fmt.Errorf("%w: that code or token had been used already, so its sign-in has been ended", ErrUnauthenticated)
	}
	return Issued{
		Access:   t.seal(kindAccess, secret{Org: given.Org, ID: given.ID, Issued: now.Unix()}),
		Refresh:  t.seal(kindRefresh, secret{Org: given.Org, ID: given.ID, Generation: renewed.Generation, Bond: bondOf(client)}),
		ReadOnly: renewed.ReadOnly,
	}, nil
}

// SignOut ends the sign-in that an access or refresh token belongs to. Any other text is ignored.
func (t *Tokens) SignOut(ctx context.Context, token string) error {
	for _, kind := range []string{kindAccess, kindRefresh} {
		if given, ok := t.open(kind, token); ok {
			if err := t.endSignIn(ctx, given.Org, given.ID); !errors.Is(err, ErrNotFound) {
				return err
			}
		}
	}
	return nil
}

type admittedKey struct{}

type admitted struct{ bearer, org, id string }

// AdmitToMCP is Authenticate for the one place that also takes a sign-in's access token, and then returns the sign-in too.
// Under the returned context Authenticate accepts that token, for as long as the sign-in lasts. An error that does not
// wrap ErrUnauthenticated is the store's.
func (t *Tokens) AdmitToMCP(ctx context.Context, bearer string) (context.Context, Principal, *SignIn, error) {
	given, ok := t.open(kindAccess, bearer)
	if !ok {
		who, err := t.Authenticate(ctx, bearer)
		return ctx, who, nil, err
	}
	age := time.Since(time.Unix(given.Issued, 0))
	if age >= AccessLife {
		return ctx, Principal{}, nil, fmt.Errorf("%w: the access token has expired; refresh it", ErrUnauthenticated)
	}
	document := t.signIns.Of(given.Org)
	if d, _ := document.Cached(); age < newsAge && d.find(given.ID) == nil {
		if _, err := document.Load(ctx); err != nil {
			return ctx, Principal{}, nil, err
		}
	}
	who, signIn, err := t.honourSignIn(ctx, given.Org, given.ID)
	return context.WithValue(ctx, admittedKey{}, admitted{bearer, given.Org, given.ID}), who, signIn, err
}

func (t *Tokens) honourSignIn(ctx context.Context, org, id string) (Principal, *SignIn, error) {
	document := t.signIns.Of(org)
	defer document.Hold()()
	d, _ := document.Cached()
	s := d.find(id)
	if s == nil {
		return Principal{}, nil, errSignedOut
	}
	approver, err := t.Honour(ctx, s.Approver)
	if err != nil {
		return Principal{}, nil, errSignedOut
	}
	return s.principal(approver), s, nil
}

func (t *Tokens) authenticateSignIn(ctx context.Context, bearer string) (Principal, error) {
	if in, _ := ctx.Value(admittedKey{}).(admitted); in.bearer == bearer {
		who, _, err := t.honourSignIn(ctx, in.org, in.id)
		return who, err
	}
	return Principal{}, fmt.Errorf("%w: a token from an MCP sign-in works only at /mcp of the server that gave it", ErrUnauthenticated)
}
