package remote

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/policy"
)

const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

func TestOnlyTheServersOwnNamesOfferASignIn(t *testing.T) {
	w := newWorld(t, nil)
	for asked, own := range map[string]string{
		"http://hob.test": origin, "http://API.hob.test:80": "https://api.hob.test", "http://[::1]:7788": "http://[::1]:7788", "http://localhost:1": "http://localhost:1",
	} {
		challenge := w.send("POST", asked+"/mcp", ping).want(401, "no token").Header().Get("WWW-Authenticate")
		if want := `Bearer resource_metadata="` + own + `/.well-known/oauth-protected-resource/mcp", scope="sprites:read sprites:write"`; challenge != want {
			t.Errorf("%s challenges with %s", asked, challenge)
		}
		w.send("GET", asked+resourceMetadataPath+"/mcp", "").want(200, `"resource":"`+own+`/mcp"`)
		w.send("GET", asked+serverMetadataPath, "").want(200, `"issuer":"`+own+`"`)
	}
	w.send("POST", "http://rebound.test/mcp", ping).want(401, "--api-host")
	w.send("POST", "http://rebound.test/mcp", ping, "Origin", "http://rebound.test", "Authorization", "Bearer "+adminToken).want(403, "another origin")
	for path := range (&door{}).signInRoutes() {
		w.send("GET", "http://rebound.test"+path, "").want(403, "--api-host")
	}
}

func TestAnotherOriginsPageIsRefused(t *testing.T) {
	w := newWorld(t, nil)
	page := consentURL(w.register("agent", callback).field("client_id"))
	for _, header := range [][]string{{"Origin", "https://web.hob.test"}, {"Origin", "null"}, {"Origin", "http://hob.test"}, {"Sec-Fetch-Site", "same-site"}} {
		w.rpc(adminToken, ping, header...).want(403, "another origin")
		w.send("POST", page, consentForm(), header...).want(403, "another origin")
		w.send("POST", page, consentForm("answer", "deny"), header...).want(403, "another origin")
	}
	w.rpc(adminToken, ping, "Origin", origin).want(200, `"result"`)
	w.send("POST", page, consentForm(), "Origin", origin, "Sec-Fetch-Site", "same-origin").sentBack()
}

var badRedirects = []string{
	"", "/back", "javascript:alert(1)", "app://back", "http://app.test/", "http://localhost.app.test/", "http://localhost@app.test/", `https://good.test\@app.test/`,
	"https://app.test/#part", "https://web.hob.test/", "https://WEB.hob.test/", "https://web.hob.test./", "https://аpp.test/", "https://app.test/a b", "https://app.test/\n",
	"https://app.test/" + strings.Repeat("x", maxRedirect),
}

func TestRedirects(t *testing.T) {
	w := newWorld(t, nil)
	for _, uri := range badRedirects {
		w.register("agent", uri).want(400, "invalid_redirect_uri")
	}
	w.register("agent", slices.Repeat([]string{callback}, maxRedirects+1)...).want(400, "invalid_redirect_uri")
	id := w.register("agent", "app://back", callback, "https://app.test/back").want(201, `"redirect_uris":["http://127`).field("client_id")
	w.send("GET", consentURL(id, "redirect_uri", "http://127.0.0.1:6000/back?app=1"), "").want(200, "listens at <b>127.0.0.1:6000")
	w.send("GET", consentURL(id, "redirect_uri", "https://app.test/back"), "").want(200, "the site <b>app.test")
	for _, uri := range append(badRedirects, "https://app.test:8443/back", "https://app.test/back/", "https://app.test/back?x", "http://localhost:5000/back?app=1") {
		w.send("POST", consentURL(id, "redirect_uri", uri), consentForm()).want(400, "redirect_uri")
	}
}

func FuzzRedirect(f *testing.F) {
	for _, uri := range append(badRedirects, callback, "https://app.test?x=@y") {
		f.Add(uri)
	}
	f.Fuzz(func(t *testing.T, uri string) {
		u := (&door{Options: Options{Site: site}}).parseRedirect(uri)
		if u == nil {
			return
		}
		// A browser's host ends at the first of these.
		_, rest, _ := strings.Cut(u.String()+"/", "://")
		if rest[:strings.IndexAny(rest, `/\?#`)] != u.Host || strings.ContainsAny(u.Host, "@%") || u.Scheme != "https" && !isLoopback(u) {
			t.Errorf("%q is taken to lead to %s", uri, u.Host)
		}
	})
}

