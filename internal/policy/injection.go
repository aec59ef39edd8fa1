package policy

import "strings"

// Injections are the headers that hob sets in one sprite's requests. They open no destination.
type Injections struct {
	Rules []Injection `json:"rules,omitempty"`
	// Owner is the prefix of the token that set them. Only that prefix's secrets can be named.
	Owner string `json:"owner,omitempty"`
}

// Injection is headers for the hosts of a normal domain pattern.
type Injection struct {
	Domain  string                 `json:"domain"`
	Headers map[string][]ValuePart `json:"headers,omitempty"`
	// Expected has the headers that are set only in a request that has them with this value, and removed from any other.
	Expected map[string]string `json:"expected,omitempty"`
}

// ValuePart is some text of a header's value, or else the name of a secret.
type ValuePart struct {
	Text   string `json:"text,omitempty"`
	Secret string `json:"secret,omitempty"`
}

// For returns, in order, the rules of the most specific pattern that covers a host.
func (in Injections) For(host string) (rules []Injection) {
	if !isMatchable(host) || host == GatewayName {
		return nil
	}
	best := 0
	for _, rule := range in.Rules {
		rank := 0
		if suffix, wild := strings.CutPrefix(rule.Domain, "*"); rule.Domain == host {
			rank = len(host) + 1
		} else if wild && strings.HasPrefix(suffix, ".") && strings.HasSuffix(host, suffix) {
			rank = len(suffix)
		}
		if rank > best {
			best, rules = rank, nil
		}
		if rank > 0 && rank == best {
			rules = append(rules, rule)
		}
	}
	return rules
}
