package openapi

import (
	"net/http"
	"slices"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/connector"
)

// These are the bodies that package client has no type for.
type (
	customConnector struct {
		client.ConnectorRequest
		AccessToken string `json:"access_token,omitempty"`
	}
	provisionRequest struct {
		Provider string `json:"provider"`
	}
	devicePending struct {
		Status string `json:"status"`
	}
)

// wildcards describe a path's parameter by the word before it.
var wildcards = map[string]string{
	"sprites": "The sprite's name", "deleted": "The name that the sprite had", "usage": "The sprite's name", "exec": "The session's id",
	"checkpoints": "The checkpoint's id, such as v1", "services": "The service's name", "hooks": "The hook's name", "schedules": "The schedule's name",
	"volumes": "The volume's name", "deleted-volumes": "The name that the volume had", "named": "The image's name, which may hold slashes",
	"domains": "The DNS name", "tokens": "The token's id", "organizations": "The organization's name", "members": "The member's id or email",
	"links": "The member's id or email", "rules": "The rule's id or name", "keys": "The key's id", "grants": "The id of the grant or forward",
	"approvals": "The approval's id", "webhooks": "The webhook's id", "connections": "The connector's id or name", "oauth": "The provider",
}

func pathParameter(after string) (description string, schema object) {
	if schema = (object{"type": "string"}); after == "oauth" {
		var ids []string
		for _, p := range connector.Providers() {
			ids = append(ids, p.ID)
		}
		schema["enum"] = ids
	}
	return wildcards[after], schema
}

func routes() []group {
	return slices.Concat(spriteRoutes(), guestRoutes(), storageRoutes(), outboundRoutes(), accessRoutes(), serverRoutes())
}

func inOrg(op *operation)  { text("org", "Another organization, for the operator")(op) }
func prefix(op *operation) { text("prefix", "Only the names that start so")(op) }
func purge(op *operation)  { flag("purge", "Keep nothing to undelete")(op) }

