package typed

import (
	"encoding/json"
	"encoding/pem"
	"reflect"
	"strings"
	"testing"

	"github.com/hob/hob/internal/typed/typedtest"
)

func TestWhatIsNoSmallTextIsRefused(t *testing.T) {
	for text, want := range map[string]string{"caf\xe9": "not UTF-8", "a\x00b\x00": "not UTF-8", strings.Repeat("a", maxFile+1): "1 MiB"} {
		if _, err := Read("the file", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.10q: %v; want %q", text, err, want)
		}
	}
}

func TestAValueIsNeverGuessed(t *testing.T) {
	for text, want := range map[string]string{
		"# old\n#k1\n k2 \n": "k2", "#starts-so\n": "#starts-so", "has # inside\n": "has # inside", "one\ntwo\n": "one\ntwo", " \n": "",
	} {
		if got := Value(text); got != want {
			t.Errorf("Value(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestJoinedPEMFilesKeepEveryBlock(t *testing.T) {
	one := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(strings.Repeat("x", 100))}))
	for name, text := range typedtest.Variants(one+"\ufeff"+one, "#") {
		first, rest := pem.Decode(PEM([]byte(text)))
		if second, _ := pem.Decode(rest); first == nil || second == nil || len(second.Bytes) != 100 {
			t.Errorf("%s: %v, %v", name, first, second)
		}
	}
}

func TestCommentMarksInsideJSONStringsStay(t *testing.T) {
	standard, err := JSON("# a\n{\"url\": \"https://a.test/*b*/#c\", /* d\n# e\n*/ \"ports\": [1,],} // f")
	var got any
	want := map[string]any{"url": "https://a.test/*b*/#c", "ports": []any{1.0}}
	if err != nil || json.Unmarshal(standard, &got) != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%q, %v", standard, err)
	}
}

func TestJSONErrorsGiveTheLineAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"// a\n{\n\"k\": hunter2}":       "line 3 is not valid JSON: text goes in double quotes",
		"{\n\"k\": \"hunter2\\q\"}":      "line 2 is not valid JSON: text goes in double quotes",
		"{\n\"k\": “hunter2”}":           "line 2 has curly quotes",
		"{\n\u00a0\"k\": 1}":             "line 2 has a no-break space",
		"{\"j\": 1\n\"k\": \"hunter2\"}": "line 2 is not valid JSON: invalid character",
		"{\n\"k\": 1\n":                  "line 2 is not valid JSON",
		" \n":                            "empty",
		strings.Repeat("[", maxFile):     "more than 100000",
		strings.Repeat("[", maxBrackets): "line 1",
	} {
		if _, err := JSON(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: %v; want %q", text, err, want)
		}
	}
}

func TestNearest(t *testing.T) {
	known := []string{"pool", "list", "cache_size", "max_running", "max_warm", "tls", "tls_cert", "route"}
	for word, want := range map[string]string{
		"pol": "pool", "lsit": "list", "cacheSize": "cache_size", "CACHE-SIZE": "cache_size", "cache": "cache_size", "cahce_sise": "cache_size",
		"max_runnig": "max_running", "tls_crt": "tls_cert", "routes": "route", "pool_": "pool",
		"": "", "x": "", "port": "", "memory": "", strings.Repeat("pool", 100): "",
	} {
		if got := Nearest(word, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}

// Standard JSON keeps its meaning, and anything that is accepted becomes standard.
func FuzzJSON(f *testing.F) {
	f.Add(`{"a": ["#", "//", 1]}`)
	f.Add("# a\n[1, /* b */ 2,] // c")
	f.Fuzz(func(t *testing.T, text string) {
		standard, err := JSON(text)
		var before, after any
		if json.Unmarshal([]byte(text), &before) == nil && len(text) < maxBrackets {
			if err != nil || json.Unmarshal(standard, &after) != nil || !reflect.DeepEqual(before, after) {
				t.Fatalf("%q became %q, %v", text, standard, err)
			}
		} else if err == nil && len(text) < 10_000 && !json.Valid(standard) { // deeper than that, encoding/json gives up
			t.Fatalf("%q became %q", text, standard)
		}
	})
}
