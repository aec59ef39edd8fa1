package broker

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hob/hob/internal/connector"
	"github.com/hob/hob/internal/egress"
	"github.com/hob/hob/internal/policy"
)

const (
	minMaskedText         = 8
	maxInjectedRemembered = 64 // secrets, for each machine
)

// credentialHeader matches the names of the headers whose plain text is masked. To mask others, such as a media type,
// would spoil honest replies.
var credentialHeader = regexp.MustCompile(`(?i)auth|key|token|secret|pass|cookie|session|signature|credential|jwt`)

// CheckInjectable says why no injection may set a header.
func CheckInjectable(name string) error {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return fmt.Errorf("%.80q is not a header's name", name)
	case slices.ContainsFunc(slices.Concat(framing, hopByHop, rerouting, overrideHeaders), func(other string) bool { return isSameHeader(name, other) }):
		return fmt.Errorf("the header %.80q frames or reroutes a request, so no rule may set it", name)
	}
	return nil
}

// injected is what the sprite's injections do to one request.
type injected struct {
	pattern string
	headers []injectedHeader
	masked  map[string][]form // by secret
}

type injectedHeader struct {
	name, value string
	remove      bool
}

func (in injected) apply(header http.Header) {
	for _, h := range in.headers {
		if deleteHeader(header, h.name); !h.remove {
			header.Set(h.name, h.value)
		}
	}
}

// prepareInjection also masks the secrets of the headers that it leaves out, since the host may know them already.
func (x *exchange) prepareInjection(org string) error {
	if x.isByGateway || !egress.InjectsAt(x.caller, x.to.host, x.to.port, !x.to.isPlain) {
		return nil
	}
	all := x.caller.Injections()
	x.injected.masked = map[string][]form{}
	for _, rule := range all.For(x.to.host) {
		x.injected.pattern = rule.Domain
		for name, parts := range rule.Headers {
			if isSameHeader(name, "Content-Type") && x.judgesMethods() { // the body is searched for an override as the type that the guest gave
				return forbid("a connector here has rules about methods, so the headers for %s cannot include %s; have the program send it", rule.Domain, name)
			}
			expected, isConditional := rule.Expected[name]
			h := injectedHeader{name: name, remove: isConditional && !slices.Equal(x.r.Header.Values(name), []string{expected})}
			var err error
			if h.value, err = x.fill(org, all.Owner, name, parts); err != nil && !h.remove {
				return refuse(http.StatusBadGateway, "credential_unavailable", "nothing was sent, since the header %s for %s cannot be set: %v", name, rule.Domain, err)
			}
			x.injected.headers = append(x.injected.headers, h)
		}
	}
	// Whoever chooses a mask can test guesses at a connector's secret, or spoil its mask with one that overlaps it.
	if all.Owner == "" || len(x.masks) == 0 {
		x.masks = x.masks.with(slices.Concat(slices.Collect(maps.Values(x.injected.masked))...)...)
	}
	return nil
}

func (x *exchange) fill(org, owner, name string, parts []policy.ValuePart) (string, error) {
	var value strings.Builder
	for _, part := range parts {
		if value.WriteString(part.Text); part.Secret == "" {
			continue
		}
		secret, err := x.broker.opts.Vault(org, owner, part.Secret)
		if err != nil {
			return "", err
		}
		x.injected.mask(x.injectedSecrets, owner+"/"+part.Secret, connector.NewSecret(strings.TrimSpace(secret.Reveal()))) // as it may be echoed
		if value.WriteString(secret.Reveal()); value.Len() > maxHeaderBytes {
			return "", fmt.Errorf("with its secrets it is longer than %d KiB", maxHeaderBytes>>10)
		}
	}
	if len(parts) == 1 && len(parts[0].Text) >= minMaskedText && credentialHeader.MatchString(name) {
		x.injected.mask(x.injectedSecrets, "\x00"+parts[0].Text, connector.NewSecret(parts[0].Text))
	}
	return strings.Trim(value.String(), " \t"), nil // or HTTP/2 would send it malformed
}

func (in injected) mask(known *knownSecrets, id string, secret connector.Secret) {
	known.remember(id, secret)
	if in.masked[id] = known.formsFor(id); in.masked[id] == nil { // it is very short, or other requests have pushed it out already
		in.masked[id] = formsOf(secret.Reveal())
	}
}
