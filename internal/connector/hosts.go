package connector

import (
	"cmp"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/idna"

	"github.com/hob/hob/internal/policy"
)

const (
	maxHosts       = 16
	maxURL         = 1024
	maxPlacingText = 128
	privateRemedy  = "give it a name with the server's --route NAME:PORT=HOST:PORT, or use its own name and a private grant"
)

var (
	hostName = regexp.MustCompile(`^([a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?\.)+$`)
	// C libraries read such a name as an address.
	endsInNumber = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
	plainPath    = regexp.MustCompile(`^[\w.~:@+,=/-]*$`)
	toASCII      = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false))
)

// parseURL reads a URL or a bare host. Its errors quote no more than the host, since people put keys in URLs.
func parseURL(text string) (u *url.URL, h Host, err error) {
	if text = unquote(text); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err = url.Parse(text)
	switch {
	case len(text) > maxURL:
		return nil, h, invalid("a URL has at most %d bytes", maxURL)
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return nil, h, invalid("that is not an HTTP URL; write it like https://api.example.com/v1")
	case u.User != nil:
		return nil, h, invalid("the URL has a user name or password; leave it out, and give the secret by itself")
	}
	h = Host{Port: 443, Plain: u.Scheme == "http"}
	if h.Plain {
		h.Port = 80
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if h.Port = uint16(port); err != nil || port == 0 {
			return nil, h, invalid("the port %.20q is not a number from 1 to 65535", u.Port())
		}
	}
	h.Name, err = parseHostName(u.Hostname())
	return u, h, err
}

func parseHostName(typed string) (string, error) {
	if addr, err := netip.ParseAddr(typed); err == nil {
		return addr.Unmap().String(), nil
	}
	name, err := toASCII.ToASCII(typed)
	if err == nil {
		name, err = toASCII.ToASCII(name) // the first pass encodes some text that it would refuse to decode
	}
	name = strings.TrimSuffix(name, ".")
	if addr, err := netip.ParseAddr(name); err == nil && addr.Is4() {
		return name, nil
	}
	switch {
	case strings.Contains(typed, "*"):
		return "", invalid("%.80q has a wildcard, and a secret goes only to exact hosts; name each one", typed)
	case err != nil || len(name) > 253 || !hostName.MatchString(name+"."):
		return "", invalid("%.80q is not a host name", typed)
	case endsInNumber.MatchString(name):
		return "", invalid("%.80q is neither a name nor an address in its usual form", typed)
	}
	return name, nil
}

// parseBase reads the URL below which a secret may go.
func parseBase(text string) (Host, error) {
	u, h, err := parseURL(text)
	if err != nil {
		return h, err
	}
	h.BasePath = strings.TrimRight(u.Path, "/")
	switch {
	case u.RawQuery != "" || u.Fragment != "":
		return h, invalid("a base URL has no query or fragment; for a key in the query, use the method query_param")
	case u.RawPath != "" || !plainPath.MatchString(h.BasePath) || h.BasePath != "" && path.Clean(h.BasePath) != h.BasePath:
		return h, invalid(`the base URL's path must be plain, such as /api/v1, with no "..", "//", spaces or escapes`)
	}
	return h, nil
}

// checkDestination refuses what the address guard is sure to. Where a name leads is judged each time that it is dialled.
func (r *Registry) checkDestination(h Host) error {
	addr, notAddress := netip.ParseAddr(h.Name)
	switch verdict := policy.JudgeRange(addr); {
	case h.Name == policy.GatewayName:
		return invalid("%s is the gateway itself; give the URL of the service", h.Name)
	case r.reach.IsRouted(h.Name, h.Port):
		return nil
	case notAddress == nil && !verdict.Allow:
		return invalid("%s is closed to connectors (%s); %s", h.Name, verdict.Why, privateRemedy)
	case strings.HasSuffix("."+h.Name, ".localhost"):
		return invalid("%s is closed to connectors (loopback address); %s", h.Name, privateRemedy)
	case r.isOwn != nil && r.isOwn(h.Name):
		return invalid("%s is this server, which is closed to connectors; for another service on its host, %s", h.Name, privateRemedy)
	case h.Plain:
		return invalid("plain HTTP would expose the secret on its way to %s; use https, or start the server with --route %[1]s:%d=HOST:PORT", h.Name, h.Port)
	}
	return nil
}

