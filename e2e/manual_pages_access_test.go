package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
	"github.com/hob/hob/internal/sso/ssotest"
)

func (r *reader) audit() {
	r.serve("web")
	r.sh("hob exec -s web -- true; hob org create acme; hob org quota set acme --sprites 1")
	r.prints("hob audit", "sprite.create")
	r.prints("--action exec", "exec.start")
	r.prints("--org acme", "quota.set")
}

func (r *reader) ci() {
	const github, gitlab = "token.actions.githubusercontent.com", "gitlab.com"
	key := ssotest.Start(r.t).Keypair
	keys := must(key.JWKS())(r.t)
	r.website(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/keys" {
			_, _ = w.Write(keys)
		} else {
			fmt.Fprintf(w, `{"issuer": "https://%s", "jwks_uri": "https://%[1]s/keys"}`, req.Host)
		}
	}), github, gitlab, "agent.buildkite.com")
	r.serve()
	admin := r.inAcme()
	r.means("https://hob.example.com", r.host.URL)
	sign := func(issuer string, claims jwt.MapClaims) string {
		claims["iss"], claims["sub"], claims["aud"], claims["exp"] = "https://"+issuer, "a-job", r.host.Client.Audience("acme"), time.Now().Add(time.Hour).Unix()
		return must(key.SignJWT(claims))(r.t)
	}
	job := func(rule string, variables ...string) {
		r.before("hob login --ci")
		r.unset("HOB_TOKEN")
		r.set(variables...)
		r.prints("hob login --ci", "The rule "+rule+" admits")
	}

	ofActions := sign(github, jwt.MapClaims{"repository": "acme/web"})
	actions := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"value": ofActions})
	}))
	defer actions.Close()
	r.prints("--github", "--audience hob://")
	job("tests", "ACTIONS_ID_TOKEN_REQUEST_URL="+actions.URL, "ACTIONS_ID_TOKEN_REQUEST_TOKEN=of-the-runner", "SPRITE=ci-7-1")
	r.prints("uname", "Linux ci-7-1")
	r.through("hob logout")

	r.set("HOB_TOKEN=" + admin)
	r.sh(`hob create web; hob exec -s web -- sh -c 'echo "#!/bin/echo deployed" >deploy; chmod +x deploy'`)
	r.prints("--gitlab", "in HOB_OIDC_TOKEN")
	job("deploy", "HOB_OIDC_TOKEN="+sign(gitlab, jwt.MapClaims{"project_path": "acme/web", "ref_path": "refs/heads/main"}))
	r.prints("./deploy", "deployed")
}

func (r *reader) dashboard() {
	r.serve("demo")
	// In place of a browser: trade the link's code for a session, as the page does.
	r.program("browser", `code=${1#*#code=}; curl -fsS -d "{\"code\": \"${code%&*}\"}" "${1%/dashboard/*}/v1/dashboard/sessions" >>~/sessions`)
	r.set("BROWSER=browser")
	r.prints("--no-open", r.host.URL+"/dashboard/#code=")
	eventually(r.t, "both links have signed in", func() bool { return strings.Count(r.sh("cat ~/sessions"), `"session"`) == 2 })
}

func (r *reader) monitoring() {
	r.serve()
	said := strings.Fields(r.through("token create"))
	contains(r.t, "a scrape", r.host.api(r.t, apiRequest{route: "GET /metrics", token: said[len(said)-1]}).body, "hob_build_info")
}

func (r *reader) mcp() {
	r.serve()
	// In place of Claude Code: start the server that is being added, with its variable, and ask it for a sprite.
	r.program("claude", `[ "$1 $2 $4 $6" = 'mcp add --env --' ] || exit 2
		coproc env "$5" "${@:7}"
		ask() { echo "{\"jsonrpc\":\"2.0\",\"id\":$1,\"method\":\"$2\",\"params\":$3}" >&"${COPROC[1]}"; head -n1 <&"${COPROC[0]}"; }
		ask 1 initialize '{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}' >/dev/null
		ask 2 tools/call '{"name":"create_sprite","arguments":{"name":"other"}}'`)
	r.prints("claude mcp add", `start with \"agent-\"`)
	r.ok("token", "revoke", cliJSON[[]client.Token](r.cliUser, "token", "list")[0].ID)

	registered := r.host.api(r.t, apiRequest{route: "POST /mcp/register", body: `{"client_name":"Codex","redirect_uris":["http://127.0.0.1:9/"]}`})
	id, verifier := apiJSON[map[string]any](r.t, registered, http.StatusCreated)["client_id"].(string), strings.Repeat("v", 43)
	sum := sha256.Sum256([]byte(verifier))
	query := url.Values{"client_id": {id}, "response_type": {"code"}, "code_challenge_method": {"S256"}, "code_challenge": {base64.RawURLEncoding.EncodeToString(sum[:])}}
	back := r.sh(fmt.Sprintf(`curl -fsS -w '%%{redirect_url}' -o /dev/null -d 'answer=allow&access=write&prefix=mcp-&max_sprites=5&token=%s' '%s/mcp/authorize?%s'`,
		rig.Token, r.host.URL, query.Encode()))
	form := url.Values{"grant_type": {"authorization_code"}, "client_id": {id}, "code": must(url.Parse(back))(r.t).Query()["code"], "code_verifier": {verifier}}
	r.sh(fmt.Sprintf("curl -fsS -d '%s' %s/mcp/token", form.Encode(), r.host.URL))
	signIn := cliJSON[[]client.Token](r.cliUser, "token", "list")[0]
	eventually(r.t, "it is old enough to have an age", func() bool { return strings.Contains(r.ok("token", "list"), "seconds ago") })
	r.varies(`db75bfe07c6f1848|\b3\b`)
	r.means("mcp-db75bfe07c6f1848", signIn.ID)
}

func (r *reader) quotas() {
	r.serve()
	admin := r.ok("org", "create", "acme")
	r.through("quota set")
	r.set("HOB_TOKEN=" + admin)
	r.prints("quota show", "500 GiB")
}

func (r *reader) signIn() {
	idp := ssotest.Start(r.t)
	r.route("idp.test:80=" + idp.Server.Addr)
	idp.Server.Addr, idp.ClientID = "idp.test", "hob"
	r.serve()
	r.inAcme()
	r.write("client-secret.txt", idp.ClientSecret+"\n", 0o600)
	r.means("https://login.example.com", idp.Issuer())
	r.means("https://hob.example.com", r.host.URL)
	r.prints("sso show", "/.hob/sso/acme")
	r.through("sso set")
	r.unset("HOB_TOKEN")
	login := r.open("--sso")
	page := r.browse(idp.Answer(login.expect(`(http://idp\S+)\n`), ssotest.Person{Subject: "1", Email: "ada@example.com"}).String())
	r.browse(nextLink(r.t, page).String())
	login.exits(0)
	contains(r.t, "whoami", r.ok("whoami"), "ada@example.com")
}

func (r *reader) teams() {
	r.serve()
	r.means("https://hob.example.com", r.host.URL)
	r.prints("hob whoami", "acme")
}

func (r *reader) tokens() {
	r.serve("web")
	r.prints("token list", "monitor")
	r.means("ID", cliJSON[[]client.Token](r.cliUser, "token", "list")[0].ID)
}
