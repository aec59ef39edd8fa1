package remote

import (
	"net/http"
	"strconv"

	"github.com/hob/hob/internal/audit"
	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/reqlog"
)

// auditRows has a row for each route. What a tool does is recorded by the API, which it calls.
var auditRows = audit.Routes{
	"POST " + tokenPath:  "mcp.exchange",
	"POST " + revokePath: "mcp.sign_out",
}.WithReads(
	"POST "+endpointPath, "POST "+registerPath, // a registration is not stored
	"POST "+authorizePath, // until noteConsent
	"GET "+authorizePath, "GET "+resourceMetadataPath, "GET "+resourceMetadataPath+endpointPath, "GET "+serverMetadataPath,
)

func (d *door) audited(w http.ResponseWriter, r *http.Request, path string, serve http.HandlerFunc) {
	pattern := r.Method + " " + path
	if auditRows[pattern] == "" {
		pattern = path
	}
	reqlog.Name(r.Context(), reqlog.MCP, pattern)
	d.Audit.Serve(audit.DoorMCP, auditRows, pattern, w, r, serve)
}

// noteConsent is for a form that allows a client, and does not merely decline or lead to another page.
func noteConsent(v visit, consent auth.Consent) *audit.Entry {
	entry := audit.EntryOf(v.Context())
	entry.Rename("mcp.approve")
	entry.About("", consent.Client)
	entry.Note("returns_to", consent.ReturnsTo)
	entry.Note("prefix", consent.Prefix)
	entry.Note("read_only", strconv.FormatBool(consent.ReadOnly))
	return entry
}

// noteSignIn says whose an access or refresh token is.
func (d *door) noteSignIn(v visit, token string) {
	if who, ok := d.Tokens.SignInOf(token); ok {
		audit.EntryOf(v.Context()).By(audit.ActorOf(who))
	} else {
		audit.EntryOf(v.Context()).Fail("unknown_token")
	}
}