// hostsFor returns the provider's own hosts, unless the user gave URLs.
func (r *Registry) hostsFor(c *Connection, urls []string, placement Placement) ([]Host, error) {
	switch p := c.About(); {
	case p.ID == S3:
		return r.bucketHosts(c.Bucket, urls)
	case p.ID == MCP:
		return r.mcpHosts(urls, placement)
	case len(urls) == 0 && len(p.Hosts) > 0:
		return p.Hosts, nil
	case len(urls) == 0 && p.ID == NamedSecret:
		return nil, invalid("name the hosts that may receive the secret (hosts, or --host)")
	case len(urls) == 0:
		return nil, invalid("%s needs the URL of the service (base_api_url, or --base-url)", p.ID)
	case len(urls) > maxHosts:
		return nil, invalid("a connector has at most %d hosts", maxHosts)
	}
	var hosts []Host
	for _, text := range urls {
		h, err := parseBase(text)
		if err == nil {
			err = r.checkDestination(h)
		}
		if err != nil {
			return nil, err
		}
		h.Placement = placement
		if !slices.ContainsFunc(hosts, func(other Host) bool { return other.URL() == h.URL() }) {
			hosts = append(hosts, h)
		}
	}
	return hosts, nil
}

func (p *Provider) usualPlacement() Placement {
	if len(p.Hosts) > 0 {
		return p.Hosts[0].Placement
	}
	return p.placement
}

// Method is where a custom API takes its key.
type Method struct {
	Kind   string  // header, custom_header, query_param, url_path or basic
	Key    string  // the name of the header or parameter, or the user's with basic
	Prefix *string // nil is "Bearer" with header, and otherwise nothing
}

// These carry a request, or are dropped on its way.
var framingHeaders = []string{"host", "connection", "content-length", "transfer-encoding", "upgrade", "te", "trailer", "keep-alive", "proxy-authorization"}

var (
	schemeWord = regexp.MustCompile(`[A-Za-z0-9]$`)
	plainWord  = regexp.MustCompile(`^[\w.~:@+,=-]*$`)
)

func (m Method) placement() (Placement, error) {
	p := Placement{In: InHeader, Key: strings.TrimSpace(m.Key)}
	if m.Prefix != nil {
		p.Prefix = *m.Prefix
	}
	if len(p.Key) > maxPlacingText || len(p.Prefix) > maxPlacingText || !fitsHeader(p.Key+p.Prefix) {
		return p, invalid("the name and the prefix that go with a key have at most %d characters of printable ASCII each", maxPlacingText)
	}
	switch m.Kind {
	case "", "header":
		if p.Key = cmp.Or(p.Key, bearer.Key); m.Prefix == nil && strings.EqualFold(p.Key, bearer.Key) {
			p.Prefix = bearer.Prefix
		}
	case "custom_header":
	case "query_param":
		if p.In = InQuery; p.Key == "" {
			return p, invalid("query_param needs the parameter's name (auth_query_param, or --query)")
		}
		return p, nil
	case "url_path":
		if p.In, p.Key = InPath, ""; !plainWord.MatchString(p.Prefix) {
			return p, invalid("the prefix of a key in the path is part of one segment, such as bot; put any folders in the base URL")
		}
		return p, nil
	case "basic":
		if p.In, p.Prefix = InBasic, ""; strings.Contains(p.Key, ":") {
			return p, invalid("a user name for HTTP Basic cannot have a colon")
		}
		return p, nil
	default:
		return p, invalid("auth_method is %.40q, and must be header, custom_header, query_param, url_path or basic", m.Kind)
	}
	if !httpguts.ValidHeaderFieldName(p.Key) || slices.Contains(framingHeaders, strings.ToLower(p.Key)) {
		return p, invalid("give the name of the header that carries the key, such as X-Api-Key, with no colon or value (auth_header_name, or --header)")
	}
	if schemeWord.MatchString(p.Prefix) {
		p.Prefix += " "
	}
	return p, nil
}
