package server

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"

	"github.com/hob/hob/internal/typed"
)

// configFile is a parsed TOML file. The zero value is an absent one.
type configFile struct {
	path   string
	values map[string]any // by key, with underscores for dashes
}

func findConfigFile(flags *pflag.FlagSet) (configFile, error) {
	path, origin := os.Getenv("HOB_CONFIG"), "HOB_CONFIG"
	if flags != nil && flags.Changed("config") {
		path, origin = flags.Lookup("config").Value.String(), "--config"
	}
	optional := path == ""
	if optional {
		dir, err := os.UserConfigDir()
		if err != nil {
			return configFile{}, nil // with no home folder there is no default file
		}
		path, origin = filepath.Join(dir, "hob", "server.toml"), "default"
	}
	var err error
	if !optional {
		if path, err = absolutePath(path, ""); err != nil {
			return configFile{}, fmt.Errorf("bad value from %s: %w", origin, err)
		}
	}
	file, err := os.Open(path)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return configFile{}, nil
	}
	if err != nil {
		return configFile{}, fmt.Errorf("read the %s configuration file: %w", origin, err)
	}
	defer file.Close()
	return parseConfigFile(path, file)
}

func parseConfigFile(path string, r io.Reader) (configFile, error) {
	text, err := typed.Read(path, r)
	if err != nil {
		return configFile{}, fmt.Errorf("read the configuration file: %w", err)
	}
	var given map[string]any
	if err := toml.Unmarshal([]byte(text), &given); err != nil {
		return configFile{}, explainSyntax(path, text, err)
	}
	file := configFile{path: path, values: map[string]any{}}
	for spelling, value := range given {
		key := strings.ReplaceAll(spelling, "-", "_")
		if _, twice := file.values[key]; twice {
			return configFile{}, fmt.Errorf("%s sets %s twice, with dashes and with underscores: remove one", path, key)
		}
		file.values[key] = value
	}
	return file, nil
}

func explainSyntax(path, text string, err error) error {
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		number, _ := syntax.Position()
		path += ", line " + strconv.Itoa(number)
		if what := typed.Pasted(text, number); what != "" {
			return fmt.Errorf("%s has %s", path, what)
		}
	}
	return fmt.Errorf(`%s: %w; write each setting once, like cache_size = "20GiB", with text in straight quotes`, path, err)
}

func (f configFile) unknownKeys() error {
	var known []string
	for _, s := range settings {
		known = append(known, s.key())
	}
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(f.values)) {
		if slices.Contains(known, key) {
			continue
		}
		remedy := typed.KeyRemedy(key, known)
		if _, isTable := f.values[key].(map[string]any); isTable {
			remedy = "the file has no [sections], so put every setting at the top level"
		} else if key == "master_key" || key == "admin_token" || key == "etcd_password" {
			remedy = "a secret does not belong in this file, so set HOB_" + strings.ToUpper(key)
		}
		problems = append(problems, fmt.Errorf("unknown key %q in %s: %s", key, f.path, remedy))
	}
	return errors.Join(problems...)
}

func (f configFile) lookup(s setting) (chosen choice, found bool, err error) {
	given, found := f.values[s.key()]
	if !found {
		return choice{}, false, nil
	}
	chosen = choice{origin: fmt.Sprintf("the key %s in %s", s.key(), f.path), folder: filepath.Dir(f.path)}
	items, isList := given.([]any)
	if !isList || !s.repeats {
		items = []any{given}
	}
	for _, item := range items {
		switch item.(type) {
		case string, int64, float64, bool:
			chosen.values = append(chosen.values, fmt.Sprint(item))
		default:
			want := "one string in quotes, or a number"
			if s.repeats {
				want = "a list of strings in quotes"
			}
			return choice{}, true, fmt.Errorf("bad value from %s: give %s", chosen.origin, want)
		}
	}
	return chosen, true, nil
}
