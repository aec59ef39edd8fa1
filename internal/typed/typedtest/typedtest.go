// Package typedtest saves a text again as people and their editors would.
package typedtest

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// Variants returns, by name, files that must mean what text does. Comment is what starts a comment line in its format.
func Variants(text, comment string) map[string]string {
	text = strings.TrimSuffix(text, "\n") + "\n"
	variants := map[string]string{
		"plain":            text,
		"no last line end": strings.TrimSuffix(text, "\n"),
		"CRLF":             strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(text, "\n", "\r"),
		"byte-order mark":  "\ufeff" + text,
		"comments":         comment + " Zoë's \"first\" = 1\n" + text + comment + "last",
		"stray spaces":     "\n \t" + strings.ReplaceAll(text, "\n", " \t\n  ") + "\n\n",
	}
	all := strings.ReplaceAll(comment+" first\n"+variants["stray spaces"]+comment+" last\n", "\n", "\r\n")
	variants["all at once"] = "\ufeff" + all
	for name, order := range map[string]unicode.Endianness{"UTF-16LE": unicode.LittleEndian, "UTF-16BE": unicode.BigEndian} {
		variants[name], _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(all) // it encodes any text
	}
	return variants
}
