package sprites

import (
	"github.com/hob/hob/internal/audit"
	"github.com/hob/hob/internal/connector"
)

// auditRows has a row for each route. WS stands for a GET that asks for a WebSocket.
var auditRows = withSignIns(audit.Routes{
	"POST /v1/tokens":                     "token.create target=id name member prefix sprite=sprite label max_sprites read_only expires",
	"DELETE /v1/tokens/{id}":              "token.revoke",
	"POST /v1/organizations":              "org.create target=name",
	"DELETE /v1/organizations/{org}":      "org.delete",
	"POST /v1/organizations/{org}/tokens": "token.create target=id name member prefix sprite=sprite label max_sprites read_only expires",
	"PUT /v1/organizations/{org}/quota":   "quota.set max_sprites max_storage_bytes",
	"POST /v1/members":                    "member.add target=id email role",
	"PUT /v1/members/{id}":                "member.update email role",
	"DELETE /v1/members/{id}":             "member.remove member.email",
	"POST /v1/ssh/keys":                   "ssh_key.add target=id name fingerprint sprite=sprite prefix",
	"DELETE /v1/ssh/keys/{id}":            "ssh_key.remove",
	"POST /v1/trust/rules":                "trust.add target=id name issuer",
	"DELETE /v1/trust/rules/{rule}":       "trust.remove",
	"POST /v1/trust/exchange":             "trust.exchange",
	"POST /v1/dashboard/codes":            "dashboard.sign_in",
	"POST /v1/dashboard/sessions":         audit.Read,
	"GET /v1/ssh/tunnel":                  audit.Itself,

	"POST /v1/sprites":                 "sprite.create sprite=name target=id url_settings.auth",
	"PUT /v1/sprites/{name}":           "sprite.update url_settings.auth protected",
	"DELETE /v1/sprites/{name}":        "sprite.delete ?purge",
	"POST /v1/sprites/{name}/restart":  "sprite.restart",
	"POST /v1/sprites/{name}/sleep":    "sprite.sleep cold",
	"POST /v1/sprites/{name}/keep":     "sprite.keep",
	"POST /v1/sprites/{name}/upgrade":  "sprite.upgrade",
	"PUT /v1/sprites/{name}/owner":     "sprite.set_owner target=member",
	"POST /v1/sprites/{name}/fork":     "sprite.fork target=names checkpoint",
	"GET /v1/sprites/{name}/export":    "sprite.export",
	"POST /v1/import":                  "sprite.import sprite=?name sprite=name",
	"DELETE /v1/deleted/{name}":        "sprite.purge target=?id",
	"POST /v1/deleted/{name}/undelete": "sprite.undelete as",

	"WS /v1/sprites/{name}/exec":             "exec.start",
	"POST /v1/sprites/{name}/exec":           "exec.start",
	"GET /v1/sprites/{name}/exec/{id}":       "exec.attach",
	"POST /v1/sprites/{name}/exec/{id}/kill": "exec.kill",
	"GET /v1/sprites/{name}/exec/{id}/logs":  "exec.logs",
	"GET /v1/sprites/{name}/proxy":           "port.connect",
	"GET /v1/sprites/{name}/ports/watch":     "port.watch",

	"GET /v1/sprites/{name}/fs/read":      "file.read target=?path ?workingDir",
	"PUT /v1/sprites/{name}/fs/write":     "file.write target=?path ?workingDir",
	"GET /v1/sprites/{name}/fs/list":      "file.list target=?path ?workingDir",
	"GET /v1/sprites/{name}/fs/stat":      "file.stat target=?path ?workingDir",
	"POST /v1/sprites/{name}/fs/mkdir":    "file.mkdir target=path workingDir",
	"POST /v1/sprites/{name}/fs/symlink":  "file.symlink target=path target workingDir",
	"DELETE /v1/sprites/{name}/fs/delete": "file.delete target=?path target=path ?workingDir workingDir ?recursive recursive",
	"POST /v1/sprites/{name}/fs/rename":   "file.rename target=source dest workingDir",
	"POST /v1/sprites/{name}/fs/copy":     "file.copy target=source dest workingDir",
	"POST /v1/sprites/{name}/fs/chmod":    "file.chmod target=path mode workingDir",
	"POST /v1/sprites/{name}/fs/chown":    "file.chown target=path uid gid workingDir",
	"GET /v1/sprites/{name}/fs/watch":     "file.watch",

	"POST /v1/sprites/{name}/checkpoint":                    "checkpoint.create",
	"DELETE /v1/sprites/{name}/checkpoints/{id}":            "checkpoint.delete ?purge",
	"POST /v1/sprites/{name}/checkpoints/{id}/restore":      "checkpoint.restore",
	"POST /v1/sprites/{name}/checkpoints/{id}/restore-path": "checkpoint.restore_path ?path",
	"GET /v1/sprites/{name}/checkpoints/{id}/diff":          "checkpoint.diff ?to ?path",
	"POST /v1/sprites/{name}/checkpoints/{id}/undelete":     "checkpoint.undelete",
	"POST /v1/sprites/{name}/reset-checkpoints":             "checkpoint.reset",

	"PUT /v1/sprites/{name}/services/{service}":          "service.set",
	"DELETE /v1/sprites/{name}/services/{service}":       "service.delete",
	"POST /v1/sprites/{name}/services/{service}":         "service.signal name signal",
	"POST /v1/sprites/{name}/services/{service}/start":   "service.start",
	"POST /v1/sprites/{name}/services/{service}/restart": "service.restart",
	"POST /v1/sprites/{name}/services/{service}/stop":    "service.stop",
	"GET /v1/sprites/{name}/services/{service}/logs":     "service.logs",
	"PUT /v1/sprites/{name}/hooks/{hook}":                "hook.set",
	"DELETE /v1/sprites/{name}/hooks/{hook}":             "hook.delete",
	"GET /v1/sprites/{name}/hooks/{hook}/logs":           "hook.logs",

	"POST /v1/sprites/{name}/schedules":                "schedule.add target=name cron",
	"DELETE /v1/sprites/{name}/schedules":              "schedule.delete",
	"DELETE /v1/sprites/{name}/schedules/{schedule}":   "schedule.delete",
	"POST /v1/sprites/{name}/schedules/{schedule}/run": "schedule.run",

	"POST /v1/sprites/{name}/policy/privileges":   "privileges.set",
	"DELETE /v1/sprites/{name}/policy/privileges": "privileges.reset",
	"POST /v1/sprites/{name}/policy/resources":    "resources.set",
	"DELETE /v1/sprites/{name}/policy/resources":  "resources.reset",
	"POST /v1/sprites/{name}/policy/network":      "network.set",
	"PATCH /v1/sprites/{name}/policy/network":     "network.update",
	"DELETE /v1/sprites/{name}/policy/network":    "network.reset",

	"POST /v1/sprites/{name}/url":             "url.open port",
	"POST /v1/sprites/{name}/url/links":       "url.share port expires_at",
	"DELETE /v1/sprites/{name}/url/links":     "url.unshare",
	"PUT /v1/sprites/{name}/domains/{domain}": "domain.set port",
	"DELETE /v1/domains/{domain}":             "domain.remove",
	"POST /v1/grants":                         "grant.add target=id",
	"POST /v1/forwards":                       "forward.add target=id",
	"DELETE /v1/grants/{id}":                  "grant.revoke",

	"POST /v1/oauth/connections/api_key":    "connector.add target=connection.id provider connection.name",
	"POST /v1/oauth/connections/custom_api": "connector.add target=connection.id connection.name",
	"POST /v1/oauth/connections/provision":  "connector.add",
	"PUT /v1/oauth/connections/{id}":        "connector.update connection.name",
	"PATCH /v1/oauth/connections/{id}":      "connector.update connection.name",
	"DELETE /v1/oauth/connections/{id}":     "connector.delete",
	"PUT /v1/oauth/connections/{id}/owner":  "connector.set_owner member",

	"POST /v1/approvals/{id}/allow":        "approval.allow",
	"POST /v1/approvals/{id}/deny":         "approval.deny",
	"PUT /v1/approval-settings":            "approval.configure",
	"PUT /v1/approval-settings/webhook":    "approval.set_webhook",
	"DELETE /v1/approval-settings/webhook": "approval.remove_webhook",

	"POST /v1/webhooks":             "webhook.add target=id prefix",
	"DELETE /v1/webhooks/{id}":      "webhook.remove",
	"POST /v1/webhooks/{id}/rotate": "webhook.rotate overlap_seconds",
	"POST /v1/webhooks/{id}/test":   "webhook.test",

	"PUT /v1/images/named/{image...}":    "image.update shared",
	"DELETE /v1/images/named/{image...}": "image.delete",
	"PUT /v1/images/default":             "image.set_default target=name",
	"POST /v1/images/ensure":             "image.ensure",
	"POST /v1/images/save":               "image.save sprite=sprite target=name shared",
	"GET /v1/images/export":              "image.export target=?name",
	"POST /v1/images/pull":               "image.pull",
	"POST /v1/images/import":             "image.import target=?name ?shared",
	"POST /v1/images/build":              "image.build target=name shared",
	"DELETE /v1/images/cache":            "image.prune",

	"POST /v1/volumes":                           "volume.create target=name from",
	"PUT /v1/volumes/{volume}":                   "volume.grow size_gb",
	"DELETE /v1/volumes/{volume}":                "volume.delete ?purge",
	"DELETE /v1/deleted-volumes/{volume}":        "volume.purge",
	"POST /v1/deleted-volumes/{volume}/undelete": "volume.undelete",
	"PUT /v1/sprites/{name}/volumes/{volume}":    "volume.attach path read_only",
	"DELETE /v1/sprites/{name}/volumes/{volume}": "volume.detach",
	"POST /v1/sprites/{name}/buckets":            "bucket.mount target=path connector read_only",
	"DELETE /v1/sprites/{name}/buckets":          "bucket.unmount target=?path",

	"PUT /v1/sso":               "sso.set issuer client_id domains lifetime_seconds",
	"DELETE /v1/sso":            "sso.remove",
	"DELETE /v1/sso/links/{id}": "sso.unlink",
	"POST /v1/sso/login":        audit.Itself,
	"POST /v1/sso/token":        audit.Itself,

	"POST /v1/admin/gc":         "admin.gc",
	"POST /v1/admin/fsck":       "admin.fsck",
	"POST /v1/admin/backup":     "admin.backup",
	"POST /v1/admin/drain":      "admin.drain",
	"DELETE /v1/admin/drain":    "admin.undrain",
	"POST /v1/admin/rotate-key": "admin.rotate_key",
}.WithReads(
	"GET /v1/trust/rules", "GET /v1/usage", "GET /v1/usage/{sprite}", "GET /v1/usage/filters/sprites", "GET /v1/organizations/{org}/quota",
	"GET /v1/sso", "GET /v1/info", "GET /v1/whoami", "GET /v1/audit", "GET /v1/tokens", "GET /v1/organizations", "GET /v1/organizations/{org}",
	"GET /v1/members", "GET /v1/members/{id}", "GET /v1/ssh", "GET /v1/ssh/keys", "GET /v1/sprites", "GET /v1/deleted",
	"GET /v1/sprites/{name}", "GET /v1/sprites/{name}/check", "GET /v1/sprites/{name}/usage", "GET /v1/sprites/{name}/exec",
	"GET /v1/sprites/{name}/services", "GET /v1/sprites/{name}/services/{service}", "GET /v1/sprites/{name}/hooks",
	"GET /v1/sprites/{name}/hooks/{hook}", "GET /v1/sprites/{name}/checkpoints", "GET /v1/sprites/{name}/checkpoints/{id}",
	"GET /v1/sprites/{name}/schedules", "GET /v1/sprites/{name}/schedules/{schedule}", "GET /v1/sprites/{name}/policy/privileges",
	"GET /v1/sprites/{name}/policy/resources", "GET /v1/sprites/{name}/policy/network", "GET /v1/sprites/{name}/egress",
	"GET /v1/sprites/{name}/egress/suggest", "GET /v1/sprites/{name}/buckets", "GET /v1/domains", "GET /v1/grants",
	"GET /v1/oauth/connections", "GET /v1/oauth/connections/{id}", "GET /v1/oauth/providers", "GET /v1/approvals",
	"GET /v1/approvals/{id}", "GET /v1/approval-settings", "GET /v1/images", "GET /v1/images/named/{image...}", "GET /v1/images/default",
	"GET /v1/volumes", "GET /v1/volumes/{volume}", "GET /v1/deleted-volumes", "GET /v1/admin/usage", "GET /v1/admin/nodes",
	"GET /v1/webhooks", "GET /v1/webhooks/{id}", "GET /v1/sprites/{name}/stats",
	"GET /metrics", "GET /v1/openapi.json",
))