func spriteRoutes() []group {
	return []group{{"Sprites", "api", []row{
		on("POST /v1/sprites", "createSprite", "Create a sprite, and return it running", takes[client.CreateRequest](), creates[client.Sprite]()),
		on("GET /v1/sprites", "listSprites", "List sprites by name, or with Accept: application/x-ndjson follow their changes",
			prefix, texts("label", "Only the sprites that have all of these"), number("max_results", "The size of a page: 50 by default, and at most 500"),
			flag("awake", "Only those that are running or warm"), text("continuation_token", "The next_continuation_token of the page before"), gives[client.SpriteList](), streams[client.SpriteEvent]()),
		on("GET S", "getSprite", "Describe a sprite without waking it", gives[client.Sprite]()),
		on("PUT S", "updateSprite", "Change a sprite's settings", takes[client.UpdateRequest](), gives[client.Sprite]()),
		on("DELETE S", "deleteSprite", "Destroy a sprite", purge, givesNothing),
		on("POST S/restart", "restartSprite", "Reboot a sprite with its present settings", gives[client.RestartResult]()),
		on("POST S/upgrade", "upgradeSprite", "Move a sprite to the server's present software", givesNothing),
		on("POST S/sleep", "sleepSprite", "Put a sprite to sleep now", takes[client.SleepRequest](), givesNothing),
		on("POST S/keep", "keepSprite", "Remove a sprite's timers and deadline", gives[client.Sprite]()),
		on("GET S/check", "checkSprite", "Check a sprite's health", gives[client.CheckResult]()),
		on("GET S/stats", "getSpriteStats", "Give up to an hour of a sprite's CPU, memory and sync lag", moment("since", "From when"), gives[client.Stats]()),
		on("POST S/fork", "forkSprite", "Make copies of a sprite", takes[client.ForkRequest](), creates[client.ForkResult]()),
		on("GET S/export", "exportSprite", "Export a sprite as one file", flag("checkpoints", "With its checkpoints; true by default"),
			givesRaw(http.StatusOK, bytesType, "The file. A failure midway breaks the reply")),
		on("POST /v1/import", "importSprite", "Make a sprite from an export", text("name", "Its name; by default the one in the file"),
			takesBytes("The export"), creates[client.Sprite]()),
		on("GET /v1/deleted", "listDeletedSprites", "List the sprites that can be undeleted", prefix, gives[client.DeletedList]()),
		on("POST /v1/deleted/{name}/undelete", "undeleteSprite", "Bring back a destroyed sprite", takes[client.UndeleteRequest](), creates[client.Sprite]()),
		on("DELETE /v1/deleted/{name}", "purgeSprite", "Give up a destroyed sprite for good", text("id", "Which one; by default all of that name"), givesNothing),
	}}, {"Policies", "policies", []row{
		on("GET S/policy/resources", "getResourcesPolicy", "Show a sprite's limit on memory", gives[client.ResourcesPolicy]()),
		on("POST S/policy/resources", "setResourcesPolicy", "Replace a sprite's limit on memory", takes[client.ResourcesPolicy](), givesNothing),
		on("DELETE S/policy/resources", "deleteResourcesPolicy", "Remove a sprite's limit on memory", givesNothing),
		on("GET S/policy/privileges", "getPrivilegesPolicy", "Show a sprite's limits on privileges", gives[client.PrivilegesPolicy]()),
		on("POST S/policy/privileges", "setPrivilegesPolicy", "Replace a sprite's limits on privileges", takes[client.PrivilegesPolicy](), givesNothing),
		on("DELETE S/policy/privileges", "deletePrivilegesPolicy", "Remove a sprite's limits on privileges", givesNothing),
	}}, {"Schedules", "schedules", []row{
		on("POST S/schedules", "addSchedule", "Run a command on a schedule", takes[client.ScheduleRequest](), creates[client.Schedule]()),
		on("GET S/schedules", "listSchedules", "List a sprite's schedules", gives[client.ScheduleList]()),
		on("DELETE S/schedules", "deleteSchedules", "Remove all of a sprite's schedules", givesNothing),
		on("GET S/schedules/{schedule}", "getSchedule", "Describe a schedule and its last runs", gives[client.Schedule]()),
		on("DELETE S/schedules/{schedule}", "deleteSchedule", "Remove a schedule", givesNothing),
		on("POST S/schedules/{schedule}/run", "runSchedule", "Run a schedule's command now", givesWith[client.ScheduleRun](http.StatusAccepted)),
	}}, {"URLs", "urls", []row{
		on("POST S/url", "getPortURL", "Give the URL of one of a sprite's ports", takes[client.LinkRequest](), gives[client.Link]()),
		on("POST S/url/links", "shareURL", "Make a link that opens a private URL", takes[client.LinkRequest](), creates[client.Link]()),
		on("DELETE S/url/links", "revokeLinks", "End all of a sprite's links", givesNothing),
		on("PUT S/domains/{domain}", "setDomain", "Point a custom domain at a sprite", inOrg, takes[client.DomainRequest](), gives[client.Domain]()),
		on("GET /v1/domains", "listDomains", "List custom domains", inOrg, gives[client.DomainList]()),
		on("DELETE /v1/domains/{domain}", "deleteDomain", "Remove a custom domain", inOrg, givesNothing),
	}}}
}

