package ingress

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

// signInLabel is too short to be a sprite's name, so no guest ever has a page or a service worker where tokens are typed.
const signInLabel = "id"

var (
	portedLabel   = regexp.MustCompile(`^([0-9]+)--(.+)$`)
	reservedLabel = regexp.MustCompile(`^..--`)
	dnsLabel      = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
)

// Site is how visitors reach the server, which is not how it listens if a reverse proxy is in between.
type Site struct {
	Domain   string
	Scheme   string
	Port     int
	APIHosts []string // names that are never a sprite's
	// OnDemand says that each name gets a certificate of its own.
	OnDemand bool
	// OrgID gives the id of an organization other than the default one.
	OrgID func(org string) string
}

type address struct {
	sprite.Ref
	port int // 0 is the sprite's default
}

// URL returns the URL of a sprite's port, or with 0 of its default one.
func (s Site) URL(ref sprite.Ref, port int) string { return s.Origin(s.hostFor(address{ref, port})) }

// Origin returns the URL of a host name, with no path.
func (s Site) Origin(host string) string { return s.Scheme + "://" + s.authority(host) }

func (s Site) authority(host string) string {
	if s.Scheme == "http" && s.Port == 80 || s.Scheme == "https" && s.Port == 443 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(s.Port))
}

// hostFor gives the port 0 to a name that itself starts like a port, so no sprite can take another's host.
// A label such as 80--web is reserved by IDNA and cannot be certified, so where that matters it is written 080--web.
func (s Site) hostFor(a address) string {
	if a.Org != catalog.DefaultOrg {
		a.Name += "-" + s.OrgID(a.Org)
	}
	host := a.Name
	if a.port != 0 || portedLabel.MatchString(a.Name) || isSandboxLabel(a.Name) {
		host = strconv.Itoa(a.port) + "--" + host
	}
	if s.OnDemand && reservedLabel.MatchString(host) {
		host = fmt.Sprintf("%03d--%s", a.port, a.Name)
	}
	return host + "." + s.Domain
}

// parse accepts only what hostFor writes, with OnDemand or without. The name is the whole of NAME-ID, as if in the default
// organization: findLabelled settles whose it is.
func (s Site) parse(host string) (a address, ok bool) {
	label, ok := strings.CutSuffix(host, "."+s.Domain)
	if !ok || s.IsAPIHost(host) {
		return address{}, false
	}
	a.Ref = sprite.Ref{Org: catalog.DefaultOrg, Name: label}
	if parts := portedLabel.FindStringSubmatch(a.Name); parts != nil {
		port, _ := strconv.ParseUint(parts[1], 10, 16)
		a.port, a.Name = int(port), parts[2]
	}
	isWritten := Site{Domain: s.Domain}.hostFor(a) == host || Site{Domain: s.Domain, OnDemand: true}.hostFor(a) == host
	return a, sprite.CheckName(a.Name) == nil && isWritten
}

func (s Site) signInHost() string { return signInLabel + "." + s.Domain }

func (s Site) isUnder(host string) bool { return strings.HasSuffix(host, "."+s.Domain) }

// IsAPIHost reports whether a name is one of the server's own.
func (s Site) IsAPIHost(host string) bool {
	return host == s.Domain || host == s.signInHost() || slices.Contains(s.APIHosts, host)
}

// hostOf returns the name in a Host header.
func hostOf(authority string) string {
	if i := strings.LastIndexByte(authority, ':'); i >= 0 && strings.Trim(authority[i+1:], "0123456789") == "" {
		authority = authority[:i]
	}
	return strings.TrimSuffix(strings.ToLower(authority), ".")
}
