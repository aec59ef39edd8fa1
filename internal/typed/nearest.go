package typed

import (
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// maxWord spares the comparison of what is no mistyped word.
const maxWord = 100

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

func fold(word string) string { return separators.Replace(strings.ToLower(word)) }

// Nearest returns the known word that word was most likely meant to be, or "" if none is near.
// Case, dashes and underscores do not count. Of equally near ones, it returns the first.
func Nearest(word string, known []string) (nearest string) {
	if word = fold(word); word == "" || len(word) > maxWord {
		return ""
	}
	slips := min(max(len(word)/3, 1), 3) // as many as leave it the same word
	best := slips + 2
	for _, candidate := range known {
		folded := fold(candidate)
		distance := levenshtein.Distance(word, folded, nil)
		switch {
		case distance == 2 && sameLetters(word, folded): // a swap is one slip
			distance = 1
		case distance <= slips:
		case min(len(word), len(folded)) >= 3 && (strings.HasPrefix(folded, word) || strings.HasPrefix(word, folded)):
			distance = slips + 1
		default:
			continue
		}
		if distance < best {
			nearest, best = candidate, distance
		}
	}
	return nearest
}

func sameLetters(a, b string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b))))
}

// KeyRemedy says what to write in place of an unknown key: the nearest known one, or failing that, all.
func KeyRemedy(key string, known []string) string {
	if nearest := Nearest(key, known); nearest != "" {
		return "did you mean " + nearest + "?"
	}
	return "the keys are " + strings.Join(known, ", ")
}
