package e2e

var e2bAccess = []accessRow{
	{anyMaker + once, "POST /sandboxes", `{"templateID":"base"}`, 201},
	{anyMaker, "POST /v2/sandboxes", `{}`, 400},
	{anyToken, "GET /sandboxes", "", 200},
	{anyToken, "GET /v2/sandboxes?limit=1", "", 200},
	{anyToken, "GET /sandboxes/metrics?sandbox_ids=$BOX", "", 200},
	{readers, "GET B", "", 200},
	{users, "POST B/connect", `{"timeout":900}`, 200},
	{users, "POST /v2/sandboxes/{id=$BOX}/connect", `{"timeout":900}`, 200},
	{users, "POST B/timeout", `{"timeout":900}`, 204},
	{users, "POST B/refreshes", "", 204},
	{users, "PUT B/paused-retention", `{"pausedRetentionSeconds":3600}`, 204},
	{copiers, "POST B/fork", `{"count":0}`, 400},
	{readers, "GET B/metrics", "", 200},
	{readers, "GET B/logs", "", 501},
	{readers, "GET /v2/sandboxes/{id=$BOX}/logs", "", 501},
	{readers, "GET /unstable/sandboxes/{id=$BOX}/record", "", 501},
	{users, "PUT B/network", `{"denyOut":["0.0.0.0/0"]}`, 204},
	{keepers + once, "POST B/snapshots", `{"memory":false}`, 201},
	{anyToken, "GET /snapshots", "", 200},

	{anyToken, "GET /templates", "", 200},
	{anyToken, "GET /v2/templates", "", 200},
	{anyToken, "GET /default-templates", "", 501},
	{assetReaders, "GET /templates/{id=$TEMPLATE}", "", 200},
	{assetReaders, "GET /v2/templates/{id=$TEMPLATE}", "", 200},
	{assetReaders, "GET /templates/{id=$TEMPLATE}/{part=tags}", "", 200},
	{anyToken, "GET /templates/{id=$TEMPLATE}/tags/{rest...=count}", "", 501},
	{anyToken, "POST /templates", "", 501},
	{anyToken, "POST /templates/{id=$TEMPLATE}", "", 501},
	{orgWriters, "PATCH /templates/{id=$TEMPLATE}", `{"public":false}`, 200},
	{orgWriters, "PATCH /v2/templates/{id=$TEMPLATE}", `{"public":false}`, 200},
	{keepers, "POST /templates/tags", `{"target":"$TEMPLATE","tags":["new"]}`, 201},
	{keepers, "DELETE /templates/tags", `{"name":"$TEMPLATE","tags":["new"]}`, 204},
	{keepers, "DELETE /templates/{id=$TEMPLATE}", "", 204},
	{anyKeeper, "POST /v3/templates", `{"name":"more"}`, 202},
	{anyKeeper, "POST /v2/templates", `{"name":"more"}`, 202},
	{assetReaders, "GET /templates/{id=$DRAFT}/builds/{build=$BUILD}/status", "", 200},
	{assetReaders, "GET /templates/{id=$DRAFT}/builds/{build=$BUILD}/logs", "", 200},
	{registrar, "GET /templates/{id=$DRAFT}/files/{hash=$HASH}", "", 201},
	{registrar, "POST /v2/templates/{id=$DRAFT}/builds/{build=$BUILD}", `{"fromTemplate":"absent"}`, 202},

	{anyKeeper + once, "POST /volumes", `{"name":"more"}`, 201},
	{anyToken, "GET /volumes", "", 200},
	{assetReaders, "GET /volumes/{id=$VOLUME}", "", 200},
	{keepers, "DELETE /volumes/{id=$OTHER_VOLUME}", "", 204},

	{anyKeeper, "POST /secrets", `{"name":"more","value":"a-long-secret"}`, 201},
	{anyToken, "GET /secrets", "", 200},
	{assetReaders, "GET /secrets/{id=$SECRET}", "", 200},
	{keepers, "POST /secrets/{id=$SECRET}", `{"value":"hush-another"}`, 200},
	{keepers, "DELETE /secrets/{id=$SECRET}", "", 204},
}

// uploadAccess goes by the ticket in its URL, for which no token stands.
var uploadAccess = []accessRow{
	{everybody, "PUT /templates/{id=$DRAFT}/files/{hash=$HASH}?$TICKET", "text", 200},
	{operatorOnly, "PUT /templates/{id=$DRAFT}/files/{hash=$HASH}", "text", 401},
}

var volumeContentAccess = []accessRow{
	{keepers, "POST /volumecontent/{id=$VOLUME}/dir?path=/folder", "", 201},
	{keepers, "PUT /volumecontent/{id=$VOLUME}/file?path=/file&force=true", "text", 201},
	{assetReaders, "GET /volumecontent/{id=$VOLUME}/dir?path=/", "", 200},
	{assetReaders, "GET /volumecontent/{id=$VOLUME}/file?path=/file", "", 200},
	{assetReaders, "GET /volumecontent/{id=$VOLUME}/path?path=/file", "", 200},
	{keepers, "PATCH /volumecontent/{id=$VOLUME}/path?path=/file", `{"mode":420}`, 200},
	{keepers, "DELETE /volumecontent/{id=$VOLUME}/path?path=/file", "", 204},
}

// In envdAccess, 415 is what a stream says to a body that is not framed.
var envdAccess = []accessRow{
	{everybody, "GET /health", "", 204},
	{users, "GET /envs", "", 200},
	{users, "POST /files?path=/tmp/file", "text", 200},
	{users, "GET /files?path=/tmp/file", "", 200},
	{users, "POST /filesystem.Filesystem/Stat", `{"path":"/tmp/file"}`, 200},
	{users, "POST /filesystem.Filesystem/MakeDir", `{"path":"/tmp/folder"}`, 200},
	{users, "POST /filesystem.Filesystem/ListDir", `{"path":"/tmp/folder","depth":1}`, 200},
	{users, "POST /filesystem.Filesystem/Move", `{"source":"/tmp/file","destination":"/tmp/moved"}`, 200},
	{users, "POST /filesystem.Filesystem/Remove", `{"path":"/tmp/moved"}`, 200},
	{users, "POST /filesystem.Filesystem/CreateWatcher", `{"path":"/tmp/folder"}`, 200},
	{users, "POST /filesystem.Filesystem/GetWatcherEvents", `{"watcherId":"absent"}`, 404},
	{users, "POST /filesystem.Filesystem/RemoveWatcher", `{"watcherId":"absent"}`, 404},
	{users, "POST /filesystem.Filesystem/WatchDir", `{}`, 415},
	{users, "POST /process.Process/List", `{}`, 200},
	{users, "POST /process.Process/Start", `{}`, 415},
	{users, "POST /process.Process/Connect", `{}`, 415},
	{users, "POST /process.Process/StreamInput", `{}`, 415},
	{users, "POST /process.Process/Update", `{"process":{"tag":"absent"}}`, 404},
	{users, "POST /process.Process/SendSignal", `{"process":{"tag":"absent"},"signal":"SIGNAL_SIGTERM"}`, 404},
	{users, "POST /process.Process/SendInput", `{"process":{"tag":"absent"},"input":{"stdin":"eA=="}}`, 404},
	{users, "POST /process.Process/CloseStdin", `{"process":{"tag":"absent"}}`, 404},
}

var portAccess = []accessRow{{users, "GET /", "", 200}}
