package sprites

import (
	"cmp"
	"math"
	"net/http"
	"slices"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/ingress"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/sprite"
)

const defaultLinkLife = "24h"

func (d *door) urlRoutes() {
	d.route(policy.ToUse, "POST", oneSprite+"/url", d.portURL)
	d.route(policy.ToUse, "POST", oneSprite+"/url/links", d.shareURL)
	d.route(policy.ToUse, "DELETE", oneSprite+"/url/links", d.revokeLinks)
	d.route(policy.ToUse, "PUT", oneSprite+"/domains/{domain}", d.inAnyOrg(d.setDomain))
	d.route(policy.ToRead, "GET", "/v1/domains", d.inAnyOrg(d.listDomains))
	d.route(policy.ToUse, "DELETE", "/v1/domains/{domain}", d.inAnyOrg(d.removeDomain))
}

// applyURL takes "sprite" to mean wholly private, as a client that knows nothing of public paths does.
func applyURL(s *sprite.Settings, asked client.URLSettings) {
	s.URLAuth, s.PrivateAccess = cmp.Or(asked.Auth, s.URLAuth), cmp.Or(asked.PrivateAccess, s.PrivateAccess)
	if asked.Auth == "sprite" {
		s.PublicPaths, s.PublicPorts = nil, nil
	}
	s.PublicPaths, s.PublicPorts = *cmp.Or(asked.PublicPaths, &s.PublicPaths), *cmp.Or(asked.PublicPorts, &s.PublicPorts)
}

func urlSettings(s sprite.Settings) client.URLSettings {
	body := client.URLSettings{Auth: s.URLAuth, PrivateAccess: s.PrivateAccess}
	if len(s.PublicPaths) > 0 {
		body.PublicPaths = &s.PublicPaths
	}
	if len(s.PublicPorts) > 0 {
		body.PublicPorts = &s.PublicPorts
	}
	return body
}

func checkURLPort(port int) error {
	if port < 0 || port > math.MaxUint16 {
		return badRequest("the port %d is not from 1 to 65535", port)
	}
	return nil
}

// namePort notes that a port's URL is wanted, in place of the oldest such note if there are too many.
func (d *door) namePort(r *request, port int, path string) (sprite.Info, error) {
	if err := cmp.Or(checkURLPort(port), ingress.CheckLanding(path)); err != nil {
		return sprite.Info{}, err
	}
	info, err := d.Sprites.Get(r.Context(), r.sprite)
	if err != nil || port == 0 || slices.Contains(info.NamedPorts, port) {
		return info, err
	}
	return d.Sprites.Update(r.Context(), r.sprite, func(s *sprite.Settings) {
		if !slices.Contains(s.NamedPorts, port) {
			s.NamedPorts = append(s.NamedPorts[max(0, len(s.NamedPorts)+1-sprite.MaxURLPorts):], port)
		}
	})
}

func (d *door) portURL(r *request) error {
	var body client.LinkRequest
	if err := r.decode(&body); err != nil {
		return err
	}
	if _, err := d.namePort(r, body.Port, body.Path); err != nil {
		return err
	}
	return r.reply(http.StatusOK, client.Link{URL: d.Ingress.URL(r.sprite, body.Port) + body.Path})
}

func (d *door) shareURL(r *request) error {
	var body struct {
		Port    int        `json:"port"`
		Path    string     `json:"path"`
		Expires expiryText `json:"expires"`
	}
	if err := r.decode(&body); err != nil {
		return err
	}
	until, err := cmp.Or(body.Expires, defaultLinkLife).parse()
	if err != nil {
		return err
	}
	info, err := d.namePort(r, body.Port, body.Path)
	if err != nil {
		return err
	}
	link, err := d.Ingress.Share(r.caller, info.Settings, body.Port, body.Path, until)
	if err != nil {
		return err
	}
	return r.reply(http.StatusCreated, client.Link{URL: link, ExpiresAt: wireTime(until)})
}

func (d *door) revokeLinks(r *request) error {
	_, err := d.Sprites.Update(r.Context(), r.sprite, func(s *sprite.Settings) { s.LinkEpoch++ })
	return r.replyDone(err)
}

func (d *door) domainBody(domain catalog.Domain) client.Domain {
	return client.Domain{Domain: domain.Host, URL: d.Ingress.Origin(domain.Host), Sprite: domain.Sprite, Port: domain.Port}
}

func (d *door) setDomain(r *request, _ string) error {
	var body client.DomainRequest
	if err := r.decode(&body); err != nil {
		return err
	} else if err := checkURLPort(body.Port); err != nil {
		return err
	}
	info, err := d.Sprites.Get(r.Context(), r.sprite)
	if err != nil {
		return err
	}
	now, before, err := d.Ingress.SetDomain(r.Context(), r.caller, r.PathValue("domain"), r.Host, info.Settings, body.Port)
	if err != nil {
		return err
	}
	reply := d.domainBody(now)
	reply.Previous = before.Sprite
	return r.reply(http.StatusOK, reply)
}

func (d *door) listDomains(r *request, org string) error {
	domains, err := d.Ingress.Domains(r.Context(), r.callerIn(org))
	if err != nil {
		return err
	}
	body := client.DomainList{Domains: make([]client.Domain, len(domains))}
	for i, domain := range domains {
		body.Domains[i] = d.domainBody(domain.Domain)
		body.Domains[i].Problem = domain.Problem
	}
	return r.reply(http.StatusOK, body)
}

func (d *door) removeDomain(r *request, org string) error {
	return r.replyDone(d.Ingress.RemoveDomain(r.Context(), r.callerIn(org), r.PathValue("domain")))
}