func guestRoutes() []group {
	command := all(
		texts("cmd", "The program and its arguments; bash by default"), text("path", "The executable; by default the first cmd"), texts("env", "NAME=VALUE"),
		text("dir", "The working folder"), flag("stdin", "Pass input on; by default as tty"), flag("detachable", "Let it outlive its clients"),
		duration("max_run_after_disconnect", "How long it outlives its last client (0 is for ever)"),
	)
	offset := number("output_offset", "How many bytes of recent output to skip")
	console := socket("Binary messages are a terminal's bytes. Without one they start with 0 for stdin, 1 for stdout, 2 for stderr, 3 for the exit code or 4 for the end of stdin",
		typeOf[client.SessionInfo](), typeOf[client.PortEvent](), typeOf[client.ExitMessage](), typeOf[client.ControlMessage]())
	workingDir := text("workingDir", "Where a relative path starts; /home/sprite by default")
	file := all(needed(text("path", "The file")), workingDir)
	watched := all(duration("duration", "How long to follow it (5s by default)"), streams[client.ServiceEvent]())
	return []group{{"Commands", "api", []row{
		on("GET S/exec", "listSessionsOrExec", "List sessions or, as a WebSocket, run a command", flag("all", "List the detached commands that have ended too"),
			command, flag("tty", "Give it a terminal"), number("rows", "The terminal's height; 24 by default"), number("cols", "The terminal's width; 80 by default"),
			text("id", "A session to attach to"), text("session_id", "The same as id"), offset, gives[client.SessionList](), console),
		on("POST S/exec", "exec", "Run a command without a WebSocket", command, flag("detach", "Return at once, and keep its output in a log"),
			flag("keep_apart", "Count that log among a second hundred"), takesBytes("With stdin=true, the input"), creates[client.Session](),
			givesRaw(http.StatusOK, bytesType, "Each chunk is a frame: 1 or 2 and output, and last 3 and the exit code")),
		on("GET S/exec/{id}", "attachSession", "Attach to a session", offset, flag("stdin", "Pass input on; true by default"), flag("tty", "The client expects a terminal"), console),
		on("GET S/exec/{id}/logs", "getSessionLogs", "Read a detached command's output", flag("follow", "Go on until it ends"), streams[client.LogEvent]()),
		on("POST S/exec/{id}/kill", "killSession", "End a command and its children", text("signal", "TERM by default"),
			duration("timeout", "How long to wait before KILL (10s by default; 0 only sends the signal)"), takes[client.KillRequest](), streams[client.KillEvent]()),
	}}, {"Files", "api", []row{
		on("GET S/fs/read", "readFile", "Read a file", file, parameter("header", "Range", "One span of bytes", object{"type": "string"}),
			givesRaw(http.StatusOK, bytesType, "The file"), givesRaw(http.StatusPartialContent, bytesType, "The span")),
		on("PUT S/fs/write", "writeFile", "Write a file whole", file, text("mode", "In octal"), flag("mkdirParents", "Make the folders above it; true by default"),
			flag("mkdir", "The same as mkdirParents"), flag("asRoot", "Give a new file to root"), takesBytes("The contents"), gives[client.WriteResult]()),
		on("GET S/fs/list", "listFiles", "List a folder", text("path", "The folder; by default workingDir"), workingDir,
			flag("recursive", "With all that is below it"), text("pattern", "A glob that names must match"), gives[client.FileList]()),
		on("GET S/fs/stat", "statFile", "Describe a file", file, flag("follow", "Describe what a link leads to"), gives[client.FileEntry]()),
		on("POST S/fs/mkdir", "makeFolder", "Make a folder", takes[client.MkdirRequest](), gives[client.FileEntry]()),
		on("POST S/fs/symlink", "makeSymlink", "Make a symbolic link", takes[client.SymlinkRequest](), gives[client.FileEntry]()),
		on("DELETE S/fs/delete", "deleteFile", "Delete a file, which the query or the body names", text("path", "The file"), workingDir,
			flag("recursive", "With all that is below it"), takes[client.DeleteRequest](), gives[client.DeleteResult]()),
		on("POST S/fs/rename", "renameFile", "Rename a file", takes[client.RenameRequest](), gives[client.PathPair]()),
		on("POST S/fs/copy", "copyFile", "Copy a file or a folder", takes[client.CopyRequest](), gives[client.CopyResult]()),
		on("POST S/fs/chmod", "changeMode", "Change a file's mode", takes[client.ChmodRequest](), gives[client.ChmodResult]()),
		on("POST S/fs/chown", "changeOwner", "Change a file's owner", takes[client.ChownRequest](), gives[client.ChownResult]()),
		on("GET S/fs/watch", "watchFiles", "Follow changes to files",
			socket("The client subscribes to paths", typeOf[client.WatchRequest](), typeOf[client.WatchReply](), typeOf[client.FileEvent]())),
	}}, {"Ports", "api", []row{
		on("GET S/proxy", "proxyPort", "Carry a TCP connection into a sprite",
			socket("The client names a host and port, and binary messages then carry the connection", typeOf[client.ProxyRequest](), typeOf[client.ProxyReply]())),
		on("GET S/ports/watch", "watchPorts", "Follow a sprite's TCP listeners", socket("A list, and then each change", typeOf[client.PortList](), typeOf[client.PortEvent]())),
	}}, {"Services", "services", []row{
		on("GET S/services", "listServices", "List a sprite's services", gives[[]client.Service]()),
		on("GET S/services/{service}", "getService", "Describe a service", gives[client.Service]()),
		on("PUT S/services/{service}", "putService", "Define a service, and start it", takes[client.ServiceRequest](), watched),
		on("DELETE S/services/{service}", "deleteService", "Stop a service, and remove it", givesNothing),
		on("POST S/services/{service}", "signalService", "Signal the service that the body names", pathWord("service", "signal"), takes[client.ServiceSignal](), givesNothing),
		on("POST S/services/{service}/start", "startService", "Start a service", watched),
		on("POST S/services/{service}/restart", "restartService", "Stop a service, and start it again", watched),
		on("POST S/services/{service}/stop", "stopService", "Stop a service", duration("timeout", "How long to wait before KILL (10s by default)"), streams[client.ServiceEvent]()),
		on("GET S/services/{service}/logs", "getServiceLogs", "Read a service's output", number("lines", "How many of the last lines; 0 is all, or none with follow"),
			duration("duration", "How long to follow it"), flag("follow", "Follow it with no time limit"), streams[client.ServiceEvent]()),
	}}, {"Hooks", "inside", []row{
		on("GET S/hooks", "listHooks", "List a sprite's hooks", gives[[]client.Hook]()),
		on("GET S/hooks/{hook}", "getHook", "Describe a hook and its last run", gives[client.Hook]()),
		on("PUT S/hooks/{hook}", "putHook", "Define a hook", takes[client.HookRequest](), gives[client.Hook]()),
		on("DELETE S/hooks/{hook}", "deleteHook", "Remove a hook", givesNothing),
		on("GET S/hooks/{hook}/logs", "getHookLogs", "Read a hook's output", givesRaw(http.StatusOK, "text/plain", "The output")),
	}}}
}

