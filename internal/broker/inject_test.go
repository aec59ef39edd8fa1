package broker

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hob/hob/internal/connector"
	"github.com/hob/hob/internal/policy"
)

type headerParts = map[string][]policy.ValuePart

func plainValue(text string) []policy.ValuePart { return []policy.ValuePart{{Text: text}} }

const storedSecret = "stored-Secret-42"

// inject gives the guest some rules, and their owner the secret "known".
func (w *world) inject(rules ...policy.Injection) {
	w.caller.injections = policy.Injections{Owner: "ci-", Rules: rules}
	w.broker.opts.Vault = func(org, owner, reference string) (connector.Secret, error) {
		if org != "org" || owner != "ci-" || reference != "known" {
			return connector.Secret{}, errors.New("there is no such secret")
		}
		return connector.NewSecret(storedSecret + " "), nil
	}
}

func TestTheMostSpecificInjectionAloneApplies(t *testing.T) {
	w := newWorld(t)
	w.inject(
		policy.Injection{Domain: "*.test", Headers: headerParts{"X-Rule": plainValue("wide"), "X-Wide": plainValue("1")}},
		policy.Injection{Domain: "*.a.test", Headers: headerParts{"X-Rule": plainValue("narrow")}},
		policy.Injection{Domain: "b.a.test", Headers: headerParts{"X-Rule": plainValue("exact")}},
		policy.Injection{Domain: "spared.a.test"},
	)
	for target, wanted := range map[string]string{
		"https://a.test": "wide1", "https://xa.test": "wide1", "https://c.b.a.test": "narrow", "https://b.a.test": "exact",
		"https://spared.a.test": "own", "https://a.test.example": "own", "https://a.test:8443": "own", "http://a.test": "own",
	} {
		got := w.passes(request("GET", target, nil, "X-Rule: own", "X-Forwarded-Host: elsewhere.test")).Header
		want(t, target+" may be rerouted", got.Get("X-Forwarded-Host") != "", wanted == "own")
		want(t, target, got.Get("X-Rule")+got.Get("X-Wide"), wanted)
	}
	w.caller.isRouted.Store(true)
	got := w.passes(request("GET", "http://b.a.test", nil, "X_rule: own")).Header
	want(t, "on a route", fmt.Sprint(got["X-Rule"], got["X_rule"]), "[exact] []")
}

func TestInjectedCredentialsAreMaskedAndOtherValuesAreNot(t *testing.T) {
	w := newWorld(t)
	w.inject(policy.Injection{Domain: "a.test", Headers: headerParts{
		"X-Stored": {{Text: "v1 "}, {Secret: "known"}}, "Authorization": plainValue("Bearer plain-key"), "Accept": plainValue("application/json"),
	}})
	got := w.passes(request("GET", "https://a.test/", nil, "X-Forwarded-Host: elsewhere.test")).Header
	want(t, "what is sent", got.Get("X-Stored")+got.Get("X-Forwarded-Host"), "v1 "+storedSecret)
	want(t, "the log", w.lastEvent().Rule, "with the headers for a.test")

	w.answer(func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprint(rw, r.Header["X-Stored"], r.Header["Authorization"], r.Header["Accept"])
	})
	want(t, "the echo", w.get("https://a.test/").body, fmt.Sprintf("[v1 %s] [%s] [application/json]", stars(storedSecret), stars("Bearer plain-key")))
}

func TestAnInjectionSendsNothingThatItShouldNot(t *testing.T) {
	w := newWorld(t)
	w.inject(
		policy.Injection{Domain: "missing.test", Headers: headerParts{"X-Key": {{Secret: "unknown"}}}},
		policy.Injection{Domain: "a.test", Headers: headerParts{"X-Key": {{Secret: "known"}}}, Expected: map[string]string{"X-Key": "the placeholder"}},
		policy.Injection{Domain: apiHost, Headers: headerParts{"X-Copy": plainValue(placeholder)}},
	)
	w.refuses(request("GET", "https://missing.test/", nil), http.StatusBadGateway, "no such secret")
	misdirected := request("GET", "https://a.test/", nil, "X-Key: the placeholder")
	misdirected.Host = "elsewhere.test"
	w.refuses(misdirected, http.StatusMisdirectedRequest, "open another")
	for sent, wanted := range map[string]string{"the placeholder": storedSecret, "a guess": ""} {
		want(t, sent, w.passes(request("GET", "https://a.test/", nil, "X-Key: "+sent)).Header.Get("X-Key"), wanted)
	}
	want(t, "a connector's placeholder", w.passes(request("GET", api, nil)).Header.Get("X-Copy"), placeholder)
}

func TestALimitedTokensRuleTellsNothingOfAConnectorsSecret(t *testing.T) {
	w := newWorld(t)
	lead := strings.Repeat("x", 2*len(secret)) // since the longest mask goes first
	w.answerWith(lead+secret, "Content-Type: text/plain")
	for _, guess := range []string{secret[:1], "?"} {
		w.inject(policy.Injection{Domain: apiHost, Headers: headerParts{"X-Key": plainValue(lead + guess)}})
		want(t, "the echo, with the guess "+guess, w.get(api).body, lead+stars(secret))
	}
}

func TestARuleCannotHideAMethodFromAConnector(t *testing.T) {
	w := newWorld(t)
	w.inject(policy.Injection{Domain: apiHost, Headers: headerParts{"content_type": plainValue("application/x-www-form-urlencoded")}})
	post := func() *http.Request {
		return request("POST", api, strings.NewReader("_method=DELETE"), "Content-Type: text/plain")
	}
	w.passes(post())
	w.setRules(policy.Access{AllowedMethods: []string{"POST"}})
	w.refuses(post(), http.StatusForbidden, "content_type")
}
