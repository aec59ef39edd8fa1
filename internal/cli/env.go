package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/hob/hob/internal/typed"
)

const (
	envName = `[A-Za-z_][A-Za-z0-9_.-]*`
	blank   = `[\t\p{Zs}]` // text copied from a web page has no-break spaces
)

var (
	envNamePattern = regexp.MustCompile(`^` + envName + `$`)
	envListComma   = regexp.MustCompile(`\\,|,` + envName + `=`)
	envFileStart   = regexp.MustCompile(`^(?:export` + blank + `+)?(` + envName + `)` + blank + `*=`)
	envFileComment = regexp.MustCompile(blank + `#.*`)
	envFileQuoted  = regexp.MustCompile(`^(?s)(?:'([^']*)'|"((?:[^"\\]|\\.)*)")` + blank + `*(?:#[^\n]*)?(?:\n|$)`)
	envFileEscapes = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n", `\$`, `$`)
)

type envFlags struct{ values, files []string }

func (e *envFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&e.values, "env", "e", nil, "set `NAME=VALUE`, or pass on this shell's NAME (repeatable)")
	flags.StringArrayVar(&e.files, "env-file", nil, "read NAME=VALUE lines from a `file` (repeatable; --env wins)")
}

func (e *envFlags) load() (map[string]string, error) {
	env := map[string]string{}
	for _, path := range e.files {
		text, err := typed.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("--env-file: %w", err)
		}
		found, err := parseEnvFile(text)
		if err != nil {
			return nil, fmt.Errorf("%s, %w", path, err)
		}
		maps.Copy(env, found)
	}
	for _, list := range e.values {
		for _, item := range splitEnvList(list) {
			name, value, ok := strings.Cut(item, "=")
			if !envNamePattern.MatchString(name) {
				return nil, usageError("--env takes NAME=VALUE, and %q is not a variable's name", name)
			}
			if !ok {
				if value, ok = os.LookupEnv(name); !ok {
					return nil, usageError("--env %s has no value, and is not set here: write %[1]s=VALUE", name)
				}
			}
			env[name] = value
		}
	}
	return env, nil
}

// splitEnvList splits A=1,B=2 as Fly's CLI does, but only at a comma that NAME= follows and no backslash precedes.
func splitEnvList(list string) []string {
	var items []string
	start := 0
	for _, match := range envListComma.FindAllStringIndex(list, -1) {
		if list[match[0]] == ',' {
			items = append(items, list[start:match[0]])
			start = match[0] + 1
		}
	}
	items = append(items, list[start:])
	for i := range items {
		items[i] = strings.ReplaceAll(items[i], `\,`, ",")
	}
	return items
}

// parseEnvFile reads the dotenv format. The values are often secrets, so unlike the usual libraries it leaves $ alone
// and never quotes the file in an error.
func parseEnvFile(text string) (map[string]string, error) {
	env := map[string]string{}
	for rest := text; ; {
		// Joining two files from Windows leaves a byte-order mark between them.
		rest = strings.TrimLeftFunc(rest, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
		if rest == "" {
			return env, nil
		}
		if rest[0] == '#' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		name, value, after, err := cutAssignment(rest)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", 1+strings.Count(text[:len(text)-len(rest)], "\n"), err)
		}
		env[name], rest = value, after
	}
}

func cutAssignment(text string) (name, value, rest string, err error) {
	start := envFileStart.FindStringSubmatch(text)
	if start == nil {
		return "", "", "", errors.New("write NAME=VALUE, or start a comment with #")
	}
	name, text = start[1], text[len(start[0]):]
	trimmed := strings.TrimLeftFunc(text, func(r rune) bool { return r != '\n' && unicode.IsSpace(r) })
	switch first, _ := utf8.DecodeRuneInString(trimmed); first {
	case '\'', '"':
		quoted := envFileQuoted.FindStringSubmatch(trimmed)
		if quoted == nil {
			return "", "", "", fmt.Errorf("the value of %s starts with a quote, so it must end with one", name)
		}
		return name, quoted[1] + envFileEscapes.Replace(quoted[2]), trimmed[len(quoted[0]):], nil
	case '“', '‘', '„':
		return "", "", "", fmt.Errorf("the value of %s starts with a curly quote: use straight quotes around it", name)
	}
	value, rest, _ = strings.Cut(text, "\n")
	return name, strings.TrimSpace(envFileComment.ReplaceAllString(value, "")), rest, nil
}
