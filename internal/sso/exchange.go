package sso

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/oidc"
	"github.com/hob/hob/internal/team"
)

const (
	maxCode = 8 << 10
	google  = "https://accounts.google.com"
)

var errorCodePattern = regexp.MustCompile(`^[a-z_]{1,40}$`)

// errorCode is all that is repeated of a provider's error. Its description may quote the secret, or be a stranger's text.
func errorCode(code string) string {
	if errorCodePattern.MatchString(code) {
		return code
	}
	return "no reason given"
}

func (s *Service) configOf(org string, p *catalog.Provider, found oidc.Metadata) *oauth2.Config {
	endpoint := oauth2.Endpoint{AuthURL: found.AuthURL, TokenURL: found.TokenURL, AuthStyle: oauth2.AuthStyleInHeader}
	switch inBody := slices.Contains(found.AuthMethods, "client_secret_post"); {
	case p.Secret == nil || inBody && !slices.Contains(found.AuthMethods, "client_secret_basic"):
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	case inBody: // a client may be registered for only one of the two
		endpoint.AuthStyle = oauth2.AuthStyleAutoDetect
	}
	return &oauth2.Config{ClientID: p.ClientID, Endpoint: endpoint, RedirectURL: s.RedirectURI(org), Scopes: []string{"openid", "email", "profile"}}
}

// ask exchanges the code in a provider's answer for the person that it stands for. It keeps none of the provider's tokens.
func (s *Service) ask(ctx context.Context, p *catalog.Provider, a attempt, answer url.Values) (nobody team.Person, err error) {
	switch code := answer.Get("code"); {
	case answer.Has("iss") && answer.Get("iss") != p.Issuer:
		return nobody, refuse(http.StatusForbidden, "the answer came from another identity provider than the organization's; begin again")
	case answer.Has("error") || code == "" || len(code) > maxCode:
		return nobody, refuse(http.StatusForbidden, "the identity provider did not sign you in (%s)", errorCode(answer.Get("error")))
	}
	found, err := s.Issuers.Discover(ctx, p.Issuer)
	if err != nil {
		return nobody, err
	}
	config := s.configOf(a.Org, p, found)
	if p.Secret != nil {
		secret, err := s.Teams.Catalog.Keys().Open(nil, p.Secret, secretContext(a.Org, p.Issuer))
		if err != nil {
			return nobody, fmt.Errorf("open the client secret: %w", err)
		}
		config.ClientSecret = string(secret)
	}
	tokens, err := config.Exchange(context.WithValue(ctx, oauth2.HTTPClient, s.Issuers.Client()), answer.Get("code"), oauth2.VerifierOption(a.verifier()))
	if said, ok := errors.AsType[*oauth2.RetrieveError](err); ok && said.Response.StatusCode >= http.StatusInternalServerError {
		return nobody, fmt.Errorf("%w: its token endpoint answered with status %d", oidc.ErrUnavailable, said.Response.StatusCode)
	} else if ok {
		return nobody, refuse(http.StatusForbidden, "the identity provider refused to finish the sign-in (%s); begin again, "+
			"and if that fails too, have an admin check the client id and secret", errorCode(said.ErrorCode))
	} else if err != nil {
		return nobody, fmt.Errorf("%w: %.300s", oidc.ErrUnavailable, err.Error())
	}
	raw, _ := tokens.Extra("id_token").(string)
	said, err := s.verify(ctx, p, a, raw)
	if err != nil {
		return nobody, err
	}
	if (said.Email == "" || said.Verified == nil && said.DomainVerified == nil) && found.UserInfoURL != "" {
		s.complete(ctx, &said, found.UserInfoURL, tokens)
	}
	return said.person(p), nil
}

// claims are what hob reads of an ID token, or of the userinfo endpoint.
type claims struct {
	Subject  string `json:"sub"`
	Party    string `json:"azp"`
	Email    string `json:"email"`
	Name     string `json:"name"`
	Verified any    `json:"email_verified"` // some providers write it as a string

	DomainVerified any    `json:"xms_edov"` // Microsoft Entra's, which sends no email_verified
	Workspace      string `json:"hd"`       // Google's
}

func (s *Service) verify(ctx context.Context, p *catalog.Provider, a attempt, raw string) (said claims, err error) {
	token, err := s.Issuers.Verify(ctx, p.Issuer, p.ClientID, raw)
	fault := ""
	switch {
	case errors.Is(err, oidc.ErrInvalid):
		fault = strings.TrimPrefix(err.Error(), oidc.ErrInvalid.Error()+": ")
	case err != nil:
		return said, err
	case token.Nonce != a.nonce():
		fault = "its nonce is not this sign-in's"
	case token.Claims(&said) != nil:
		fault = "a claim has the wrong type"
	case said.Party != p.ClientID && (said.Party != "" || len(token.Audience) > 1):
		fault = "it was issued to another client"
	default:
		return said, nil
	}
	return said, refuse(http.StatusForbidden, "the identity provider's ID token is not valid: %s", fault)
}

// complete is for a provider that keeps the email out of its ID tokens. A member who has signed in before needs none, so
// a failure is not the sign-in's.
func (s *Service) complete(ctx context.Context, said *claims, address string, tokens *oauth2.Token) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return
	}
	tokens.SetAuthHeader(req)
	resp, err := s.Issuers.Client().Do(req)
	if err != nil {
		s.Log.WarnContext(ctx, "an identity provider's userinfo endpoint failed", "error", err)
		return
	}
	defer resp.Body.Close()
	var more claims
	if resp.StatusCode == http.StatusOK && json.NewDecoder(resp.Body).Decode(&more) == nil && more.Subject == said.Subject {
		said.Email, said.Verified, said.DomainVerified, said.Name = more.Email, more.Verified, nil, cmp.Or(said.Name, more.Name)
	}
}

func (c claims) person(p *catalog.Provider) team.Person {
	person := team.Person{Subject: c.Subject, Name: c.Name}
	verified := c.Verified
	if verified == nil {
		verified = c.DomainVerified
	}
	if verified != true && verified != "true" {
		return person
	}
	email := auth.NormalEmail(c.Email)
	_, domain, _ := strings.Cut(email, "@")
	// Anyone can make a private Google account with their address at work, and keep it once that is somebody else's.
	isPrivate := p.Issuer == google && c.Workspace == ""
	if !isPrivate || domain == "gmail.com" {
		person.Email, person.MayJoin = email, !isPrivate && slices.Contains(p.Domains, domain)
	}
	return person
}
