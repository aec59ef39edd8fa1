package e2e

import (
	"slices"
	"strings"

	"github.com/hob/hob/internal/connector"
)

// accessRow is one route, and a request for it about things that exist.
type accessRow struct {
	who string // the letters of the accessCallers that are let in, beside the operator
	// route is the door's pattern, with the value of each wildcard after a =, and any query. S stands for the sprite's
	// path, B for the sandbox's, and WS for a GET that asks for a WebSocket. $NAME is one of accessWorld's values.
	route, body string
	// status is what the operator gets. A request that would leave the machine, or take long, is one that fails once it has
	// been let in.
	status int
}

const (
	everybody    = "-" + anyToken
	anyToken     = "OMIJXCRPpSsLlUA"
	readers      = "MIJXCRPSLA"    // of the sprite
	users        = "MIJXCPSL"      // of the sprite
	copiers      = "MIJXCPL"       // of the sprite
	makers       = "OMIJXCPLlU"    // of a name with the prefix
	anyMaker     = "OMIJXCPpLlU"   // of a name that hob chooses
	anyWriter    = "OMIJXCPpSsLlU" // of its own
	assetReaders = "MIJXCRP"       // of a volume, image, template or secret with the prefix
	keepers      = "MIJXCP"        // of those
	anyKeeper    = "OMIJXCPp"      // of its own
	orgReaders   = "MIJXCR"        // of what the whole organization has
	orgWriters   = "MIJXC"         // of that
	orgOwners    = "XC"            // of what a plain member may not change
	ownOrg       = "O"             // which acts on its own, where the request names nothing of this one's
	operatorOnly = ""

	// once spares the others who are let in a request that is slow, or cannot be repeated.
	once = "!"
	// registrar is the one token that can go on with a template's build, and so takes the operator's part.
	registrar = "P=" + once
)

