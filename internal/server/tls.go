package server

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/hob/hob/internal/certs"
	"github.com/hob/hob/internal/ingress"
)

// startTLS gives the front its certificates, and returns next with what plain HTTP is then still for.
func (s *server) startTLS(in *ingress.Ingress, mayCertify func(context.Context, string) error, next http.Handler) (http.Handler, error) {
	settings := s.config.TLS
	if !settings.isOwn() {
		return next, nil
	}
	if settings.Mode == "files" {
		files, err := certs.OpenFiles(settings.Cert, settings.Key, s.log)
		if err != nil {
			return nil, err
		}
		if err := files.Doubt("any-sprite." + in.Domain); err != nil {
			s.log.Warn("browsers will refuse sprites' URLs", "error", err)
		}
		s.front.setCertificates(files.Certificate)
		return insistOnTLS(in.Site, next), nil
	}
	opts := certs.Options{
		Catalog: s.catalog, Allow: mayCertify, Tidies: s.fleet.Campaign(certificatesJob).ShouldRun, Log: s.log,
		Directory: settings.ACMEURL, Email: settings.ACMEEmail, RootsFile: settings.ACMERoots, TLSAddress: s.front.address, HTTPAddress: s.front.httpAddress,
	}
	if settings.Mode == "wildcard" {
		provider := &certs.RFC2136{Server: settings.DNSServer, KeyName: settings.DNSKeyName, Algorithm: settings.DNSKeyAlgorithm, Secret: settings.DNSKeySecret}
		opts.Wildcard = &certs.Wildcard{Domain: s.config.Domain, Provider: provider, Resolver: settings.DNSServer, Wait: settings.DNSWait}
	}
	issuer, err := certs.Start(opts)
	if err != nil {
		return nil, err
	}
	s.onClose(issuer.Close)
	s.front.setCertificates(issuer.Certificate)
	return issuer.AnswerChallenges(insistOnTLS(in.Site, next)), nil
}

// insistOnTLS leaves plain HTTP to this machine's own clients of the API, and to checks of health by address.
func insistOnTLS(site ingress.Site, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil {
			next.ServeHTTP(w, r)
			return
		}
		host := (&url.URL{Host: r.Host}).Hostname()
		peer, _ := netip.ParseAddrPort(r.RemoteAddr)
		local := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).AddrPort()
		isLocal := peer.Addr().IsLoopback() || peer.Addr().Unmap() == local.Addr().Unmap()
		if (net.ParseIP(host) != nil || host == "localhost") && (isLocal || r.URL.Path == "/healthz") {
			next.ServeHTTP(w, r)
			return
		}
		if net.ParseIP(host) != nil || host == "" {
			host = site.Domain
		}
		defer dismiss(w, r)()
		w.Header().Set("Connection", "close")
		w.Header().Set("Location", site.Origin(host)+(&url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}).RequestURI())
		w.WriteHeader(http.StatusPermanentRedirect)
	})
}
