package e2b

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hob/hob/internal/broker"
	"github.com/hob/hob/internal/policy"
	"github.com/hob/hob/internal/vault"
)

const (
	maxHeaderRules      = 128
	maxHeadersForDomain = 32
	maxInjectedName     = 128
	maxInjectedValue    = 8 << 10
	maxInjectedBytes    = 256 << 10
	maxSecretsInValue   = 4

	placeholderStart = "${e2b."
)

var secretReference = regexp.MustCompile(`^secrets\.((?:` + regexp.QuoteMeta(vault.RandomPrefix) + `)?[A-Za-z0-9_-]{1,128})\}`)

func secretPlaceholder(reference string) string {
	return placeholderStart + "secrets." + reference + "}"
}

// headerRules are by domain.
type headerRules map[string][]headerRule

type headerRule struct {
	Transform struct {
		Headers map[string]string `json:"headers,omitempty"`
	} `json:"transform,omitzero"`
}

// injections has errors that never repeat a value.
func (rules headerRules) injections(owner string) (all policy.Injections, _ error) {
	size := 0
	for _, key := range slices.Sorted(maps.Keys(rules)) {
		domain, err := parseDomain(key)
		if _, isRange := parseRange(key); isRange || domain == "*" || domain == policy.GatewayName {
			err = fmt.Errorf("%.300q cannot have rules; give a domain such as api.example.com or *.example.com", key)
		} else if err == nil && slices.ContainsFunc(all.Rules, func(other policy.Injection) bool { return other.Domain == domain }) {
			err = fmt.Errorf("%s is given twice; put its rules in one list", domain)
		}
		if err != nil {
			return all, fmt.Errorf("rules: %w", err)
		}
		made, bytes, err := injectionsFor(domain, rules[key])
		if err != nil {
			return all, fmt.Errorf("rules for %s: %w", domain, err)
		}
		if all.Owner, all.Rules, size = owner, append(all.Rules, made...), size+bytes; len(all.Rules) > maxHeaderRules || size > maxInjectedBytes {
			return all, fmt.Errorf("rules may have %d rules, and %d KiB of headers in all", maxHeaderRules, maxInjectedBytes>>10)
		}
	}
	return all, nil
}

func injectionsFor(domain string, rules []headerRule) (made []policy.Injection, size int, _ error) {
	if len(rules) == 0 {
		rules = []headerRule{{}} // it still keeps a wildcard's headers from the domain
	}
	var names []string
	for _, rule := range rules {
		one := policy.Injection{Domain: domain, Headers: map[string][]policy.ValuePart{}, Expected: map[string]string{}}
		for name, value := range rule.Transform.Headers {
			folded := strings.ReplaceAll(strings.ToLower(name), "_", "-")
			if err := broker.CheckInjectable(name); err != nil {
				return nil, 0, err
			} else if len(name) > maxInjectedName || len(value) > maxInjectedValue || len(names) == maxHeadersForDomain {
				return nil, 0, fmt.Errorf("a domain may have %d headers, with names of %d bytes and values of %d", maxHeadersForDomain, maxInjectedName, maxInjectedValue)
			} else if slices.Contains(names, folded) {
				return nil, 0, fmt.Errorf("the header %s is given twice; keep one", name)
			}
			value = strings.Trim(value, " \t")
			parts, err := parseHeaderValue(value)
			if err != nil {
				return nil, 0, fmt.Errorf("the header %s: %w", name, err)
			}
			one.Headers[name], names, size = parts, append(names, folded), size+len(name)+len(value)
			if slices.ContainsFunc(parts, func(p policy.ValuePart) bool { return strings.HasPrefix(p.Secret, vault.RandomPrefix) }) {
				one.Expected[name] = value
			}
		}
		made = append(made, one)
	}
	return made, size, nil
}

func parseHeaderValue(value string) (parts []policy.ValuePart, _ error) {
	if !httpguts.ValidHeaderFieldValue(value) {
		return nil, errors.New("its value has a line break or another control character")
	} else if strings.Count(value, placeholderStart) > maxSecretsInValue {
		return nil, fmt.Errorf("its value has more than %d placeholders", maxSecretsInValue)
	}
	for {
		text, rest, found := strings.Cut(value, placeholderStart)
		if text != "" {
			parts = append(parts, policy.ValuePart{Text: text})
		}
		match := secretReference.FindStringSubmatch(rest)
		switch {
		case !found:
			return parts, nil
		case strings.HasPrefix(rest, "identity."):
			return nil, errors.New("it names a token of iam, and hob issues none; use a secret")
		case match == nil:
			return nil, fmt.Errorf("it has a placeholder that is not of the form %s", secretPlaceholder("NAME"))
		}
		parts, value = append(parts, policy.ValuePart{Secret: strings.ToLower(match[1])}), rest[len(match[0]):]
	}
}

// headerRulesOf leaves out the headers with a random placeholder, which is itself a credential.
func headerRulesOf(all policy.Injections) headerRules {
	rules := headerRules{}
	for _, one := range all.Rules {
		var rule headerRule
		for name, parts := range one.Headers {
			if _, isRandom := one.Expected[name]; isRandom {
				continue
			} else if rule.Transform.Headers == nil {
				rule.Transform.Headers = map[string]string{}
			}
			rule.Transform.Headers[name] = headerValueOf(parts)
		}
		rules[one.Domain] = append(rules[one.Domain], rule)
	}
	return rules
}

func headerValueOf(parts []policy.ValuePart) (value string) {
	for _, part := range parts {
		if value += part.Text; part.Secret != "" {
			value += secretPlaceholder(part.Secret)
		}
	}
	return value
}
