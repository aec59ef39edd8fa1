package e2e

import "github.com/hob/hob/internal/grants"

// In toolAccess the route is a tool's name, and 403 is any error.
var toolAccess = []accessRow{
	{anyToken, "list_sprites", `{}`, 200},
	{readers, "get_sprite_info", `{"sprite":"$SPRITE"}`, 200},
	{makers + once, "create_sprite", `{"name":"acme-tool"}`, 200},
	{copiers + once, "fork", `{"sprite":"$SPRITE","names":["acme-tool-fork"],"checkpoint":"v1"}`, 200},
	{copiers + once, "destroy_sprite", `{"name":"acme-doomed"}`, 200},
	{users, "exec", `{"sprite":"$SPRITE","cmd":"true"}`, 200},
	{readers, "exec_list", `{"sprite":"$SPRITE"}`, 200},
	{readers, "exec_logs", `{"sprite":"$SPRITE","session_id":"$OTHER_SESSION"}`, 200},
	{users + once, "exec_kill", `{"sprite":"$SPRITE","session_id":"$OTHER_SESSION"}`, 200},
	{users + once, "run_code", `{"sprite":"$SPRITE","code":"1"}`, 403},
	{readers, "file_read", `{"sprite":"$SPRITE","path":"file"}`, 200},
	{readers, "file_list", `{"sprite":"$SPRITE"}`, 200},
	{users, "file_write", `{"sprite":"$SPRITE","path":"file","content":"text"}`, 200},
	{users, "file_copy", `{"sprite":"$SPRITE","source":"file","dest":"copy"}`, 200},
	{users, "file_rename", `{"sprite":"$SPRITE","source":"copy","dest":"moved"}`, 200},
	{users, "file_delete", `{"sprite":"$SPRITE","path":"moved"}`, 200},
	{readers, "service_list", `{"sprite":"$SPRITE"}`, 200},
	{readers, "service_get", `{"sprite":"$SPRITE","service_name":"idle"}`, 200},
	{readers, "service_logs", `{"sprite":"$SPRITE","service_name":"idle"}`, 200},
	{users + once, "service_create", `{"sprite":"$SPRITE","service_name":"tool","cmd":"sleep","args":["900"],"wait_seconds":0}`, 200},
	{users + once, "service_stop", `{"sprite":"$SPRITE","service_name":"idle"}`, 200},
	{users + once, "service_start", `{"sprite":"$SPRITE","service_name":"idle","wait_seconds":0}`, 200},
	{users + once, "checkpoint_create", `{"sprite":"$SPRITE"}`, 200},
	{readers, "checkpoint_list", `{"sprite":"$SPRITE"}`, 200},
	{readers, "checkpoint_get", `{"sprite":"$SPRITE","checkpoint_id":"v1"}`, 200},
	{users, "checkpoint_restore", `{"sprite":"$SPRITE","checkpoint_id":"absent"}`, 403},
	{readers, "diff", `{"sprite":"$SPRITE","from":"absent"}`, 403},
	{readers, "policy_network_get", `{"sprite":"$SPRITE"}`, 200},
	{users, "policy_network_update", `{"sprite":"$SPRITE","rules":[{"domain":"*","action":"deny"}]}`, 200},
}

// signInAccess has routes that take no bearer token. Every caller's sign-in came by them, and is tried on toolAccess.
var signInAccess = []accessRow{
	{anyToken, "POST /mcp", `{"jsonrpc":"2.0","id":1,"method":"ping"}`, 200},
	{everybody, "GET /.well-known/oauth-protected-resource", "", 200},
	{everybody, "GET /.well-known/oauth-protected-resource/mcp", "", 200},
	{everybody, "GET /.well-known/oauth-authorization-server", "", 200},
	{everybody, "POST /mcp/register", accessClient, 201},
	{everybody, "GET /mcp/authorize?$CONSENT", "", 200},
	{anyToken, "POST /mcp/authorize?$CONSENT", "answer=allow&access=write&prefix=$OWN_PREFIX&max_sprites=&token=$OWN_TOKEN", 303},
	{everybody, "POST /mcp/token", "grant_type=refresh_token&client_id=$CLIENT&refresh_token=$OWN_TOKEN", 400},
	{everybody, "POST /mcp/revoke", "token=$OWN_TOKEN", 200},
}