func storageRoutes() []group {
	const image = "/v1/images/named/{image}"
	return []group{{"Checkpoints", "checkpoints", []row{
		on("POST S/checkpoint", "createCheckpoint", "Take a checkpoint", takes[client.CheckpointRequest](), streams[client.CheckpointEvent]()),
		on("GET S/checkpoints", "listCheckpoints", "List checkpoints, the latest first", flag("includeAuto", "With the automatic ones"),
			text("history", "Only this one and its descendants"), flag("deleted", "Those that can be undeleted"), gives[[]client.Checkpoint]()),
		on("GET S/checkpoints/{id}", "getCheckpoint", "Describe a checkpoint", gives[client.Checkpoint]()),
		on("DELETE S/checkpoints/{id}", "deleteCheckpoint", "Delete a checkpoint", purge, flag("force", "Even the active one"), givesNothing),
		on("POST S/checkpoints/{id}/undelete", "undeleteCheckpoint", "Bring back a deleted checkpoint", gives[client.Checkpoint]()),
		on("POST S/checkpoints/{id}/restore", "restoreCheckpoint", "Restore a checkpoint, and keep what it replaces", streams[client.CheckpointEvent]()),
		on("POST S/checkpoints/{id}/restore-path", "restorePath", "Restore one path from a checkpoint", needed(text("path", "The file or folder")), gives[client.RestorePathResult]()),
		on("GET S/checkpoints/{id}/diff", "diffCheckpoint", "Compare a checkpoint with the disk, or with another", text("to", "The other; by default the disk as it is"),
			text("path", "Only what is below this"), flag("patch", "With the changes to text files"), flag("verify", "Compare the contents of every file"), streams[client.DiffEvent]()),
		on("POST S/reset-checkpoints", "resetCheckpoints", "Start afresh a list of checkpoints that is damaged", givesNothing),
	}}, {"Images", "images", []row{
		on("GET /v1/images", "listImages", "List images", gives[client.ImageList]()),
		on("GET "+image, "getImage", "Describe an image", gives[client.Image]()),
		on("PUT "+image, "updateImage", "Share an image, or stop sharing it", takes[client.ImageUpdate](), gives[client.Image]()),
		on("DELETE "+image, "deleteImage", "Remove an image", givesNothing),
		on("GET /v1/images/default", "getDefaultImage", "Describe the image that a create gets by default", gives[client.Image]()),
		on("PUT /v1/images/default", "setDefaultImage", "Choose the default image", takes[client.ImageName](), gives[client.Image]()),
		on("POST /v1/images/ensure", "ensureImage", "Get an image ready, as a create would", takes[client.ImageName](), streams[client.ImageEvent]()),
		on("POST /v1/images/save", "saveImage", "Save a sprite as an image", takes[client.SaveImageRequest](), streams[client.ImageEvent]()),
		on("POST /v1/images/pull", "pullImage", "Pull a container image", takes[client.PullRequest](), streams[client.ImageEvent]()),
		on("GET /v1/images/export", "exportImage", "Export an image as one file", needed(text("name", "The image")), givesRaw(http.StatusOK, bytesType, "The file")),
		on("POST /v1/images/import", "importImage", "Make an image from a file", text("name", "Its name; by default the one in the file"),
			flag("shared", "Let every token use it"), takesBytes("An exported image, or a container image's archive"), streams[client.ImageEvent]()),
		on("POST /v1/images/build", "buildImage", "Build an image from a Dockerfile", func(op *operation) { op.types.of(typeOf[client.BuildRequest]()) },
			takesBytes("A BuildRequest as one line of JSON, and then the context as a tar"), streams[client.ImageEvent]()),
		on("DELETE /v1/images/cache", "pruneBuildCache", "Give up the cached steps of builds", givesNothing),
	}}, {"Volumes", "volumes", []row{
		on("POST /v1/volumes", "createVolume", "Make a volume, or fork one", takes[client.VolumeRequest](), creates[client.Volume]()),
		on("GET /v1/volumes", "listVolumes", "List volumes", prefix, gives[client.VolumeList]()),
		on("GET /v1/volumes/{volume}", "getVolume", "Describe a volume", gives[client.Volume]()),
		on("PUT /v1/volumes/{volume}", "growVolume", "Grow a volume that is not attached", takes[client.GrowVolumeRequest](), gives[client.Volume]()),
		on("DELETE /v1/volumes/{volume}", "deleteVolume", "Remove a volume that is not attached", purge, givesNothing),
		on("GET /v1/deleted-volumes", "listDeletedVolumes", "List the volumes that can be undeleted", prefix, gives[client.VolumeList]()),
		on("POST /v1/deleted-volumes/{volume}/undelete", "undeleteVolume", "Bring back a removed volume", takes[client.UndeleteRequest](), creates[client.Volume]()),
		on("DELETE /v1/deleted-volumes/{volume}", "purgeVolume", "Give up for good the removed volumes of a name", givesNothing),
		on("PUT S/volumes/{volume}", "attachVolume", "Attach a volume to a sprite", takes[client.AttachRequest](), gives[client.Attachment]()),
		on("DELETE S/volumes/{volume}", "detachVolume", "Detach a volume", flag("force", "Even if it is busy"), givesNothing),
	}}, {"Buckets", "buckets", []row{
		on("GET S/buckets", "listBuckets", "List the buckets that a sprite mounts", gives[client.BucketMountList]()),
		on("POST S/buckets", "mountBucket", "Mount an S3 connector as a folder", takes[client.BucketMountRequest](), creates[client.BucketMount]()),
		on("DELETE S/buckets", "unmountBucket", "Unmount a bucket", needed(text("path", "Where it is mounted")), flag("force", "Even if it is busy"), givesNothing),
	}}}
}

