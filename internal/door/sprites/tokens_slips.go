package sprites

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// limitFields are those of a request for a token that make it narrower.
var limitFields = []string{"prefix", "sprite", "label", "max_sprites", "read_only", "expires", "member"}

// otherWordsForLimits are what other APIs call them, in lower-case letters alone.
var otherWordsForLimits = regexp.MustCompile(`^(` +
	`scope|permission|role|access|limit|restriction|count|max|maxcount|ttl|ttlsecond|lifetime|duration|validuntil|org|organi[sz]ation|` +
	`expir[a-z]*|(name|sprite)?prefixe?|sprite(id|name|label|limit)|member(id|email))s?$`)

var notALetter = regexp.MustCompile(`[^a-z]+`)

func lettersOf(name string) string { return notALetter.ReplaceAllString(strings.ToLower(name), "") }

// isNear reports whether two words are the same once each has lost at most a letter, as after one slip of the fingers.
func isNear(a, b string) bool {
	if max(len(a)-len(b), len(b)-len(a)) > 1 {
		return false
	}
	without := func(word string, i int) string { return word[:i] + word[min(i+1, len(word)):] }
	for i := range len(a) + 1 {
		for j := range len(b) + 1 {
			if without(a, i) == without(b, j) {
				return true
			}
		}
	}
	return false
}

func looksLikeLimit(name string) bool {
	name = lettersOf(name)
	return otherWordsForLimits.MatchString(name) || slices.ContainsFunc(limitFields, func(field string) bool { return isNear(name, lettersOf(field)) })
}

// decodeTokenRequest is decode, but refuses an unknown name that was plainly meant as a limit: to ignore it would give a
// wider token.
func (r *request) decodeTokenRequest(into any) error {
	var body json.RawMessage
	var fields map[string]json.RawMessage
	if err := r.decode(&body); err != nil {
		return err
	} else if err := decodeJSON(body, &fields); err != nil {
		return err
	}
	known := strings.Join(limitFields, ", ")
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		isKnown := slices.ContainsFunc(limitFields, func(field string) bool { return strings.EqualFold(field, name) })
		if !isKnown && string(fields[name]) != "null" && looksLikeLimit(name) {
			return badRequest("the field %.80q looks like a limit, but hob has none of that name; it has %s", name, known)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.query.Values)) {
		if looksLikeLimit(name) {
			return badRequest("the parameter %.80q looks like a limit; those go in the body, and are %s", name, known)
		}
	}
	return decodeJSON(body, into)
}