var publicAccess = []accessRow{
	{everybody, "GET /healthz", "", 200},
	{everybody, "GET " + grants.DiscoveryPath, "", 200},
	{everybody, "GET " + grants.KeysPath, "", 200},
}

// dashboardAccess has files that are the same for everyone, and routes that take no token.
var dashboardAccess = []accessRow{
	{everybody, "GET /dashboard/{file...=app.js}", "", 200},
	{everybody, "POST /dashboard/sso?org=none", "", 404},
	{everybody, "GET /dashboard/sso?sso=$OWN_TOKEN", "", 403},
}

var urlAccess = []accessRow{
	{users, "GET /", "", 200},
	{users, "GET /.hob/link?key=$OWN_LINK", "", 200},
	{everybody, "GET /.hob/sign-in", "", 303},
	{everybody, "GET /.hob/sign-out", "", 303},
	{operatorOnly, "GET /.hob/enter?ticket=$OWN_TOKEN", "", 403}, // no token is a ticket; browserAccess comes by a real one
}

// browserAccess is a visit by a browser that has signed in with the token.
var browserAccess = []accessRow{{users, "GET /", "", 200}}

// sshAccess is a login with a key that the token registered.
var sshAccess = []accessRow{{users, "$SPRITE", "", 200}}

// insideAccess has the routes of a guest's own socket, which takes no token and can name no other sprite.
var insideAccess = []accessRow{
	{route: "GET /info", status: 200},
	{route: "GET /policy/network", status: 200},
	{route: "GET /v1/environment", status: 200},
	{route: "GET /v1/gateway/list", status: 200},
	{route: "GET /v1/gateway/find?query=api", status: 200},
	{route: "GET /v1/gateway/connections/{id=acme-api}", status: 200},
	{route: "POST /v1/tasks", body: `{"name":"task","expire":"1m"}`, status: 201},
	{route: "PUT /v1/tasks", body: `{"name":"task","expire":"1m"}`, status: 200},
	{route: "PUT /v1/tasks/{task=task}", body: `{"expire":"1m"}`, status: 200},
	{route: "GET /v1/tasks", status: 200},
	{route: "GET /v1/tasks/{task=task}", status: 200},
	{route: "DELETE /v1/tasks/{task=task}", status: 204},
	{route: "PUT /v1/services/{service=inner}?duration=0s", body: `{"cmd":"sleep","args":["900"]}`, status: 200},
	{route: "GET /v1/services", status: 200},
	{route: "GET /v1/services/{service=inner}", status: 200},
	{route: "GET /v1/services/{service=inner}/logs?duration=0s", status: 200},
	{route: "POST /v1/services/{service=signal}", body: `{"name":"inner","signal":"CONT"}`, status: 204},
	{route: "POST /v1/services/{service=inner}/start?duration=0s", status: 200},
	{route: "POST /v1/services/{service=inner}/restart?duration=0s", status: 200},
	{route: "POST /v1/services/{service=inner}/stop", status: 200},
	{route: "DELETE /v1/services/{service=inner}", status: 204},
	{route: "PUT /v1/hooks/{hook=inner}", body: `{"cmd":"true"}`, status: 200},
	{route: "GET /v1/hooks", status: 200},
	{route: "GET /v1/hooks/{hook=inner}", status: 200},
	{route: "GET /v1/hooks/{hook=inner}/logs", status: 200},
	{route: "DELETE /v1/hooks/{hook=inner}", status: 204},
	{route: "POST /v1/checkpoint", status: 200},
	{route: "GET /v1/checkpoints", status: 200},
	{route: "GET /v1/checkpoints/{id=v1}", status: 200},
	{route: "DELETE /v1/checkpoints/{id=v1}", status: 403}, // a person made it
	{route: "POST /v1/checkpoints/{id=absent}/restore", status: 404},
}