func outboundRoutes() []group {
	const one, provider = "/v1/oauth/connections/{id}", "/v1/oauth/{provider}"
	traffic := all(flag("allowed", "Only what was allowed"), moment("since", "From when"))
	made := creates[client.ConnectorReply]()
	return []group{{"Network", "network-policy", []row{
		on("GET S/policy/network", "getNetworkPolicy", "Show a sprite's network policy", gives[client.NetworkPolicy]()),
		on("POST S/policy/network", "setNetworkPolicy", "Replace a sprite's network policy", takes[client.NetworkPolicy](), givesNothing),
		on("PATCH S/policy/network", "changeNetworkPolicy", "Add rules and remove them, in one write", takes[client.NetworkChange](), gives[client.NetworkChanged]()),
		on("DELETE S/policy/network", "deleteNetworkPolicy", "Remove a sprite's network policy", givesNothing),
		on("GET S/egress", "getEgressLog", "Read what a sprite has tried to reach", traffic, flag("denied", "Only what was denied"),
			text("host", "Only this name and those below it"), text("connector", "Only the uses of this connector, or with * of any"),
			number("limit", "The most events to give"), flag("follow", "Go on, with a line for each batch"), gives[client.EgressLog](), streams[client.EgressLog]()),
		on("GET S/egress/suggest", "suggestNetworkPolicy", "Give the policy that past traffic would need", traffic, flag("ports", "Name the ports too"), gives[client.NetworkSuggestion]()),
	}}, {"Grants", "grants", []row{
		on("GET /v1/grants", "listGrants", "List private grants and forwards", inOrg, gives[client.Grants]()),
		on("POST /v1/grants", "addGrant", "Let sprites reach a private host or another sprite", inOrg, takes[client.PrivateGrant](), creates[client.PrivateGrant]()),
		on("POST /v1/forwards", "addForward", "Send sprites' requests for some domains to a proxy", inOrg, takes[client.Forward](), creates[client.Forward]()),
		on("DELETE /v1/grants/{id}", "revokeGrant", "Revoke a grant or a forward", inOrg, givesNothing),
	}}, {"Connectors", "providers", []row{
		on("GET /v1/oauth/providers", "listProviders", "List the services that a connector can be for", gives[client.ProviderList]()),
		on("GET /v1/oauth/connections", "listConnectors", "List connectors", text("provider", "Only this provider's"), gives[client.ConnectorList]()),
		on("POST /v1/oauth/connections/api_key", "addKeyConnector", "Add a connector from a key", takes[client.ConnectorRequest](), made),
		on("POST /v1/oauth/connections/custom_api", "addCustomConnector", "Add a connector for any HTTP API", takes[customConnector](), made),
		on("POST /v1/oauth/connections/provision", "provisionConnector", "Always 400 not_provisioned, since hob supplies no credentials", takes[provisionRequest]()),
		on("GET "+one, "getConnector", "Describe a connector", gives[client.ConnectorReply]()),
		on("PUT "+one, "updateConnector", "Change a connector; an access_policy replaces its own", takes[client.ConnectorUpdate](), gives[client.ConnectorReply]()),
		on("PATCH "+one, "patchConnector", "Change a connector; an access_policy is merged into its own", takes[client.ConnectorUpdate](), gives[client.ConnectorReply]()),
		on("DELETE "+one, "deleteConnector", "Remove a connector", givesNothing),
		on("GET "+provider+"/authorize", "authorizeByQuery", "Begin a sign-in to a provider", text("name", "The connector's name"), text("base_api_url", "The service's URL"),
			text("connection_id", "A connector to renew"), text("scopes", "In place of the default scopes"), text("add_scopes", "Beside them"),
			text("redirect_uri", "Where the provider sends the browser back to"), text("state", "The client's own state"), gives[client.Authorization]()),
		on("POST "+provider+"/authorize", "authorize", "Begin a sign-in to a provider, with the connector's settings", takes[client.AuthorizeRequest](), gives[client.Authorization]()),
		on("POST "+provider+"/callback", "finishAuthorization", "Finish a sign-in with the provider's code", takes[client.OAuthCallback](), made),
		on("POST "+provider+"/device", "authorizeDevice", "Begin a sign-in by a device code", takes[client.AuthorizeRequest](), gives[client.DeviceAuthorization]()),
		on("POST "+provider+"/device/poll", "pollDevice", "Wait for a sign-in by a device code; after a 202, ask again", takes[client.OAuthCallback](), made,
			givesWith[devicePending](http.StatusAccepted)),
		on("GET "+provider+"/app", "getOAuthApp", "Describe the OAuth app for a provider", gives[client.OAuthApp]()),
		on("PUT "+provider+"/app", "setOAuthApp", "Set the OAuth app for a provider", takes[client.OAuthApp](), gives[client.OAuthApp]()),
		on("DELETE "+provider+"/app", "deleteOAuthApp", "Remove the OAuth app for a provider", givesNothing),
	}}, {"Approvals", "approvals", []row{
		on("GET /v1/approvals", "listApprovals", "List the requests that wait for a person", flag("all", "With those that have been settled"),
			flag("follow", "Go on, with a line for each change"), gives[client.ApprovalList](), streams[client.ApprovalEvent]()),
		on("GET /v1/approvals/{id}", "getApproval", "Describe a request for approval", gives[client.Approval]()),
		on("POST /v1/approvals/{id}/allow", "allowApproval", "Let a waiting request go on", gives[client.Approval]()),
		on("POST /v1/approvals/{id}/deny", "denyApproval", "Refuse a waiting request", gives[client.Approval]()),
		on("GET /v1/approval-settings", "getApprovalSettings", "Show the settings of approvals", gives[client.ApprovalSettings]()),
		on("PUT /v1/approval-settings", "setApprovalTimeout", "Set how long a request waits", takes[client.ApprovalSettings](), gives[client.ApprovalSettings]()),
		on("PUT /v1/approval-settings/webhook", "setApprovalWebhook", "Have a URL told of each request", takes[client.Webhook](), gives[client.Webhook]()),
		on("DELETE /v1/approval-settings/webhook", "deleteApprovalWebhook", "Stop telling a URL of requests", givesNothing),
	}}}
}

