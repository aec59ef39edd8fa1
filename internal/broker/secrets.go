package broker

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/hob/hob/internal/connector"
)

const (
	maxRemembered  = 4096 // connectors
	maxGenerations = 4    // of each one's secret
	// Anything shorter is found in honest text too often.
	minMasked       = 4
	minMaskedBase64 = 8
)

// knownSecrets remembers secrets, since providers may echo them later, even after a refresh.
type knownSecrets struct {
	mu           sync.Mutex
	byConnection *simplelru.LRU[string, []knownSecret] // newest first
}

type knownSecret struct {
	secret connector.Secret
	forms  []form
}

func newKnownSecrets(size int) *knownSecrets {
	byConnection, _ := simplelru.NewLRU[string, []knownSecret](size, nil) // fails only for a size below one
	return &knownSecrets{byConnection: byConnection}
}

func (s *knownSecrets) remember(id string, secret connector.Secret) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, _ := s.byConnection.Get(id)
	if !slices.ContainsFunc(known, func(old knownSecret) bool { return old.secret.Reveal() == secret.Reveal() }) {
		s.byConnection.Add(id, append([]knownSecret{{secret, formsOf(secret.Reveal())}}, known[:min(len(known), maxGenerations-1)]...))
	}
}

func (s *knownSecrets) formsFor(id string) (forms []form) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, _ := s.byConnection.Get(id)
	for _, one := range known {
		forms = append(forms, one.forms...)
	}
	return forms
}

// masksFor covers every secret that the request's host may know, whoever sent it there and when.
func (x *exchange) masksFor(org string, connections []*connector.Connection) masks {
	atOnce, cancel := context.WithCancel(x.ctx)
	cancel() // a request does not wait for the refresh of a secret that it has no use for
	var forms []form
	for _, c := range connections {
		// A bucket's secret is never sent, and masking would spoil the signature of a sprite's own request to that host.
		if c.Bucket == nil && slices.ContainsFunc(c.Hosts, func(h connector.Host) bool { return h.Name == x.to.host }) {
			if secret, err := x.broker.opts.Connections.Secret(atOnce, org, c.ID); err == nil {
				x.broker.secrets.remember(c.ID, secret)
			}
			forms = append(forms, x.broker.secrets.formsFor(c.ID)...)
		}
	}
	return masks{}.with(forms...)
}

var percentEscape = regexp.MustCompile(`%[0-9A-F]{2}`)

// formsOf lists the ways in which servers commonly write a secret back.
func formsOf(secret string) (forms []form) {
	if len(secret) < minMasked {
		return nil
	}
	if _, token, hasScheme := strings.Cut(secret, " "); hasScheme && !strings.Contains(token, " ") {
		forms = formsOf(token) // the secret is a header's whole value, such as "Token abc"
	}
	texts := []string{secret, html.EscapeString(secret)}

	query := url.QueryEscape(secret)
	component := strings.ReplaceAll(query, "+", "%20")
	for _, escaped := range []string{
		query, component, url.PathEscape(secret), url.QueryEscape(query),
		strings.ReplaceAll(component, "%2F", "/"),                                                          // Python
		strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*").Replace(component), // JavaScript
	} {
		texts = append(texts, escaped, percentEscape.ReplaceAllStringFunc(escaped, strings.ToLower))
	}

	forHTML, _ := json.Marshal(secret) // a string always marshals
	for _, quoted := range []string{string(forHTML), strconv.Quote(secret), strconv.QuoteToASCII(secret)} {
		quoted = quoted[1 : len(quoted)-1]
		texts = append(texts, quoted,
			strings.ReplaceAll(quoted, "/", `\/`),     // PHP
			strings.ReplaceAll(quoted, "=", `\u003d`), // Gson
			strings.ReplaceAll(quoted, "+", `\u002B`)) // .NET
	}

	// Within longer base64, such as Basic credentials, a secret has one of three alignments.
	for shift := range 3 {
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			encoded := encoding.EncodeToString(append(make([]byte, shift), secret...))
			if own := encoded[(shift*8+5)/6 : (shift+len(secret))*8/6]; len(own) >= minMaskedBase64 {
				texts = append(texts, own, url.QueryEscape(own), strings.ReplaceAll(own, "/", `\/`))
			}
		}
	}
	slices.Sort(texts)
	for _, text := range slices.Compact(texts) {
		forms = append(forms, newForm(text))
	}
	return forms
}