var apiAccess = slices.Concat([]accessRow{
	{anyToken, "GET /v1/info", "", 200},
	{anyToken, "GET /v1/openapi.json", "", 200},
	{"XCR", "GET /metrics", "", 200},
	{"OMI", "POST /v1/tokens", `{"name":"more"}`, 201},
	{"OMI", "GET /v1/tokens", "", 200},
	{operatorOnly, "DELETE /v1/tokens/{id=$TOKEN}", "", 204},
	{operatorOnly, "POST /v1/organizations", `{"name":"third"}`, 201},
	{anyToken, "GET /v1/organizations", "", 200},
	{operatorOnly, "POST /v1/organizations/{org=default}/tokens", `{"name":"more"}`, 201},
	{strings.TrimPrefix(anyToken, ownOrg), "GET /v1/organizations/{org=default}", "", 200},
	{strings.TrimPrefix(anyToken, ownOrg), "GET /v1/organizations/{org=default}/quota", "", 200},
	{operatorOnly, "PUT /v1/organizations/{org=default}/quota", `{"max_sprites":0}`, 200},
	{operatorOnly, "DELETE /v1/organizations/{org=third}", "", 204},
	{anyToken, "GET /v1/whoami", "", 200},
	{ownOrg, "POST /v1/trust/rules", `{"name":"no-issuer"}`, 400},
	{ownOrg, "GET /v1/trust/rules", "", 200},
	{ownOrg, "GET /v1/audit?action=sandbox&outcome=ok", "", 200}, // its failures name what it asked for
	{operatorOnly, "GET /v1/audit?limit=1&org=default", "", 200},
	{operatorOnly, "DELETE /v1/trust/rules/{rule=none}", "", 404},
	{"J", "POST /v1/trust/exchange", "", 403}, // it takes only a job's OIDC token
	{ownOrg, "POST /v1/members", `{"email":"more@example.com"}`, 201},
	{orgReaders + ownOrg, "GET /v1/members", "", 200},
	{orgReaders, "GET /v1/members/{id=$MEMBER}", "", 200},
	{operatorOnly, "PUT /v1/members/{id=$MEMBER}", `{"name":"Name"}`, 200},
	{ownOrg, "GET /v1/sso", "", 200},
	{operatorOnly, "GET /v1/sso?org=default", "", 200},
	{ownOrg, "PUT /v1/sso", `{"issuer":"none"}`, 400},
	{operatorOnly, "DELETE /v1/sso/links/{id=$MEMBER}", "", 204},
	{everybody, "POST /v1/sso/login", `{"port":1}`, 400},
	{everybody, "POST /v1/sso/token", `{"code":"$OWN_TOKEN"}`, 403},
	{operatorOnly, "DELETE /v1/members/{id=$MEMBER}", "", 200},
	{operatorOnly, "PUT S/owner", `{"member":""}`, 200},
	{operatorOnly, "PUT /v1/oauth/connections/{id=acme-api}/owner", `{"member":""}`, 200},

	{makers + once, "POST /v1/sprites", `{"name":"acme-new"}`, 201},
	{anyToken, "GET /v1/sprites?max_results=1", "", 200},
	{anyToken, "GET /v1/sprites", "", 200},
	{readers, "GET S", "", 200},
	{users, "PUT S", `{"keep_checkpoints":50}`, 200},
	{readers, "GET S/check", "", 200},
	{readers, "GET S/stats", "", 200},
	{anyToken, "GET /v1/sprites?awake=true", "", 200},
	{anyToken, "POST /v1/dashboard/codes", "", 201},
	{everybody, "POST /v1/dashboard/sessions", `{"code":"$OWN_TOKEN"}`, 401},
	{readers, "GET S/usage", "", 200},
	{anyToken, "GET /v1/usage?start=2026-01-01&group_by=sprite", "", 200},
	{anyToken, "GET /v1/usage/filters/sprites?start=2026-01-01", "", 200},
	{readers, "GET /v1/usage/{sprite=$SPRITE}?start=2026-01-01", "", 200},

	{readers, "GET S/exec", "", 200},
	{users, "WS S/exec?cmd=true", "", 101},
	{users, "WS S/exec?id=$SESSION", "", 101},
	{users, "POST S/exec?cmd=true", "", 200},
	{users, "WS S/exec/{id=$SESSION}", "", 101},
	{readers, "GET S/exec/{id=$SESSION}/logs", "", 200},
	{users, "POST S/exec/{id=$SESSION}/kill?signal=KILL", "", 200},
	{users, "WS S/proxy", "", 101},
	{readers, "WS S/ports/watch", "", 101},

	{readers, "GET S/fs/read?path=file", "", 200},
	{users, "PUT S/fs/write?path=file", "text", 200},
	{readers, "GET S/fs/list?path=.", "", 200},
	{readers, "GET S/fs/stat?path=file", "", 200},
	{users, "POST S/fs/mkdir", `{"path":"folder"}`, 200},
	{users, "POST S/fs/symlink", `{"path":"link","target":"file"}`, 200},
	{users, "POST S/fs/copy", `{"source":"file","dest":"copy"}`, 200},
	{users, "POST S/fs/rename", `{"source":"copy","dest":"moved"}`, 200},
	{users, "POST S/fs/chmod", `{"path":"file","mode":"644"}`, 200},
	{users, "POST S/fs/chown", `{"path":"moved","uid":0,"asRoot":true}`, 200},
	{users, "DELETE S/fs/delete", `{"path":"moved"}`, 200},
	{readers, "WS S/fs/watch", "", 101},

	{readers, "GET S/services", "", 200},
	{readers, "GET S/services/{service=idle}", "", 200},
	{readers, "GET S/services/{service=idle}/logs?duration=0s", "", 200},
	{users, "POST S/services/{service=signal}", `{"name":"idle","signal":"CONT"}`, 204},
	{users, "POST S/services/{service=idle}/start?duration=0s", "", 200},
	{users + once, "POST S/services/{service=idle}/restart?duration=0s", "", 200},
	{users, "POST S/services/{service=idle}/stop", "", 200},
	{users + once, "PUT S/services/{service=idle}?duration=0s", `{"cmd":"sleep","args":["901"]}`, 200},
	{users, "DELETE S/services/{service=idle}", "", 204},

	{readers, "GET S/hooks", "", 200},
	{readers, "GET S/hooks/{hook=hook}", "", 200},
	{readers, "GET S/hooks/{hook=hook}/logs", "", 200},
	{users, "PUT S/hooks/{hook=hook}", `{"cmd":"true"}`, 200},
	{users, "DELETE S/hooks/{hook=hook}", "", 204},

	{readers, "GET S/schedules", "", 200},
	{readers, "GET S/schedules/{schedule=yearly}", "", 200},
	{users, "POST S/schedules", `{"cron":"@yearly","command":["true"]}`, 201},
	{users + once, "POST S/schedules/{schedule=yearly}/run", "", 202},
	{users, "DELETE S/schedules/{schedule=yearly}", "", 204},
	{users, "DELETE S/schedules", "", 204},

	{readers, "GET S/policy/privileges", "", 200},
	{users, "POST S/policy/privileges", `{}`, 204},
	{users, "DELETE S/policy/privileges", "", 204},
	{readers, "GET S/policy/resources", "", 200},
	{users, "POST S/policy/resources", `{"memory":{"limit_mb":1024}}`, 204},
	{users, "DELETE S/policy/resources", "", 204},
	{readers, "GET S/policy/network", "", 200},
	{users, "POST S/policy/network", `{"rules":[{"domain":"*","action":"deny"}]}`, 204},
	{users, "PATCH S/policy/network", `{"block_all":true}`, 200},
	{users, "DELETE S/policy/network", "", 204},
	{readers, "GET S/egress", "", 200},
	{readers, "GET S/egress/suggest", "", 200},

	{users + once, "POST S/checkpoint", "", 200},
	{readers, "GET S/checkpoints", "", 200},
	{readers, "GET S/checkpoints/{id=v1}", "", 200},
	{readers + once, "GET S/checkpoints/{id=v1}/diff?to=v1", "", 200},
	{users + once, "POST S/checkpoints/{id=v1}/restore-path?path=file", "", 200},
	{users, "DELETE S/checkpoints/{id=v1}?force=true", "", 204},
	{users, "POST S/checkpoints/{id=v1}/undelete", "", 200},
	{users, "POST S/reset-checkpoints", "", 400},

	{copiers + once, "POST S/fork", `{"names":["acme-fork"],"checkpoint":"v1"}`, 201},
	{users + once, "GET S/export?checkpoints=false", "", 200},
	{anyMaker, "POST /v1/import?name=acme-imported", "no export", 400},
	{anyToken, "GET /v1/deleted", "", 200},
	{copiers, "POST /v1/deleted/{name=acme-gone}/undelete", `{"as":"acme-back"}`, 201},
	{copiers, "DELETE /v1/deleted/{name=acme-lost}", "", 204},

	{users, "POST S/url", `{"port":3000}`, 200},
	{users, "POST S/url/links", "", 201},
	{users, "PUT S/domains/{domain=acme.example.com}", "", 200},
	{anyToken, "GET /v1/domains", "", 200},
	{users, "DELETE /v1/domains/{domain=acme.example.com}", "", 204},

	{anyToken, "GET /v1/images", "", 200},
	{anyToken, "GET /v1/images/default", "", 200},
	{ownOrg, "PUT /v1/images/default", `{"name":"base"}`, 200},
	{assetReaders, "GET /v1/images/named/{image...=@acme-/saved}", "", 200},
	{orgWriters, "PUT /v1/images/named/{image...=@acme-/saved}", `{"shared":false}`, 200},
	{anyMaker, "POST /v1/images/ensure", `{"name":"base"}`, 200},
	{keepers, "POST /v1/images/save", `{"sprite":"$SPRITE","name":"more","checkpoint":"v1"}`, 200},
	{keepers + once, "GET /v1/images/export?name=@acme-/saved", "", 200},
	{anyKeeper, "POST /v1/images/pull", `{"reference":"not a reference"}`, 400},
	{anyKeeper, "POST /v1/images/import?name=imported", "no image", 400},
	{anyKeeper, "POST /v1/images/build", "no context", 400},
	{anyKeeper, "DELETE /v1/images/cache", "", 204},
	{keepers, "DELETE /v1/images/named/{image...=@acme-/saved}", "", 204},

	{keepers + ownOrg + once, "POST /v1/volumes", `{"name":"acme-more","size_gb":1}`, 201},
	{anyToken, "GET /v1/volumes", "", 200},
	{assetReaders, "GET /v1/volumes/{volume=acme-data}", "", 200},
	{keepers, "PUT /v1/volumes/{volume=acme-spare}", `{"size_gb":1}`, 200},
	{keepers, "PUT S/volumes/{volume=acme-data}", "", 200},
	{anyToken, "GET /v1/deleted-volumes", "", 200},
	{keepers, "POST /v1/deleted-volumes/{volume=acme-old}/undelete", "", 201},
	{keepers, "DELETE /v1/deleted-volumes/{volume=acme-older}", "", 204},
	{keepers, "DELETE /v1/volumes/{volume=acme-spare}", "", 204},
	{readers, "GET S/buckets", "", 200},
	{users, "POST S/buckets", `{"connector":"acme-api","path":"/mnt/bucket"}`, 400},
	{users, "DELETE S/buckets?path=/mnt/bucket", "", 404},

	{anyToken, "GET /v1/ssh", "", 200},
	{anyToken, "GET /v1/ssh/keys", "", 200},
	{users, "POST /v1/ssh/keys", `{"public_key":"$PUBLIC_KEY","sprite":"$SPRITE"}`, 201},
	{operatorOnly, "DELETE /v1/ssh/keys/{id=$KEY}", "", 204},
	{everybody, "WS /v1/ssh/tunnel", "", 101},

	{ownOrg, "GET /v1/grants", "", 200},
	{operatorOnly, "POST /v1/grants", `{"to":{"name_prefix":"other-"},"sprite":"$SPRITE"}`, 201},
	{operatorOnly, "POST /v1/forwards", `{}`, 400},
	{operatorOnly, "DELETE /v1/grants/{id=$GRANT}", "", 204},

	{orgReaders + ownOrg, "GET /v1/approvals", "", 200},
	{orgReaders + ownOrg, "GET /v1/approvals/{id=absent}", "", 404},
	{orgWriters + ownOrg, "POST /v1/approvals/{id=absent}/allow", "", 404},
	{orgWriters + ownOrg, "POST /v1/approvals/{id=absent}/deny", "", 404},
	{orgWriters + ownOrg, "GET /v1/approval-settings", "", 200},
	{orgOwners + ownOrg, "PUT /v1/approval-settings", `{"timeout_seconds":90}`, 200},
	{orgOwners + ownOrg, "PUT /v1/approval-settings/webhook", `{"url":"no URL"}`, 400},
	{orgOwners + ownOrg, "DELETE /v1/approval-settings/webhook", "", 204},
	{ownOrg, "POST /v1/webhooks", `{"url":"no URL"}`, 400},
	{ownOrg, "GET /v1/webhooks", "", 200},
	{ownOrg, "GET /v1/webhooks/{id=absent}", "", 404},
	{ownOrg, "DELETE /v1/webhooks/{id=absent}", "", 404},
	{ownOrg, "POST /v1/webhooks/{id=absent}/rotate", "", 404},
	{ownOrg, "POST /v1/webhooks/{id=absent}/test", "", 404},

	{orgReaders + ownOrg, "GET /v1/oauth/providers", "", 200},
	{orgReaders + ownOrg, "GET /v1/oauth/connections", "", 200},
	{orgReaders, "GET /v1/oauth/connections/{id=acme-api}", "", 200},
	{orgOwners, "PUT /v1/oauth/connections/{id=acme-api}", `{"description":"one"}`, 200},
	{orgOwners, "PATCH /v1/oauth/connections/{id=acme-api}", `{"description":"two"}`, 200},
	{orgOwners, "DELETE /v1/oauth/connections/{id=acme-api}", "", 204},
	{orgWriters + ownOrg, "POST /v1/oauth/connections/custom_api", `{"name":"more","base_api_url":"https://more.invalid","access_token":"a-long-secret"}`, 201},
	{orgWriters + ownOrg, "POST /v1/oauth/connections/api_key", `{`, 400},
	{orgWriters + ownOrg, "POST /v1/oauth/connections/provision", `{}`, 400},

	{operatorOnly, "GET /v1/admin/usage", "", 200},
	{operatorOnly, "GET /v1/admin/nodes", "", 200},
	{operatorOnly, "POST /v1/admin/gc", "", 200},
	{operatorOnly, "POST /v1/admin/drain?node=absent", "", 404},
	{operatorOnly, "DELETE /v1/admin/drain", "", 200},
	{operatorOnly, "POST /v1/admin/fsck?sprite=-", "", 400},
	{operatorOnly, "POST /v1/admin/backup", `{`, 400},
	{operatorOnly, "POST /v1/admin/rotate-key", `{"new_key":"no key"}`, 400},
}, providerAccess())