func accessRoutes() []group {
	const org = "/v1/organizations/{org}"
	return []group{{"Tokens", "tokens", []row{
		on("POST /v1/tokens", "createToken", "Mint a token, whose secret is shown only here", takes[client.TokenRequest](), creates[client.Token]()),
		on("GET /v1/tokens", "listTokens", "List tokens and sign-ins", gives[client.TokenList]()),
		on("DELETE /v1/tokens/{id}", "revokeToken", "Revoke a token or a sign-in", givesNothing),
	}}, {"Teams", "teams", []row{
		on("GET /v1/whoami", "whoAmI", "Say whose the token is", gives[client.Identity]()),
		on("POST /v1/organizations", "createOrganization", "Make an organization and its first token", takes[client.OrganizationRequest](), creates[client.Organization]()),
		on("GET /v1/organizations", "listOrganizations", "List organizations", gives[client.OrganizationList]()),
		on("GET "+org, "getOrganization", "Describe an organization", gives[client.Organization]()),
		on("DELETE "+org, "deleteOrganization", "Delete an organization", givesNothing),
		on("POST "+org+"/tokens", "createOrganizationToken", "Mint a token in an organization", takes[client.TokenRequest](), creates[client.Token]()),
		on("GET "+org+"/quota", "getQuota", "Show an organization's limits and its use of them", gives[client.Quota]()),
		on("PUT "+org+"/quota", "setQuota", "Change an organization's limits", takes[client.QuotaChange](), gives[client.Quota]()),
		on("POST /v1/members", "addMember", "Add a member", takes[client.MemberRequest](), creates[client.Member]()),
		on("GET /v1/members", "listMembers", "List members", gives[client.MemberList]()),
		on("GET /v1/members/{id}", "getMember", "Describe a member", gives[client.Member]()),
		on("PUT /v1/members/{id}", "updateMember", "Change a member's email, name or role", takes[client.MemberUpdate](), gives[client.Member]()),
		on("DELETE /v1/members/{id}", "removeMember", "Remove a member, and end what was theirs", gives[client.MemberRemoval]()),
		on("PUT S/owner", "setSpriteOwner", "Give a sprite to a member", takes[client.OwnerRequest](), gives[client.Sprite]()),
		on("PUT /v1/oauth/connections/{id}/owner", "setConnectorOwner", "Give a connector to a member", takes[client.OwnerRequest](), gives[client.ConnectorReply]()),
	}}, {"Single sign-on", "sign-in", []row{
		on("GET /v1/sso", "getSSO", "Show the identity provider", inOrg, gives[client.SSO]()),
		on("PUT /v1/sso", "setSSO", "Set the identity provider", inOrg, takes[client.SSORequest](), gives[client.SSO]()),
		on("DELETE /v1/sso", "deleteSSO", "Remove the identity provider", inOrg, givesNothing),
		on("DELETE /v1/sso/links/{id}", "unlinkMember", "Forget which account at the provider is a member's", inOrg, givesNothing),
		on("POST /v1/sso/login", "beginLogin", "Begin a sign-in in a browser", needsNoToken, takes[client.LoginRequest](), gives[client.Login]()),
		on("POST /v1/sso/token", "finishLogin", "Exchange a sign-in's code for a token", needsNoToken, takes[client.LoginCode](), creates[client.Token]()),
	}}, {"Dashboard", "dashboard", []row{
		on("POST /v1/dashboard/codes", "createDashboardCode", "Make a code that signs one browser in to the dashboard", creates[client.DashboardCode]()),
		on("POST /v1/dashboard/sessions", "beginDashboardSession", "Exchange that code for a session", needsNoToken, takes[client.DashboardCode](), creates[client.DashboardSession]()),
	}}, {"CI jobs", "ci", []row{
		on("POST /v1/trust/rules", "addTrustRule", "Trust the OIDC tokens of some jobs", takes[client.TrustRuleRequest](), creates[client.TrustRule]()),
		on("GET /v1/trust/rules", "listTrustRules", "List trust rules", gives[client.TrustRuleList]()),
		on("DELETE /v1/trust/rules/{rule}", "deleteTrustRule", "Remove a trust rule", givesNothing),
		on("POST /v1/trust/exchange", "exchangeJobToken", "Exchange a job's OIDC token for one that lasts", takes[client.ExchangeRequest](), creates[client.JobToken]()),
	}}, {"SSH", "ssh", []row{
		on("GET /v1/ssh", "getSSH", "Give the server's host key and port", gives[client.SSHServer]()),
		on("POST /v1/ssh/keys", "addSSHKey", "Register a public key", takes[client.SSHKeyRequest](), creates[client.SSHKey]()),
		on("GET /v1/ssh/keys", "listSSHKeys", "List public keys", gives[client.SSHKeyList]()),
		on("DELETE /v1/ssh/keys/{id}", "deleteSSHKey", "Remove a public key", givesNothing),
		on("GET /v1/ssh/tunnel", "tunnelSSH", "Carry SSH through an HTTP proxy", needsNoToken, socket("Binary messages carry one SSH connection")),
	}}}
}