func withSignIns(rows audit.Routes) audit.Routes {
	for _, p := range connector.Providers() {
		at := " /v1/oauth/" + p.ID
		rows["GET"+at+"/authorize"], rows["POST"+at+"/authorize"], rows["POST"+at+"/device"] = "connector.authorize", "connector.authorize", "connector.authorize"
		rows["POST"+at+"/callback"] = "connector.add target=connection.id connection.provider connection.name"
		rows["POST"+at+"/device/poll"] = "connector.poll target=connection.id connection.provider connection.name"
		rows["GET"+at+"/app"], rows["PUT"+at+"/app"], rows["DELETE"+at+"/app"] = audit.Read, "connector.set_app", "connector.remove_app"
	}
	return rows
}

// selfAuditRows are for what a sprite asks from inside.
var selfAuditRows = audit.Routes{
	"POST /v1/tasks":          "task.set target=name",
	"PUT /v1/tasks":           "task.set target=name",
	"PUT /v1/tasks/{task}":    "task.set",
	"DELETE /v1/tasks/{task}": "task.delete",

	"PUT /v1/services/{service}":          "service.set",
	"DELETE /v1/services/{service}":       "service.delete",
	"POST /v1/services/{service}":         "service.signal name signal",
	"POST /v1/services/{service}/start":   "service.start",
	"POST /v1/services/{service}/restart": "service.restart",
	"POST /v1/services/{service}/stop":    "service.stop",
	"PUT /v1/hooks/{hook}":                "hook.set",
	"DELETE /v1/hooks/{hook}":             "hook.delete",

	"POST /v1/checkpoint":               "checkpoint.create",
	"DELETE /v1/checkpoints/{id}":       "checkpoint.delete",
	"POST /v1/checkpoints/{id}/restore": "checkpoint.restore",
}.WithReads(
	"GET /info", "GET /policy/network", "GET /v1/gateway/list", "GET /v1/gateway/find", "GET /v1/gateway/connections/{id}",
	"GET /v1/environment", "GET /v1/tasks", "GET /v1/tasks/{task}", "GET /v1/services", "GET /v1/services/{service}",
	"GET /v1/services/{service}/logs", "GET /v1/hooks", "GET /v1/hooks/{hook}", "GET /v1/hooks/{hook}/logs", "GET /v1/checkpoints",
	"GET /v1/checkpoints/{id}",
)