// providerAccess has bodies that are refused before a provider would be asked.
func providerAccess() (rows []accessRow) {
	for _, p := range connector.Providers() {
		at := " /v1/oauth/" + p.ID + "/"
		for _, route := range []string{"GET" + at + "authorize", "POST" + at + "authorize", "POST" + at + "callback", "POST" + at + "device", "POST" + at + "device/poll"} {
			rows = append(rows, accessRow{orgWriters + ownOrg, route, `{`, 400})
		}
		rows = append(rows,
			accessRow{orgWriters + ownOrg, "GET" + at + "app", "", 404},
			accessRow{orgOwners + ownOrg, "PUT" + at + "app", `{`, 400},
			accessRow{orgOwners + ownOrg, "DELETE" + at + "app", "", 204},
		)
	}
	return rows
}

// lastAPIAccess and lastE2BAccess disturb the sprite, and then end it.
var lastAPIAccess = []accessRow{
	{users, "DELETE S/url/links", "", 204},
	{keepers, "DELETE S/volumes/{volume=acme-data}", "", 204},
	{users, "POST S/checkpoints/{id=absent}/restore", "", 404},
	{users, "POST S/upgrade", "", 204},
	{users + once, "POST S/restart", "", 200},
	{users, "POST S/sleep", "", 204},
}

var lastE2BAccess = []accessRow{
	{users + once, "POST B/pause", `{"memory":false}`, 204},
	{users + once, "POST B/resume", `{"timeout":-1}`, 400},
}

var finalAccess = []accessRow{
	{users, "POST S/keep", "", 200},
	{users, "DELETE B", "", 204},
	{users, "DELETE S", "", 404},
	{ownOrg, "DELETE /v1/sso", "", 204}, // it ends a caller's sign-in
}
