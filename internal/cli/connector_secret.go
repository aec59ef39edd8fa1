package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hob/hob/internal/typed"
)

const maxSecretInput = 64 << 10

// secretSource is where a secret is read from. It is never an argument, which other users and the shell's history see.
// Its errors do not repeat a value that could be the secret, given by mistake.
type secretSource struct {
	variable, file string
	prefix         string // of its flags
	set            *pflag.FlagSet
}

func (s *secretSource) register(flags *pflag.FlagSet, prefix, what string) {
	s.set, s.prefix = flags, prefix
	flags.StringVar(&s.variable, prefix+"from-env", "", "read "+what+" from this environment `variable`")
	flags.StringVar(&s.file, prefix+"from-file", "", "read "+what+" from this `file`; - is standard input, or a hidden prompt on a terminal")
}

func (s *secretSource) isGiven() bool {
	return s.set.Changed(s.prefix+"from-env") || s.set.Changed(s.prefix+"from-file")
}

var (
	usualVariable = regexp.MustCompile(`^[A-Z]+(_[A-Z0-9]+)*$`)
	looksLikeKey  = regexp.MustCompile(`^(gh[pousr]_|github_pat_|xox[a-z][.-]|sk[-_]|AIza)[\w.-]{16,}$`)
)

// readSecret reads standard input if no flag says otherwise.
func (a *app) readSecret(s *secretSource, what string) (string, error) {
	fromEnv, fromFile := s.set.Changed(s.prefix+"from-env"), s.set.Changed(s.prefix+"from-file")
	input, where := a.stdin, "standard input"
	switch {
	case fromEnv && fromFile:
		return "", usageError("give one of --%sfrom-env and --%[1]sfrom-file", s.prefix)
	case fromEnv && os.Getenv(s.variable) != "":
		return os.Getenv(s.variable), nil
	case fromEnv && usualVariable.MatchString(s.variable):
		return "", fmt.Errorf("the variable %s is empty, or is not exported", s.variable)
	case fromEnv:
		return "", usageError("no variable has that name; --%sfrom-env takes a name such as GH_TOKEN, with no $", s.prefix)
	case fromFile && s.file != "-":
		file, err := os.Open(s.file)
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			return "", fmt.Errorf("cannot open the file after --%sfrom-file: %w", s.prefix, failed.Err)
		}
		defer file.Close()
		input, where = file, s.file
	case isTerminal(a.stdin):
		return a.askSecret(escape(what) + " (hidden): ")
	}
	text, err := typed.Read(where, input)
	switch text = typed.Value(text); {
	case err != nil:
		return "", err
	case len(text) > maxSecretInput:
		return "", fmt.Errorf("%s is too long to be a secret", where)
	case text == "":
		return "", fmt.Errorf("%s is empty; give the secret there, or with --%sfrom-env", where, s.prefix)
	}
	return text, nil
}

// noSecretAmong is argCount for a command to which people may try to pass a secret.
func noSecretAmong(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		for i, arg := range args {
			if i >= most || looksLikeKey.MatchString(arg) {
				return fmt.Errorf("a secret is never an argument: use --from-env, --from-file or standard input; usage: %s", cmd.UseLine())
			}
		}
		return argCount(least, most)(cmd, args)
	}
}
