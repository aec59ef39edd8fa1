package ingress

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/idna"
	"golang.org/x/sync/errgroup"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/sprite"
)

const (
	maxDomains = 10_000
	// maxDomainLength leaves room in a store key for the endings of a certificate's files.
	maxDomainLength = 240
)

// sentence is an error of one of package sprite's kinds, in its own words.
type sentence struct {
	kind error
	text string
}

func (e sentence) Error() string { return e.text }
func (e sentence) Unwrap() error { return e.kind }

func errorf(kind error, format string, args ...any) error {
	return sentence{kind, fmt.Sprintf(format, args...)}
}

func isDomainName(host string) bool {
	labels := strings.Split(host, ".")
	return len(host) <= maxDomainLength && len(labels) > 1 && strings.Trim(labels[len(labels)-1], "0123456789") != "" &&
		!slices.ContainsFunc(labels, func(label string) bool { return !dnsLabel.MatchString(label) })
}

func parseDomain(name string) (string, error) {
	host, err := idna.Lookup.ToASCII(strings.TrimSuffix(name, "."))
	if err != nil || !isDomainName(host) {
		return "", errorf(sprite.ErrInvalid, "the domain %.80q is not valid: give a DNS name of at most %d characters with no scheme, port or wildcard, such as app.example.com",
			name, maxDomainLength)
	}
	return host, nil
}

func (in *Ingress) mayChange(ctx context.Context, by auth.Principal, domain catalog.Domain) bool {
	if domain.Org != by.Org || !by.PicksSprites() {
		return domain.Org == by.Org && by.Allows(domain.Sprite)
	}
	settings, err := in.Catalog.SettingsOf(ctx, catalog.Head{Org: domain.Org, ID: domain.SpriteID})
	return err == nil && by.Reaches(sprite.SubjectOf(settings))
}

// SetDomain leads a domain to a sprite that the caller may use, and also returns where it led before. via is the Host
// that the request for this came to.
func (in *Ingress) SetDomain(ctx context.Context, by auth.Principal, name, via string, to sprite.Settings, port int) (now, before catalog.Domain, err error) {
	host, err := parseDomain(name)
	if err != nil {
		return now, before, err
	} else if in.IsAPIHost(host) || in.isUnder(host) || host == hostOf(via) {
		return now, before, errorf(sprite.ErrInvalid, "%s is a name of this server or is under its domain, %s; choose a name outside that", host, in.Domain)
	}
	now = catalog.Domain{Host: host, Org: to.Org, Sprite: to.Name, SpriteID: to.ID, Port: port}
	ctx, cancel := context.WithTimeout(ctx, storeLimit)
	defer cancel()
	err = in.Catalog.ChangeDomain(ctx, host, func(current catalog.Domain) (catalog.Domain, error) {
		switch before = current; {
		case current.Host != "" && !in.mayChange(ctx, by, current) && (!by.IsOperator() || current.Org != to.Org):
			return now, errorf(sprite.ErrConflict, "%s leads to a sprite that this token may not use", host)
		case current.Host == "" && by.Org != catalog.DefaultOrg: // it could be another's, or one that the API goes by
			return now, errorf(auth.ErrForbidden, "only the operator can add a domain; ask them to run this with --org %s, and then you can repoint it", by.Org)
		case current.Host == "" && !by.Admin: // nothing proves that the caller owns the name
			return now, errorf(auth.ErrForbidden, "a member, or a token with a prefix or an expiry, can repoint a domain but not add one; use an admin's token with neither")
		case current.Host == "" && in.domains.count() >= maxDomains:
			return now, errorf(sprite.ErrConflict, "the server has its limit of %d domains; remove one first", maxDomains)
		}
		return now, nil
	})
	if err == nil {
		in.domains.changed(host, now)
	}
	return now, before, fromStore(err)
}

// RemoveDomain ends a domain.
func (in *Ingress) RemoveDomain(ctx context.Context, by auth.Principal, name string) error {
	host, err := parseDomain(name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, storeLimit)
	defer cancel()
	err = in.Catalog.ChangeDomain(ctx, host, func(current catalog.Domain) (catalog.Domain, error) {
		if in.mayChange(ctx, by, current) {
			return catalog.Domain{}, nil
		} else if _, err := in.Catalog.Domain(ctx, host); by.IsOperator() && errors.Is(err, catalog.ErrDamaged) {
			return catalog.Domain{}, nil
		}
		return current, errorf(sprite.ErrNotFound, "there is no domain %s; see `hob domain list`", host)
	})
	if err == nil {
		in.domains.changed(host, catalog.Domain{})
	}
	return fromStore(err)
}

// ListedDomain is a domain, and why it leads nowhere if it does not.
type ListedDomain struct {
	catalog.Domain
	Problem string
}

// Domains returns, by name, the domains that by may change.
func (in *Ingress) Domains(ctx context.Context, by auth.Principal) ([]ListedDomain, error) {
	ctx, cancel := context.WithTimeout(ctx, storeLimit)
	defer cancel()
	hosts, err := in.Catalog.DomainHosts(ctx)
	if err != nil {
		return nil, fromStore(err)
	}
	listed := make([]ListedDomain, len(hosts))
	var group errgroup.Group
	group.SetLimit(32)
	for i, host := range hosts {
		group.Go(func() (err error) {
			listed[i], err = in.describeDomain(ctx, by, host)
			return err
		})
	}
	err = group.Wait()
	return slices.DeleteFunc(listed, func(d ListedDomain) bool { return d.Host == "" }), fromStore(err)
}

func (in *Ingress) describeDomain(ctx context.Context, by auth.Principal, host string) (ListedDomain, error) {
	domain, err := in.Catalog.Domain(ctx, host)
	switch damaged := errors.Is(err, catalog.ErrDamaged); {
	case damaged && by.IsOperator():
		return ListedDomain{catalog.Domain{Host: host}, "its record is damaged; add it again, or remove it"}, nil
	case err != nil && !damaged && !errors.Is(err, catalog.ErrNotFound):
		return ListedDomain{}, err
	case !in.mayChange(ctx, by, domain):
		return ListedDomain{}, nil
	}
	listed := ListedDomain{Domain: domain}
	if head, err := in.Catalog.Head(ctx, domain.SpriteID); err != nil {
		listed.Problem = err.Error()
	} else if head.Deleted {
		listed.Problem = "its sprite was destroyed; add it to another"
	}
	return listed, nil
}

func fromStore(err error) error {
	if _, ours := errors.AsType[sentence](err); err == nil || ours {
		return err
	}
	return errorf(sprite.ErrUnavailable, "%v", err)
}

// MayCertify says why a host name should have no certificate. A port's name needs to have been asked for from outside,
// or a stranger could use up the authority's quota on 65,535 names of one sprite.
func (in *Ingress) MayCertify(ctx context.Context, host string) error {
	if in.IsAPIHost(host) {
		return nil
	} else if !in.mayBeSprite(host) {
		return sprite.ErrNotFound
	}
	p, err := in.locate(ctx, host)
	if err == nil && p.custom == "" && p.port != 0 && !slices.Contains(p.settings.PublicPorts, p.port) && !slices.Contains(p.settings.NamedPorts, p.port) {
		return fmt.Errorf("nobody has asked for this URL; run `hob url -s %s --port %d`", p.Name, p.port)
	}
	return err
}