func TestABadRequestIsShownAndNotSentOn(t *testing.T) {
	w := newWorld(t, nil)
	id := w.register("agent", callback).field("client_id")
	for _, bad := range [][3]string{
		{"client_id", id[:len(id)-4], "not registered"}, {"response_type", "token", "response_type"}, {"code_challenge_method", "plain", "PKCE"},
		{"code_challenge", "", "PKCE"}, {"resource", "https://web.hob.test/mcp", "only for"}, {"state", strings.Repeat("s", maxState+1), "state"},
	} {
		w.send("POST", consentURL(id, bad[0], bad[1]), consentForm()).want(400, bad[2])
	}
	w.send("GET", consentURL(id)+"&state=2", "").want(400, "twice")
}

func TestTheConsentPage(t *testing.T) {
	w := newWorld(t, nil)
	id := w.register("<b>hob</b>\x1b[2J\u202e\n"+strings.Repeat("é", 100), callback).field("client_id")
	page := consentURL(id)
	shown := w.send("GET", page, "").want(200, "<bdi>&lt;b&gt;hob&lt;/b&gt; [2J éé").want(200, `value="mcp-"`).want(200, `value="5"`)
	if policy := shown.Header().Get("Content-Security-Policy"); !strings.Contains(policy, "frame-ancestors 'none'") {
		t.Errorf("it can be framed: %s", policy)
	}
	limited, _, err := w.tokens.Mint(t.Context(), auth.Principal{Org: catalog.DefaultOrg, Admin: true}, auth.Request{Name: "ci", Limits: policy.Limits{Prefix: "ci-"}})
	check(t, err)
	if again := w.send("POST", page, consentForm("token", limited)).want(403, `value="ci-mcp-"`); strings.Contains(again.Body.String(), limited) {
		t.Error("the page repeats the token")
	}
	w.send("POST", page, consentForm("token", "wrong")).want(403, "mistyped")
	w.send("POST", page, consentForm("prefix", `"><mcp-*`)).want(400, `value="&#34;&gt;&lt;mcp-*"`)
	for _, count := range []string{"0", "-1", "1001", "few"} {
		w.send("POST", page, consentForm("max_sprites", count)).want(400, "from 1 to 1000")
	}
	w.send("POST", page, "answer=allow&token="+adminToken).want(400, "incomplete")
	if denied, want := w.send("POST", page, "answer=deny").sentBack().Encode(), "app=1&error=access_denied&iss="+url.QueryEscape(origin)+"&state=s%26t"; denied != want {
		t.Errorf("a denial says %s", denied)
	}

	code := w.send("POST", consentURL(id, "scope", "sprites:read offline_access"), consentForm()).sentBack().Get("code")
	w.redeem(id, code).want(200, `"scope":"sprites:read"`)
}

func TestACodeIsGoodOnlyForItsRequest(t *testing.T) {
	w := newWorld(t, nil)
	id, other := w.register("agent", callback).field("client_id"), w.register("agent", callback).field("client_id")
	code := w.send("POST", consentURL(id), consentForm()).sentBack().Get("code")
	for _, bad := range [][3]string{
		{"client_id", other, "invalid_grant"}, {"code_verifier", verifier + "x", "invalid_grant"}, {"code_verifier", "", "invalid_request"},
		{"redirect_uri", "http://127.0.0.1:5001/back?app=1", "invalid_grant"}, {"resource", "https://app.test/mcp", "invalid_target"}, {"grant_type", "password", "unsupported_grant_type"},
	} {
		w.redeem(id, code, bad[0], bad[1]).want(400, bad[2])
	}
	w.redeem("unknown", code).want(401, "invalid_client")
	w.rpc(code, ping).want(401, "unknown token")

	access := w.redeem(id, code).want(200, `"scope":"sprites:read sprites:write"`).field("access_token")
	w.rpc(access, ping).want(200, `"result"`)
	w.send("POST", revokePath, "token="+access).want(200, "")
	w.rpc(access, ping).want(401, "revoked")
	w.redeem(id, code).want(400, "invalid_grant")
}

func TestAStrangerStoresNothing(t *testing.T) {
	w := newWorld(t, nil)
	stored := func() (keys []string) {
		for entry, err := range w.objects.List(t.Context(), "", "") {
			check(t, err)
			keys = append(keys, entry.Key)
		}
		return keys
	}
	before := stored()
	id := w.register("agent", callback).want(201, "").field("client_id")
	w.send("POST", consentURL(id), consentForm("token", "wrong")).want(403, "mistyped")
	w.redeem(id, "hob_code1_AAAA").want(400, "invalid_grant")
	w.send("POST", revokePath, "token=hob_refresh1_AAAA").want(200, "")
	w.register(strings.Repeat("x", maxForm), callback).want(400, "16 KiB")
	if after := stored(); !slices.Equal(before, after) {
		t.Errorf("the store went from %v to %v", before, after)
	}
}
