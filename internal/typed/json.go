package typed

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// maxBrackets bounds how deep the parser recurses.
const maxBrackets = 100_000

// No JSON string spans lines, so this is never inside one.
var hashComment = regexp.MustCompile(`(?m)^[ \t]*#`)

// JSON turns JSON with comments and trailing commas into the standard kind, with every value on the line that it was on.
// A comment is // or /* */, or a line that starts with #. Its errors quote no value.
func JSON(text string) ([]byte, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("it is empty")
	} else if strings.Count(text, "[")+strings.Count(text, "{") > maxBrackets {
		return nil, fmt.Errorf("it has more than %d lists and objects", maxBrackets)
	}
	// The parser wants a last comment to end its line.
	standard, err := hujson.Standardize([]byte(hashComment.ReplaceAllString(text, "//") + "\n"))
	if err == nil {
		return standard, nil
	}
	var line int
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d", &line)
	line = min(line, 1+strings.Count(strings.TrimRight(text, "\n"), "\n"))
	if what := Pasted(text, line); what != "" {
		return nil, fmt.Errorf("line %d has %s", line, what)
	}
	cause := cmp.Or(errors.Unwrap(err), err).Error()
	if strings.HasPrefix(cause, "invalid literal") { // which goes on to quote it
		cause = `text goes in double quotes, on one line, with \\ for a backslash`
	}
	return nil, fmt.Errorf("line %d is not valid JSON: %s", line, cause)
}

// UnknownKeys has a sentence for each key of a standard JSON object that is not known, in any case of letters.
func UnknownKeys(object []byte, known ...string) (sentences []string) {
	var given map[string]json.RawMessage
	_ = json.Unmarshal(object, &given) // anything else has no keys
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(known, strings.ToLower(key)) {
			sentences = append(sentences, fmt.Sprintf("unknown key %.80q: %s", key, KeyRemedy(key, known)))
		}
	}
	return sentences
}
