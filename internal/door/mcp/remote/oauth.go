package remote

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hob/hob/internal/auth"
)

const (
	resourceMetadataPath = "/.well-known/oauth-protected-resource"
	serverMetadataPath   = "/.well-known/oauth-authorization-server"
	registerPath         = endpointPath + "/register"
	authorizePath        = endpointPath + "/authorize"
	tokenPath            = endpointPath + "/token"
	revokePath           = endpointPath + "/revoke"

	scopeRead  = "sprites:read"
	scopeWrite = "sprites:write"

	maxForm = 16 << 10
)

var (
	verifierPattern  = regexp.MustCompile(`^[A-Za-z0-9._~-]{43,128}$`)
	challengePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{43}$`)
)

func scopeOf(readOnly bool) string {
	if readOnly {
		return scopeRead
	}
	return scopeRead + " " + scopeWrite
}

// oauthError is a refusal as RFC 6749 writes one.
type oauthError struct {
	status      int
	Code        string `json:"error"`
	Description string `json:"error_description"`
}

func (e *oauthError) Error() string { return e.Description }

func invalid(code, format string, args ...any) error {
	return &oauthError{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

// visit is a request that needs no token, under one of the server's own names.
type visit struct {
	*http.Request
	w      http.ResponseWriter
	origin string
}

type publicRoute struct {
	methods []string
	serve   func(visit) error
}

func (d *door) signInRoutes() map[string]publicRoute {
	get, post := []string{http.MethodGet}, []string{http.MethodPost}
	return map[string]publicRoute{
		resourceMetadataPath:                {get, describeResource},
		resourceMetadataPath + endpointPath: {get, describeResource},
		serverMetadataPath:                  {get, describeServer},
		registerPath:                        {post, d.register},
		authorizePath:                       {slices.Concat(get, post), d.authorize},
		tokenPath:                           {post, d.exchange},
		revokePath:                          {post, d.revoke},
	}
}

func (d *door) servePublic(w http.ResponseWriter, r *http.Request, route publicRoute) {
	defer d.Refusing(w, r)()
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	var err error
	switch origin := d.origin(r); {
	case origin == "":
		err = &oauthError{http.StatusForbidden, "invalid_request", unknownName}
	case !slices.Contains(route.methods, r.Method):
		w.Header().Set("Allow", strings.Join(route.methods, ", "))
		err = &oauthError{http.StatusMethodNotAllowed, "invalid_request", "this route takes " + strings.Join(route.methods, " or ")}
	case r.Method == http.MethodPost && d.isForeign(r):
		err = &oauthError{http.StatusForbidden, "invalid_request", "a page of another origin sent this request"}
	default:
		err = route.serve(visit{r, w, origin})
	}
	if err == nil {
		return
	}
	refusal, ok := errors.AsType[*oauthError](err)
	if !ok {
		d.Log.WarnContext(r.Context(), "an MCP sign-in failed", "error", err)
		refusal = &oauthError{http.StatusServiceUnavailable, "temporarily_unavailable", storeTrouble}
	}
	if r.URL.Path == authorizePath {
		show(w, refusal.status, consentPage{Problem: refusal.Description})
	} else {
		reply(w, refusal.status, refusal)
	}
}

func describeResource(v visit) error {
	reply(v.w, http.StatusOK, map[string]any{
		"resource": v.origin + endpointPath, "resource_name": "hob", "authorization_servers": []string{v.origin},
		"scopes_supported": []string{scopeRead, scopeWrite}, "bearer_methods_supported": []string{"header"},
	})
	return nil
}

func describeServer(v visit) error {
	none := []string{"none"}
	reply(v.w, http.StatusOK, map[string]any{
		"issuer": v.origin, "authorization_endpoint": v.origin + authorizePath, "token_endpoint": v.origin + tokenPath,
		"registration_endpoint": v.origin + registerPath, "revocation_endpoint": v.origin + revokePath,
		"scopes_supported": []string{scopeRead, scopeWrite}, "response_types_supported": []string{"code"}, "response_modes_supported": []string{"query"},
		"grant_types_supported": grantTypes, "code_challenge_methods_supported": []string{"S256"},
		"token_endpoint_auth_methods_supported": none, "revocation_endpoint_auth_methods_supported": none,
		"authorization_response_iss_parameter_supported": true,
	})
	return nil
}

var grantTypes = []string{"authorization_code", "refresh_token"}

// checkParameters refuses a repeated parameter, and a resource that is not this server. Older clients name none.
func (v visit) checkParameters(values url.Values) error {
	for name, all := range values {
		if len(all) > 1 && name != "resource" {
			return invalid("invalid_request", "the parameter %.40q is given twice", name)
		}
	}
	for _, resource := range values["resource"] {
		if given := strings.TrimSuffix(strings.TrimSuffix(resource, "/"), endpointPath); !strings.EqualFold(given, v.origin) {
			return invalid("invalid_target", "this server gives tokens only for %s", v.origin+endpointPath)
		}
	}
	return nil
}

func (v visit) form() (url.Values, error) {
	if v.ParseForm() != nil {
		return nil, invalid("invalid_request", "the body must be a form of up to %d KiB", maxForm>>10)
	}
	return v.PostForm, v.checkParameters(v.PostForm)
}

// codeBond is all that a code is good for. None of its parts can hold a space when the code is made.
func codeBond(clientID, redirectURI, challenge string) string {
	return clientID + " " + redirectURI + " " + challenge
}

func (d *door) exchange(v visit) error {
	form, err := v.form()
	if err != nil {
		return err
	}
	user, _, _ := v.BasicAuth()
	clientID := cmp.Or(form.Get("client_id"), user)
	registered, ok := d.openClient(clientID)
	if !ok {
		return &oauthError{http.StatusUnauthorized, "invalid_client", "the client_id is not one of this server's; register again"}
	}
	var issued auth.Issued
	switch form.Get("grant_type") {
	case "authorization_code":
		verifier := form.Get("code_verifier")
		if !verifierPattern.MatchString(verifier) {
			return invalid("invalid_request", "code_verifier must be 43 to 128 letters, digits and -._~")
		}
		sum := sha256.Sum256([]byte(verifier))
		bond := codeBond(clientID, registered.orOnlyRedirect(form.Get("redirect_uri")), base64.RawURLEncoding.EncodeToString(sum[:]))
		issued, err = d.Tokens.Redeem(v.Context(), form.Get("code"), bond, clientID)
	case "refresh_token":
		issued, err = d.Tokens.Refresh(v.Context(), form.Get("refresh_token"), clientID)
	default:
		return invalid("unsupported_grant_type", "grant_type must be %s", strings.Join(grantTypes, " or "))
	}
	if errors.Is(err, auth.ErrUnauthenticated) {
		return invalid("invalid_grant", "%v; sign in again", err)
	} else if err == nil {
		d.noteSignIn(v, issued.Access)
		reply(v.w, http.StatusOK, map[string]any{
			"token_type": "Bearer", "access_token": issued.Access, "expires_in": int(auth.AccessLife.Seconds()),
			"refresh_token": issued.Refresh, "scope": scopeOf(issued.ReadOnly),
		})
	}
	return err
}

func (d *door) revoke(v visit) error {
	form, err := v.form()
	if err != nil {
		return err
	} else if err = d.Tokens.SignOut(v.Context(), form.Get("token")); err == nil {
		d.noteSignIn(v, form.Get("token"))
		reply(v.w, http.StatusOK, struct{}{})
	}
	return err
}

// Routes are the patterns of the endpoint and of the sign-in.
func Routes() []string {
	patterns := []string{"POST " + endpointPath}
	for path, route := range new(door).signInRoutes() {
		for _, method := range route.methods {
			patterns = append(patterns, method+" "+path)
		}
	}
	return patterns
}