func serverRoutes() []group {
	span := all(needed(text("start", "An RFC 3339 time, or a date")), text("end", "Like start; now by default"))
	interval := text("interval", "Whole minutes, such as 5m or 1d, or auto; by default one total")
	drain := all(text("node", "Its name; by default the one that gets the request"), streams[client.JobEvent[client.DrainResult]]())
	return []group{{"Server", "monitoring", []row{
		on("GET /healthz", "checkHealth", "Say whether the server can serve requests", needsNoToken, givesRaw(http.StatusOK, "text/plain", "ok")),
		on("GET /metrics", "getMetrics", "Give this node's figures", givesRaw(http.StatusOK, "text/plain", "Prometheus's text format")),
		on("GET /v1/info", "getInfo", "Describe the server", gives[client.ServerInfo]()),
		on("GET /v1/openapi.json", "getOpenAPI", "Give this document", gives[map[string]any]()),
	}}, {"Audit", "audit", []row{
		on("GET /v1/audit", "readAudit", "Read a page of the audit log", inOrg, moment("since", "From when"), moment("until", "Before when"),
			text("actor", "An actor's kind, id, member or name"), text("sprite", "Only this sprite's"), text("action", "An action, or a noun for all of its own"),
			text("outcome", "Only this outcome"), number("limit", "Up to 1,000; 100 by default"), flag("newest_first", "In that order"),
			text("after", "A page's next, or an event's id"), gives[client.AuditPage]()),
	}}, {"Usage", "usage", []row{
		on("GET /v1/usage", "getUsage", "Report time, CPU, memory and storage used", span, interval, text("group_by", "sprite or owner"), gives[client.UsageReport]()),
		on("GET /v1/usage/{sprite}", "getUsageOfSprite", "Report what one sprite has used", span, interval, text("id", "Which sprite of that name"), gives[client.UsageReport]()),
		on("GET /v1/usage/filters/sprites", "listSpritesWithUsage", "List the sprites that used anything", span, gives[client.UsageSprites]()),
	}}, {"Webhooks", "webhooks", []row{
		on("POST /v1/webhooks", "addWebhook", "Have a URL told of sprites' lives", inOrg, takes[client.WebhookRequest](), creates[client.LifecycleWebhook]()),
		on("GET /v1/webhooks", "listWebhooks", "List webhooks", inOrg, gives[client.WebhookList]()),
		on("GET /v1/webhooks/{id}", "getWebhook", "Describe a webhook and its deliveries", inOrg, gives[client.LifecycleWebhook]()),
		on("DELETE /v1/webhooks/{id}", "deleteWebhook", "Remove a webhook", inOrg, givesNothing),
		on("POST /v1/webhooks/{id}/rotate", "rotateWebhook", "Give a webhook a new secret", inOrg, takes[client.WebhookRotation](), gives[client.LifecycleWebhook]()),
		on("POST /v1/webhooks/{id}/test", "testWebhook", "Send a webhook a test event", inOrg, gives[client.WebhookTest]()),
	}}, {"Care", "care", []row{
		on("GET S/usage", "getSpriteStorage", "Measure what a sprite keeps in the store", gives[client.SpriteUsage]()),
		on("GET /v1/admin/usage", "measureStore", "Measure the whole store", streams[client.JobEvent[client.Usage]]()),
		on("POST /v1/admin/gc", "collectStore", "Delete from the store what nothing needs", streams[client.JobEvent[client.Collected]]()),
		on("POST /v1/admin/fsck", "checkStore", "Look for damage in the store", inOrg, text("sprite", "Only this sprite"), streams[client.JobEvent[client.FsckReport]]()),
		on("POST /v1/admin/backup", "backUpStore", "Copy the store to another", takes[client.BackupRequest](), streams[client.JobEvent[client.BackupResult]]()),
		on("POST /v1/admin/rotate-key", "rotateKey", "Change the master key", takes[client.KeyRotationRequest](), gives[client.KeyRotation]()),
	}}, {"Fleet", "fleet", []row{
		on("GET /v1/admin/nodes", "listNodes", "List the fleet's nodes", gives[client.NodeList]()),
		on("POST /v1/admin/drain", "drainNode", "Move a node's sprites away, and start none there", drain),
		on("DELETE /v1/admin/drain", "undrainNode", "Let a drained node take sprites again", drain),
	}}}
}
