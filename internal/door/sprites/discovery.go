package sprites

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/connector"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

const (
	maxSearch     = 2048
	maxCandidates = 5
)

// discoveryRoutes tell a sprite which connectors it has.
func (d *door) discoveryRoutes(connectors connector.Source) {
	listFor := func(r *request) client.GatewayList {
		return GatewayList(connectors, sprite.SubjectOf(r.self.Settings()))
	}
	d.route(policy.ToRead, "GET", "/v1/gateway/list", func(r *request) error { return r.reply(http.StatusOK, listFor(r)) })
	d.route(policy.ToRead, "GET", "/v1/gateway/find", func(r *request) error {
		query := strings.TrimSpace(r.query.Get("query"))
		if query == "" || len(query) > maxSearch {
			return badRequest("give a query of 1 to %d bytes: a name, a keyword, a host or a URL", maxSearch)
		}
		return r.reply(http.StatusOK, findConnector(listFor(r), query))
	})
	d.route(policy.ToRead, "GET", "/v1/gateway/connections/{id}", func(r *request) error {
		list, id := listFor(r), r.PathValue("id")
		for _, entry := range slices.Concat(list.Connections, list.Restricted) {
			if entry.ID == id || entry.Name == id {
				return r.reply(http.StatusOK, entry)
			}
		}
		return refuse(http.StatusNotFound, "not_found", "there is no connector %.80q; see `sprite-env connectors list`", id)
	})
}

// GatewayList is the reply to a sprite's GET /v1/gateway/list.
func GatewayList(connectors connector.Source, subject policy.Subject) client.GatewayList {
	list := client.GatewayList{Connections: []client.GatewayEntry{}, Restricted: []client.GatewayEntry{}, Available: []client.GatewayEntry{}}
	connections, _ := connectors.Connections(subject.Org)
	for _, c := range connections {
		entry := providerEntry(c.About())
		entry.ID, entry.Name, entry.UpstreamHost = c.ID, c.Name, c.Hosts[0].Name
		if len(c.About().Hosts) == 0 { // the provider is only a kind
			entry.DisplayName = c.Name
		}
		for _, host := range c.Hosts {
			entry.Hosts = append(entry.Hosts, host.Name)
		}
		if verdict := c.Access.Admits(subject); !verdict.Allow {
			entry.AccessReason = verdict.Why
			list.Restricted = append(list.Restricted, entry)
			continue
		}
		entry.Description, entry.Scopes, entry.Variables = cmp.Or(c.Description, c.About().Description), strings.Join(c.Scopes, ","), c.Variables
		entry.GatewayBaseURL, entry.UsageSnippet, entry.Problem = c.GatewayURL(), c.UsageSnippet(), c.Problem()
		entry.Bucket = (*client.Bucket)(c.Bucket)
		list.Connections = append(list.Connections, entry)
	}
	for _, p := range connector.Providers() {
		if len(p.Hosts) == 0 || !slices.ContainsFunc(connections, func(c *connector.Connection) bool { return c.Provider == p.ID }) {
			entry := providerEntry(p)
			entry.Description, entry.AuthKind, entry.Setup, entry.WebsiteURL = p.Description, p.AuthKind(), p.Setup, p.Website
			list.Available = append(list.Available, entry)
		}
	}
	return list
}

func providerEntry(p *connector.Provider) client.GatewayEntry {
	return client.GatewayEntry{
		Provider: p.ID, DisplayName: p.DisplayName, UpstreamHost: p.UpstreamHost(),
		Categories: append([]string{}, p.Categories...), Keywords: append([]string{}, p.Keywords...),
	}
}

// findConnector prefers the closer match, and among equals the one that is of more use to the sprite.
func findConnector(list client.GatewayList, query string) client.GatewayMatch {
	found := client.GatewayMatch{Query: query, Match: "none", Candidates: []client.GatewayEntry{}}
	text, host := strings.ToLower(query), hostIn(query)
	entries := slices.DeleteFunc(slices.Concat(list.Connections, list.Restricted, list.Available), func(e client.GatewayEntry) bool { return closeness(e, text, host) == 0 })
	slices.SortStableFunc(entries, func(a, b client.GatewayEntry) int { return closeness(b, text, host) - closeness(a, text, host) })
	if len(entries) == 0 {
		found.NextStep = "No connector matches; your user can add any HTTP API with `hob connector add custom_api`."
		return found
	}
	best := entries[0]
	found.Connector, found.Candidates = &best, entries[1:min(len(entries), 1+maxCandidates)]
	switch {
	case best.Problem != "":
		found.Match, found.NextStep = "connected", "Tell your user that "+best.Problem+"."
	case best.GatewayBaseURL != "" && best.Provider == connector.MCP:
		found.Match, found.NextStep = "connected", fmt.Sprintf("Give your MCP client the streamable HTTP URL %s, with no credential.", best.GatewayBaseURL)
	case best.GatewayBaseURL != "" && best.Bucket != nil:
		found.Match, found.NextStep = "connected", "Use any S3 tool with any key, and the connector as the bucket; for example: "+best.UsageSnippet
	case best.GatewayBaseURL != "":
		found.Match, found.NextStep = "connected", fmt.Sprintf("Call %s as usual, and hob adds the credential; for example: %s", best.UpstreamHost, best.UsageSnippet)
	case best.ID != "":
		found.Match, found.NextStep = "restricted", fmt.Sprintf("Ask your user to grant it to this sprite with `hob connector grant %s`: %s.", best.Name, best.AccessReason)
	default:
		found.Match, found.NextStep = "available", fmt.Sprintf("Ask your user to run `%s`, outside the sprite.", best.Setup)
	}
	return found
}

// hostIn reads a query as a URL, a host, or a remote as git writes it.
func hostIn(query string) string {
	if !strings.Contains(query, "://") {
		query, _, _ = strings.Cut(query, ":")
		query = "//" + query
	}
	u, err := url.Parse(query)
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
}

func closeness(e client.GatewayEntry, text, host string) int {
	hosts := append([]string{e.UpstreamHost}, e.Hosts...)
	names := []string{e.Provider, strings.ToLower(e.Name), strings.ToLower(e.DisplayName), strings.ToLower(e.ID)}
	words := slices.Concat(names, e.Keywords, e.Categories)
	switch {
	case slices.Contains(names, text) || host != "" && slices.Contains(hosts, host):
		return 4
	case strings.Contains(host, ".") && slices.ContainsFunc(hosts, func(h string) bool { return strings.HasSuffix(h, "."+host) || strings.HasSuffix(host, "."+h) }):
		return 3
	case slices.Contains(words, text):
		return 2
	case slices.ContainsFunc(words, func(word string) bool { return word != "" && strings.Contains(" "+text+" ", " "+word) }):
		return 1
	}
	return 0
}
